"""Decides whether a model runs, and whether it agrees with its reference."""
