"""Text edits that change one thing in a model, and keep the comments and the layout around it."""
