"""Makes a graph that computes one row compute many. `dynamic.py` is the step."""
