"""Finds the nodes behind a failure, a difference or a NaN."""
