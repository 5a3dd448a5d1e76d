import pytest

pytest.register_assert_rewrite("tests.edits", "tests.support")


@pytest.fixture(autouse=True, scope="session")
def state_folder(tmp_path_factory):
    """Settings that a server keeps for binary models stay out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(name, str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
