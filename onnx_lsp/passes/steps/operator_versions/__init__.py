"""Carries one node from version to version of its operator."""
