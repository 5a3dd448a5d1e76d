"""Operator rules, a file for each family. Every module here is loaded by `registry.rules`."""
