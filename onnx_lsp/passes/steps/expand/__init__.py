"""Spells operators out in simpler ones, for `--expand` and for an older opset."""
