"""A model as a graph: what its operators are, its shapes, and the ways to change it."""
