"""Running models on samples, and comparing their numbers."""
