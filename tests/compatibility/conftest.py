import shutil
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parent / "releases").glob("*.*.*"))
assert RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    """A copy of what record.py stored for one release."""
    return shutil.copytree(request.param, tmp_path / "release")
