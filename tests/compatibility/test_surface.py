"""Whatever a release offered is still offered, unless the changelog gives the upgrade step."""

import json
from itertools import chain
from pathlib import Path

import pytest

from tests.compatibility import surface

REMOVED = ("onnx/graph", "onnx-lsp.changeOpset", "onnx-lsp.fixDimensions", "onnx.changeOpset", "onnx.fixDimensions")
REMOVED_FIELDS = {
    "onnx/overview.levels.root": ("edges",),
    "onnx/overview.levels.root.boxes[]": ("type", "notes", "status", "messages", "share"),
}


def test_the_changelog_says_what_to_use_in_place_of_what_is_gone():
    upgrading = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8").partition("### Upgrading")[2]
    assert [name for name in chain(REMOVED, *REMOVED_FIELDS.values()) if f"`{name}`" not in upgrading] == []


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_public_is_gone(release, part, tmp_path):
    recorded = json.loads((release / "surface.json").read_text("utf-8"))[part]
    today = surface.observed(part, tmp_path)
    gone = [
        (owner, word) for owner, words in recorded.items() for word in words.split() if word not in today.get(owner, ())
    ]
    emptied = tuple(f"{owner}.{field}" for owner, fields in REMOVED_FIELDS.items() for field in fields)
    gone = [(owner, word) for owner, word in gone if not f"{owner}.{word}".startswith(emptied)]
    assert recorded
    assert [
        (owner, word) for owner, word in gone if owner.partition(".")[0] not in REMOVED and word not in REMOVED
    ] == []
