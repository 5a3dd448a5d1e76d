"""Code actions, a file for each. Every module here is loaded by `registry.providers`."""
