"""Parts of a graph as standalone models or local functions."""
