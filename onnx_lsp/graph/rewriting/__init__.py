"""Rules that rewrite a live graph, and the one driver that applies them."""
