"""One document's analysis, as immutable snapshots."""
