"""Changes to a whole model, which are analysed again before they are offered."""
