"""What is reported, with its explanation and its fix."""
