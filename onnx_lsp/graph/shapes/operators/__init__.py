"""Operator rules, a file for each family. `registry` finds every module here."""
