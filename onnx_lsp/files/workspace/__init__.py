"""Files: reading each format, weights, settings files, and writing."""
