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

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.files.workspace import pending_files
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.saving import save_document
from tests.files.workspace.models import affine_result, hub_cache, save_affine
from tests.support import HEADER, cli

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


def test_new_weights_get_a_new_file_and_the_same_ones_do_not(old_and_new, either_kind_of_file):
    before = Path("m.onnx.data").read_bytes()
    for _ in range(2):
        assert "has its weights in `m.onnx.2.data`; delete `m.onnx.data` if no other" in cli(*CONVERT).stderr
        assert (affine_result("m.onnx"), names()) == (57, ["m.onnx", "m.onnx.2.data", "m.onnx.data", "new.onnx"])
    assert Path("m.onnx.data").read_bytes() == before
    onnx.checker.check_model(onnx.load("m.onnx"))


@pytest.mark.parametrize("backup", ["backup.onnx", "m.onnx.bak", "m.backup", "m_old"])
@pytest.mark.parametrize("keep", [shutil.move, shutil.copy])
def test_data_that_another_model_uses_stays(old_and_new, backup, keep):
    keep("m.onnx", backup)
    for _ in range(2):
        assert "m.onnx.2.data" in cli(*CONVERT).stderr
        assert (affine_result(backup), affine_result("m.onnx")) == (23, 57)
    assert len(names()) == 5


def test_folding_weights_in_place_leaves_every_copy_of_the_model_as_it_was():
    model = onnx.parser.parse_model(
        HEADER
        + "g (float[1,32,1,1] x) => (float[1,32,1,1] y) { c = Conv (x, w) y = BatchNormalization (c, s, s, s, s) }"
    )
    weights = {"w": np.ones((32, 32, 1, 1), np.float32), "s": np.full(32, 4, np.float32)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    Path("in").mkdir()
    onnx.save(model, "in/m.onnx", save_as_external_data=True, location="m.onnx.data")
    above = onnx.load("in/m.onnx", load_external_data=False)
    above.graph.initializer[0].external_data[0].value = "in/m.onnx.data"
    Path("above.onnx").write_bytes(above.SerializeToString())
    copies = ["above.onnx", shutil.copy("in/m.onnx", "in/m.backup"), shutil.copy("in/m.onnx", "in/m_old")]

    assert cli("edit", "in/m.onnx", "--simplify", "-o", "in/m.onnx").exit_code == 0
    assert [node.op_type for node in onnx.load("in/m.onnx").graph.node] == ["Conv"]
    for copy in copies:
        assert onnx.load(copy, format="protobuf").graph.initializer[0].raw_data == weights["w"].tobytes()


@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt"])
def test_an_edit_in_place_copies_no_weights_that_it_leaves_alone(name):
    save_affine("m.onnx", order="BA", data="weights.bin")
    if name != "m.onnx":
        Path(name).write_text(cli("convert", "m.onnx", "-").stdout)
    before = names()
    for opset in ("22", "23"):
        done = cli("edit", name, "--opset", opset, "--no-verify", "-o", name)
        assert (done.exit_code, "warning" in done.stderr, names(), affine_result(name)) == (0, False, before, 23)


def test_a_model_that_needs_few_of_its_weights_gets_a_smaller_file(old_and_new):
    (warning,) = onnx_lsp.edit("m.onnx", outputs=["t"]).save("m.onnx")
    assert "m.onnx.2.data" in warning
    assert Path("m.onnx.2.data").stat().st_size * 2 == Path("m.onnx.data").stat().st_size


def test_the_name_of_a_deleted_data_file_is_not_given_to_other_weights(old_and_new):
    cli(*CONVERT)
    Path("m.onnx.data").unlink()
    save_affine("new.onnx", 1, 1)
    cli(*CONVERT)
    assert (affine_result("m.onnx"), Path("m.onnx.data").exists()) == (11, False)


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
    assert failing > 0 or call == "link"  # only a file with no name is linked
    assert results <= {(2, 23, 3), (0, 57, 4)}


STOPPING = """
import os, sys
from onnx_lsp.cli.main import main
from onnx_lsp.files.workspace import pending_files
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
@pytest.mark.parametrize("step", range(1, 5))
def test_a_kill_at_any_step_leaves_a_whole_model(old_and_new, step):
    assert stopped(signal.SIGKILL, step, 0) == -signal.SIGKILL
    assert affine_result("m.onnx") == 23
    if step <= 2 and sys.platform == "linux":
        assert len(names()) == 3
    assert cli(*CONVERT).exit_code == 0
    assert affine_result("m.onnx") == 57
    assert not [name for name in names() if name.startswith(".")]


@posix
@pytest.mark.parametrize(("step", "result", "files"), [(1, 23, 3), (3, 57, 4)])
def test_termination_leaves_nothing_behind(old_and_new, step, result, files):
    assert stopped(signal.SIGTERM, step, 1) == 128 + signal.SIGTERM
    assert (affine_result("m.onnx"), len(names())) == (result, files)


@posix
def test_writers_at_once_do_not_mix_their_files(old_and_new):
    def save(scale):
        save_document(read_document(Path(f"{scale}.onnx")), Path("m.onnx"), external_data=True)

    for scale in range(8):
        save_affine(f"{scale}.onnx", scale, scale, order="AB" if scale % 2 else "BA")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(8)))
    assert affine_result("m.onnx") % 11 == 0
    assert len(names()) == 19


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
    assert "would read another file as its weights" in cli("convert", "other/a.onnx", "b.onnx").stderr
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
    Path("m.onnx.data").chmod(0o600)
    cli(*CONVERT)
    assert stat.S_IMODE(Path("m.onnx.2.data").stat().st_mode) == 0o600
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


@posix
def test_a_kill_amid_the_copy_into_a_hard_link_leaves_a_whole_file_that_no_later_write_removes(old_and_new):
    Path("hard.onnx").hardlink_to("m.onnx")
    command = [sys.executable, "-c", STOPPING, str(int(signal.SIGKILL)), "4", "0", *CONVERT[:3]]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert cli("convert", "new.onnx", "other.onnx").exit_code == 0
    (rescue,) = Path().glob("onnx-lsp-rescue-*.onnx")
    assert affine_result(rescue) == 57
