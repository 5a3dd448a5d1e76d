"""Whatever a release offered is still offered."""

import json

import pytest

from tests.compatibility import surface


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_public_is_gone(release, part, tmp_path):
    recorded = json.loads((release / "surface.json").read_text("utf-8"))[part]
    today = surface.observed(part, tmp_path)
    gone = [
        (owner, word) for owner, words in recorded.items() for word in words.split() if word not in today.get(owner, ())
    ]
    assert recorded and gone == []
