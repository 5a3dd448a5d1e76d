"""The blocks that a graph is made of, such as layers and their attention. `hierarchy.py` is the entry."""
