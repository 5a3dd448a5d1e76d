"""Finds the functions in a flat graph. `readable.py` is the step."""
