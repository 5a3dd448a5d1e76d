"""The proof of each region in which a model differs from its reference. `sweep.py` has the idea."""
