"""The live graph, on which every pass changes a model. `graph.py` is the place to start."""
