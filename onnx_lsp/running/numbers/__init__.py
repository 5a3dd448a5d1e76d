"""How values are summarised, and how far two of them may be apart."""
