"""Spells operators out in simpler ones, for `--expand`, for an older opset and for a target."""
