"""Equality of graphs, their differences, and pattern search."""
