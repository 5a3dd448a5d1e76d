"""The inputs of a run: those that a user gives, and those that are made up."""
