"""What is found in a model without running it: rules, targets, settings and snapshots."""
