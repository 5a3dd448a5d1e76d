"""Rewrites what a target refuses, until it takes the model."""
