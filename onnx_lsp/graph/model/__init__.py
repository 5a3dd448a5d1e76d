"""The view of a model that changes work on: handles for nodes and values, their order, and their names."""
