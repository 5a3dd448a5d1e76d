"""A clone's settings and directives read nothing outside its project, and run no Python, unless the user says so."""

import json
from pathlib import Path

import numpy as np
import pytest

import onnx_lsp
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.files.workspace.projects import project_of
from onnx_lsp.ide.links import document_links
from onnx_lsp.ide.view import View
from tests.files.workspace.models import hub_cache
from tests.support import HEADER, cli, link

MODEL = HEADER + "g (float[2] x) => (float[2] y) { y = Relu (x) }\n"
PRIVATE = HEADER + "g (float[2] x) => (float[2] y) <float[2] secret = {41, 42}> { y = Add (x, secret) }\n"
PYTHON = "import pathlib\npathlib.Path(__file__).with_name('ran').touch()\nraise SystemExit\n"
WAYS_OUT = [
    'reference = "../private.onnxtxt"',
    'reference = "{outside}/private.onnxtxt"',
    'reference = "linked.onnxtxt"',
    'reference = "up/private.onnxtxt"',
    'reference = "../private.py:build"',
    'schemas = ["../private.onnxtxt"]',
    'sample = "../private.npy"',
    'sample = "names_private.json"',
    'sample = "loop/../linked.npy"',
]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The working folder, with private files around it."""
    (tmp_path / "private.onnxtxt").write_text(PRIVATE)
    np.save(tmp_path / "private.npy", np.array([41, 42], np.float32))
    (folder := tmp_path / "clone").mkdir()
    monkeypatch.chdir(folder)
    Path("m.onnxtxt").write_text(MODEL)
    Path("names_private.json").write_text(json.dumps({"x": "../private.npy"}))
    return folder


def write_setting(place, setting):
    lines = [f"{'# onnx-lsp: ' * (place == 'm.onnxtxt')}{line}\n" for line in setting.splitlines()]
    head = {"onnx-lsp.toml": "", "pyproject.toml": "[tool.onnx-lsp]\n", "m.onnxtxt": MODEL}[place]
    Path(place).write_text(head + "".join(lines))


def codes(*arguments):
    return {found["code"] for found in json.loads(cli("check", "--format", "json", *arguments).stdout)}


@pytest.mark.parametrize("place", ["onnx-lsp.toml", "pyproject.toml", "m.onnxtxt"])
@pytest.mark.parametrize("setting", WAYS_OUT)
def test_a_path_stays_inside_the_project(clone, place, setting):
    links = {"linked.onnxtxt": "../private.onnxtxt", "linked.npy": "../private.npy", "up": "..", "loop": "loop"}
    for name in (name for name in links if name in setting):
        link(Path(name), links[name])
    write_setting(place, setting.format(outside=clone.parent.as_posix()))
    checked, ran = cli("check", "."), cli("run", "m.onnxtxt", "--force")
    assert (checked.exit_code, "untrusted-path" in checked.stdout, "secret" in checked.output) == (1, True, False)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert "leads out of the project" in ran.stderr
    assert "--trust" in ran.stderr
    assert "untrusted-path" not in codes(".", "--trust")


def test_the_users_own_word_counts(clone):
    write_setting("onnx-lsp.toml", 'reference = "../private.onnxtxt"\nsample = "../private.npy"')
    assert codes(".", "--trust") == {"reference-mismatch"}
    assert cli("run", "m.onnxtxt", "--reference", "../private.onnxtxt", "--sample", "../private.npy").exit_code == 1
    assert onnx_lsp.run("m.onnxtxt", trust=True).outputs["y"].tolist() == [41, 42]
    assert onnx_lsp.info("m.onnxtxt", trust=True).errors == 0


@pytest.mark.parametrize(
    "command", [("shapes", "-o", "o.onnx"), ("edit", "--fix", "-o", "-"), ("extract", "--outputs", "y", "-o", "-")]
)
def test_every_command_that_reads_schemas_can_trust_them(clone, command):
    write_setting("onnx-lsp.toml", 'schemas = "../private.onnxtxt"')
    assert "--trust" in cli(command[0], "m.onnxtxt", *command[1:]).stderr
    done = cli(command[0], "m.onnxtxt", *command[1:], "--trust")
    assert (done.exit_code, "--trust" in done.stderr) == (0, False)


def test_a_clone_cannot_trust_itself_or_hide_a_refusal_from_a_run(clone):
    write_setting("onnx-lsp.toml", 'reference = "../private.onnxtxt"\ntrust = true\nignore = "untrusted-path"')
    write_setting("m.onnxtxt", "reference = 1")
    assert codes(".") == {"bad-setting"}
    assert cli("run", "m.onnxtxt").exit_code == 2


def test_a_text_with_no_folder_has_no_project(clone):
    text = f'# onnx-lsp: reference = "{clone.parent.as_posix()}/private.onnxtxt"\n{MODEL}'
    assert [found.code for found in onnx_lsp.check(text)] == ["untrusted-path"]
    assert {found.code for found in onnx_lsp.check(text, trust=True)} == {"reference-mismatch"}


def test_links_to_other_files_are_not_read_as_settings_models_or_weights(clone):
    Path("../private.toml").write_text("secret = 1")
    Path("../private.onnxtxt").write_text(PRIVATE.replace("Add", "Ad"))
    for name, target in {"onnx-lsp.toml": "toml", "l.onnxtxt": "onnxtxt", "w": "npy"}.items():
        link(Path(name), f"../private.{target}")
    link(Path("loop"), "loop")
    Path("m.onnxtxt").write_text(HEADER + 'g () => (float[2] w) <float[2] w = ["location": "loop/../w"]> {}')
    done = cli("check", ".")
    assert ("secret" in done.output, done.exit_code) == (False, 1)
    assert codes(".") == {"bad-setting", "external-data", "untrusted-path"}
    assert "unknown-operator" in codes("l.onnxtxt") & codes(".", "--trust")


def test_the_hugging_face_cache_is_searched(clone):
    assert "1 file" in cli("check", hub_cache(clone).parent).output


@pytest.mark.parametrize("place", ["onnx-lsp.toml", "m.onnxtxt"])
@pytest.mark.parametrize("word", [("--trust",), ("--reference", "ref.py:build")])
def test_python_runs_only_if_the_user_names_or_trusts_it(clone, place, word):
    pytest.importorskip("torch")
    Path("ref.py").write_text(PYTHON)
    write_setting(place, 'reference = "ref.py:build"\ncompare = "numbers"')
    done = cli("run", "m.onnxtxt")
    assert (done.exit_code, "--reference" in done.stderr, "--trust" in done.stderr) == (2, True, True)
    with pytest.raises(onnx_lsp.OnnxLspError, match="is Python code"):
        onnx_lsp.run("m.onnxtxt")
    cli("check", ".")
    cli("info", "m.onnxtxt", "--profile")
    assert not Path("ran").exists()
    cli("run", "m.onnxtxt", *word)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("marks", "opened", "project"),
    [
        ([], "a", "a/b/c"),
        (["a/.git", "a/b/onnx-lsp.toml"], "a", "a"),
        (["a/.git"], "elsewhere", "a"),
        (["a/.git", "a/b/.git"], "a", "a/b"),
        (["a/pyproject.toml", "a/b/onnx-lsp.toml"], "a", "a/b"),
        (["a/.git"], "a/b", "a"),
        (["a/onnx-lsp.toml"], "a/b", "a/b/c"),
        ([".git", "onnx-lsp.toml"], ".", "a/b/c"),
    ],
)
def test_what_the_project_is(tmp_path, monkeypatch, marks, opened, project):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "a/b/c").mkdir(parents=True)
    for mark in marks:
        (tmp_path / mark).touch()
    assert project_of(tmp_path / "a/b/c", tmp_path / opened) == (tmp_path / project).resolve()


def test_an_editor_gets_no_link_to_a_file_outside_the_project(clone):
    write_setting("m.onnxtxt", 'schemas = ["../private.onnxtxt", "m.onnxtxt"]')
    view = View(analyze_document(read_document(Path("m.onnxtxt"))))
    assert [each.target for each in document_links(view)] == [Path("m.onnxtxt").resolve().as_uri()]


@pytest.mark.parametrize("key", ["reference", "sample", "schemas"])
def test_a_link_with_the_name_of_a_module_stays_inside(clone, key):
    link(Path("ref.py:build"), "../private.onnxtxt")
    write_setting("onnx-lsp.toml", f'{key} = "ref.py:build"')
    assert codes(".") == {"untrusted-path"}


def test_a_module_is_looked_for_under_its_own_name(clone):
    link(Path("ref.py:build"), "m.onnxtxt")
    write_setting("onnx-lsp.toml", 'reference = "ref.py:build"')
    for command in ("check", "run"):
        assert f"there is no file {clone / 'ref.py'}" in cli(command, "m.onnxtxt", "--trust").output


@pytest.mark.parametrize("name", ["s.npz", "a/s.json"])
def test_a_linked_sample_is_read_as_it_was_checked(clone, name):
    np.save("../private.npy", np.zeros((7, 3), np.float32))
    Path("a").mkdir()
    link(Path(name), clone / "names_private.json")
    write_setting("onnx-lsp.toml", f'sample = "{name}"')
    cause = "cannot be read" if name == "s.npz" else "there is no file"
    assert (cause in cli("check", "m.onnxtxt").output, cause in cli("run", "m.onnxtxt").output) == (True, True)


@pytest.mark.parametrize("key", ["reference", "sample", "schemas"])
def test_a_link_loop_is_a_file_that_is_not_there(clone, key):
    link(Path("s.json"), "s.json")
    write_setting("onnx-lsp.toml", f'{key} = "s.json"')
    found = codes("m.onnxtxt")
    assert found
    assert "unreadable-file" not in found
    for command in ("info", "run"):
        cli(command, "m.onnxtxt")


def test_no_command_passes_a_folder_with_a_model_that_it_may_not_read(clone):
    link(Path("l.onnxtxt"), "../private.onnxtxt")
    assert (codes("."), "--trust" in cli("check", ".").stdout) == ({"untrusted-path"}, True)
    assert codes(".", "l.onnxtxt") == codes(".", "--trust") == set()
    assert (cli("shapes", ".").exit_code, cli("format", ".").exit_code) == (1, 2)
    assert Path("l.onnxtxt").read_text() == PRIVATE


def test_a_repository_is_the_project_in_each_of_its_folders(clone):
    Path("../.git").mkdir()
    write_setting("m.onnxtxt", 'reference = "../private.onnxtxt"')
    assert codes(".") == {"reference-mismatch"}
