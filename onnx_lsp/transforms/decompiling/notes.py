"""What an exporter attaches to a node for people, as against what the node needs."""

from __future__ import annotations

import json

_DESCRIPTIONS = {"doc_string", "metadata_props"}


def is_descriptive(carry: str) -> bool:
    """Of the text of a `carry` comment."""
    try:
        return set(json.loads(carry[carry.index("{") :])) <= _DESCRIPTIONS
    except ValueError:
        return False
