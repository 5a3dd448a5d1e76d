"""Editor features, each a function of a snapshot."""
