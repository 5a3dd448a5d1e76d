"""What `--float16` is made of: the floats of a model, their hazards, the choice, and its writing."""
