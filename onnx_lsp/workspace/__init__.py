"""Files: formats, settings, weights and references."""
