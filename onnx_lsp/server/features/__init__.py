"""A module for each feature, with a `register(server)`. Every module here is loaded by `core.create_server`."""
