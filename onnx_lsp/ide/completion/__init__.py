"""Completion. `items.py` is the entry; the other modules each make the offers for some slots."""
