"""No write loses a model, its weights, or what the file system knows of them."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import onnx
import pytest

from onnx_lsp.workspace import pending_files
from onnx_lsp.workspace.documents import read_document
from onnx_lsp.workspace.saving import save_document
from tests.support import cli
from tests.workspace.models import affine_result, hub_cache, save_affine

pytestmark = pytest.mark.usefixtures("here")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs links, modes or signals")
CONVERT = ("convert", "new.onnx", "m.onnx", "--external-data")


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture
def old_and_new():
    save_affine("m.onnx", data="m.onnx.data")
    save_affine("new.onnx", 5, 7, order="BA")


@pytest.fixture(params=["unnamed", "named"])
def either_kind_of_file(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(pending_files, "_open_unnamed", lambda *_: None)


def test_a_model_replaces_its_own_data(old_and_new, either_kind_of_file):
    assert cli(*CONVERT).exit_code == 0
    assert (affine_result("m.onnx"), names()) == (57, ["m.onnx", "m.onnx.data", "new.onnx"])
    onnx.checker.check_model(onnx.load("m.onnx"))


@pytest.mark.parametrize("backup", ["backup.onnx", "m.onnx.bak", "m.onnx_old"])
@pytest.mark.parametrize("keep", [shutil.move, shutil.copy])
def test_data_that_another_model_uses_stays(old_and_new, backup, keep):
    keep("m.onnx", backup)
    for _ in range(2):
        assert "m.onnx.2.data" in cli(*CONVERT).stderr
        assert (affine_result(backup), affine_result("m.onnx")) == (23, 57)
    assert len(names()) == 5


def test_a_strangers_file_of_the_datas_name_stays_and_an_equal_one_is_used(old_and_new):
    Path("a.onnxtxt.data").write_text("mine")
    cli("convert", "new.onnx", "a.onnxtxt")
    Path("a.onnxtxt").unlink()
    assert "a.onnxtxt.2.data" in cli("convert", "new.onnx", "a.onnxtxt").stderr
    assert (Path("a.onnxtxt.data").read_text(), affine_result("a.onnxtxt")) == ("mine", 57)


@pytest.mark.parametrize("call", ["replace", "fsync", "link"])
def test_whatever_call_fails_the_model_is_old_or_new(either_kind_of_file, monkeypatch, call):
    real, results = getattr(os, call), set()
    for failing in count():
        for path in Path().iterdir():
            path.unlink()
        save_affine("m.onnx", data="m.onnx.data")
        save_affine("new.onnx", 5, 7, order="BA")
        calls = count()

        def fail_once(*arguments, calls=calls, failing=failing, **options):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, fail_once)
            status = cli(*CONVERT).exit_code
        results.add((status, affine_result("m.onnx"), len(names())))
        if next(calls) <= failing:
            break
    assert failing > 0
    assert results <= {(2, 23, 3), (0, 57, 3)}


STOPPING = """
import os, sys
from onnx_lsp.cli.main import main
from onnx_lsp.workspace import pending_files
signal, left, named = map(int, sys.argv[1:4])
if named:
    pending_files._open_unnamed = lambda *_: None
def stopping(real):
    def call(*arguments, **options):
        global left
        left -= 1
        if left == 0:
            os.kill(os.getpid(), signal)
        return real(*arguments, **options)
    return call
os.replace, os.fsync = stopping(os.replace), stopping(os.fsync)
del sys.argv[1:4]
main()
"""


def stopped(number, step, named):
    return subprocess.run(
        [sys.executable, "-c", STOPPING, str(int(number)), str(step), str(named), *CONVERT]
    ).returncode


@posix
@pytest.mark.parametrize("step", range(1, 8))
def test_a_kill_at_any_step_leaves_a_whole_model(old_and_new, step):
    assert stopped(signal.SIGKILL, step, 0) == -signal.SIGKILL
    assert affine_result("m.onnx") == (23 if step <= 5 else 57)
    if step <= 3 and sys.platform == "linux":
        assert len(names()) == 3
    assert cli(*CONVERT).exit_code == 0
    assert affine_result("m.onnx") == 57
    assert not [name for name in names() if name.startswith(".")]


@posix
@pytest.mark.parametrize(("step", "result"), [(1, 23), (5, 57)])
def test_termination_leaves_nothing_behind(old_and_new, step, result):
    assert stopped(signal.SIGTERM, step, 1) == 128 + signal.SIGTERM
    assert (affine_result("m.onnx"), len(names())) == (result, 3)


@posix
def test_writers_at_once_do_not_mix_their_files(old_and_new):
    def save(scale):
        save_document(read_document(Path(f"{scale}.onnx")), Path("m.onnx"), external_data=True)

    for scale in range(8):
        save_affine(f"{scale}.onnx", scale, scale, order="AB" if scale % 2 else "BA")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(8)))
    assert affine_result("m.onnx") % 11 == 0
    assert len(names()) == 11


def test_a_model_that_lacks_its_weights_replaces_only_its_like(old_and_new):
    cli("convert", "new.onnx", "a.onnxtxt")
    Path("a.onnxtxt.data").unlink()
    for target in ("m.onnx", "new.onnx"):
        for force in ((), ("--force",)):
            done = cli("convert", "a.onnxtxt", target, *force)
            assert (done.exit_code, "lacks its weights" in done.stderr) == (2, True)
    assert (affine_result("m.onnx"), affine_result("new.onnx")) == (23, 57)
    for _ in range(2):
        done = cli("convert", "a.onnxtxt", "stub.onnx")
        assert (done.exit_code, "still refers to it" in done.stderr) == (0, True)


def test_missing_weights_do_not_come_to_mean_another_file(old_and_new):
    Path("other").mkdir()
    shutil.copy("m.onnx", "other/a.onnx")
    assert "another file of that name" in cli("convert", "other/a.onnx", "b.onnx").stderr
    assert not Path("b.onnx").exists()


@posix
@pytest.mark.parametrize("command", [CONVERT, ("format", "m.onnxtxt"), ("check", "--fix", "m.onnxtxt")])
def test_mode_and_owner_are_kept_and_a_read_only_file_is_refused(old_and_new, either_kind_of_file, command):
    Path("m.onnxtxt").write_text("g (float x)=>(float y) {unused = Neg(x) y = Neg(x)}")
    target = Path("m.onnx" if command is CONVERT else "m.onnxtxt")
    before, owner = target.read_bytes(), (1234, 5678) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    os.chown(target, *owner)
    target.chmod(0o440)
    done = cli(*command)
    assert (done.exit_code, "read-only" in done.stderr, target.read_bytes()) == (2, True, before)
    target.chmod(0o640)
    assert cli(*command).exit_code == 0
    assert (target.stat().st_uid, target.stat().st_gid, stat.S_IMODE(target.stat().st_mode)) == (*owner, 0o640)
    assert command is CONVERT or target.read_bytes() != before


@posix
def test_the_data_of_a_private_target_is_private(old_and_new):
    Path("a.onnxtxt").touch(0o600)
    cli("convert", "new.onnx", "a.onnxtxt")
    assert stat.S_IMODE(Path("a.onnxtxt.data").stat().st_mode) == 0o600


@posix
def test_links_are_kept(old_and_new):
    Path("link.onnx").symlink_to("m.onnx")
    assert cli("convert", "new.onnx", "link.onnx", "--external-data").exit_code == 0
    assert (Path("link.onnx").is_symlink(), affine_result("link.onnx"), affine_result("m.onnx")) == (True, 57, 57)

    Path("far").mkdir()
    Path("far/link.onnx").symlink_to("../m.onnx")
    assert "another folder" in cli("convert", "new.onnx", "far/link.onnx", "--external-data").stderr

    Path("far/hard.onnx").hardlink_to("m.onnx")
    assert "hard links" in cli(*CONVERT).stderr
    save_affine("third.onnx", 1, 1)
    assert cli("convert", "third.onnx", "m.onnx").exit_code == 0
    assert affine_result("far/hard.onnx") == 11


@posix
def test_a_cached_blob_is_not_written_through_its_link(old_and_new, here):
    model = hub_cache(here)
    assert cli("convert", "new.onnx", model).exit_code == 2
    assert affine_result(model) == 23


def test_fix_says_that_it_leaves_a_binary_alone(old_and_new):
    assert "new.onnx is left as it is" in cli("check", "--fix", "new.onnx").stderr


@posix
def test_ownership_goes_by_the_file_and_not_by_its_name(old_and_new):
    save_affine("other.onnx", data="alias.bin")
    Path("alias.bin").unlink()
    Path("alias.bin").symlink_to("m.onnx.data")
    cli(*CONVERT)
    assert affine_result("other.onnx") == 23

    Path("w").mkdir()
    onnx.save(onnx.load("new.onnx"), "out.onnx", save_as_external_data=True, location="w/out.onnx.data")
    Path("out.onnx.data").write_text("mine")
    cli("convert", "new.onnx", "out.onnx", "--external-data")
    assert Path("out.onnx.data").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such names")
@pytest.mark.parametrize("name", ["a:b.onnxtxt", "\udce9.onnxtxt"])
def test_a_model_of_any_name_finds_its_data(old_and_new, name):
    assert cli("convert", "new.onnx", name).exit_code == 0
    assert affine_result(name) == 57
