"""What surrounds a model, as plain data: its settings, the way to its files, and the results of runs."""
