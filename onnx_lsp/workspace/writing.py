"""The one way to write a file, or a model and its data file: whole, together, and over nothing else."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.workspace.ownership import is_shared, refers_to
from onnx_lsp.workspace.pending_files import PendingFile, remove_abandoned, temporary_name
from onnx_lsp.workspace.weights import blobs_of

Fill = Callable[[BinaryIO], object]


def write_file(target: Path, fill: Fill, *, inputs: Collection[Path] = (), replace: bool = True) -> None:
    """Writes through a link, and keeps the mode and the owner. It never replaces one of `inputs`."""
    with _writing(target, inputs) as real, _filled(real, fill) as pending, _uninterrupted(real.parent):
        if replace:
            _put_in_place(pending, real)
        else:
            pending.create(target)


def write_text(target: Path, text: str) -> None:
    write_file(target, lambda file: file.write(text.encode()))


def write_with_data(
    target: Path,
    fill_data: Fill,
    fill_model: Callable[[BinaryIO, str], object],
    *,
    inputs: Collection[Path] = (),
    taken: Collection[str] = (),
) -> Path:
    """Writes a model and its data file, and returns the latter. `fill_model` is given that file's name.

    The data first gets a name that no file has, so that renaming the model switches both at once. If it is to replace
    the target's old data, it then takes that name too, and the model is switched again. `taken` names are not used.
    """
    with _writing(target, inputs) as real, ExitStack() as stack:
        if real.parent != target.absolute().parent.resolve():
            raise _refusal(target, f"it is a link into another folder, where its data file would be lost; name {real}")
        if real.exists() and real.stat().st_nlink > 1:
            raise _refusal(target, "it has hard links, which would not get its data file; choose another name")
        data = stack.enter_context(_filled(real, fill_data))
        stack.enter_context(_uninterrupted(real.parent))

        def model_for(path: Path) -> PendingFile:
            return stack.enter_context(_filled(real, lambda file: fill_model(file, path.name)))

        names = (path for path in data_files_for(real) if path.name not in taken)
        old = None
        while os.path.lexists(new := next(names)):
            if old is None and _is_plain_file(new):
                is_own = refers_to(real, new)
                if _has_bytes_of(new, data) and (is_own or not is_shared(new, real)):
                    _put_in_place(model_for(new), real)
                    return target.with_name(new.name)
                if is_own and _is_writable(new) and not _is_among(new, inputs) and not is_shared(new, real):
                    old = new
        first, second = model_for(new), model_for(old) if old else None
        if real.exists():
            data.take_access_of(old or real)
        data.create(new)
        try:
            _put_in_place(first, real)
        except BaseException:
            new.unlink()
            raise
        is_moved = old is not None and second is not None and _move_data(new, old, second, real)
        return target.with_name((old if old and is_moved else new).name)


def data_files_for(model: Path) -> Iterator[Path]:
    """The names that a model's data file may get, best first."""
    stem = re.sub(r"[:\\\ud800-\udfff]", "_", model.name)  # a location is UTF-8, and must not look like a drive
    return (model.with_name(f"{stem}{f'.{number}' if number > 1 else ''}.data") for number in count(1))


def _move_data(new: Path, old: Path, model: PendingFile, target: Path) -> bool:
    """The target is whole at every step, so a failure only leaves its data under the other name."""
    twin = temporary_name(new.parent)
    try:
        try:
            twin.hardlink_to(new)
        except OSError:  # FAT and some network drives have no links
            shutil.copy2(new, twin)
        twin.replace(old)
        _put_in_place(model, target)
    except OSError:
        with suppress(OSError):
            old.unlink()
        return False
    finally:
        twin.unlink(missing_ok=True)
    with suppress(OSError):
        new.unlink()
    return True


@contextmanager
def _writing(target: Path, inputs: Collection[Path]) -> Iterator[Path]:
    """Gives the file that a link leads to."""
    try:
        real = Path(os.path.realpath(target))
        if not real.parent.is_dir():
            raise _refusal(target, f"there is no folder {real.parent if target.is_symlink() else target.parent}")
        if os.path.lexists(real):
            if not real.is_file():
                raise _refusal(target, f"it is {'a folder' if real.is_dir() else 'no regular file'}")
            if _is_among(real, inputs):
                raise _refusal(target, "it is one of the inputs; choose another name")
            if not _is_writable(real):
                raise _refusal(target, "it is read-only")
        if blobs_of(target):
            raise _refusal(target, "it is a link into a cache's `blobs`, which other models share; choose another name")
        remove_abandoned(real.parent)
        yield real
    except OSError as error:
        raise _refusal(target, error.strerror or str(error)) from None


def _refusal(target: Path, cause: str) -> OnnxLspError:
    return OnnxLspError(f"cannot write {target}: {cause}")


@contextmanager
def _filled(target: Path, fill: Fill) -> Iterator[PendingFile]:
    with PendingFile(target.parent, private=target.exists()) as pending:
        fill(pending.file)
        pending.sync()
        yield pending


def _put_in_place(pending: PendingFile, target: Path) -> None:
    if not target.exists() or (target.stat().st_nlink == 1 and pending.take_access_of(target)):
        pending.replace(target)
    else:
        pending.copy_into(target)


@contextmanager
def _uninterrupted(folder: Path) -> Iterator[None]:
    """Other writers in the folder wait, and so do Ctrl+C and SIGTERM."""
    caught: list[int] = []
    with ExitStack() as stack:
        stack.callback(_raise_signals, caught)
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # network drives may have no locks
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not None:
                stack.callback(signal.signal, number, signal.signal(number, lambda number, _: caught.append(number)))
        yield


def _raise_signals(numbers: list[int]) -> None:
    for number in numbers:
        signal.raise_signal(number)


def _is_writable(path: Path) -> bool:
    """The system would let root write to any file."""
    return bool(path.stat().st_mode & 0o222) and os.access(path, os.W_OK)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1


def _is_among(path: Path, others: Collection[Path]) -> bool:
    return any(os.path.exists(other) and path.samefile(other) for other in others)  # noqa: PTH110


def _has_bytes_of(path: Path, pending: PendingFile) -> bool:
    if path.stat().st_size != pending.file.seek(0, os.SEEK_END) or not os.access(path, os.R_OK):
        return False
    pending.file.seek(0)
    with path.open("rb") as file:
        return all(piece == pending.file.read(len(piece)) for piece in iter(lambda: file.read(1 << 20), b""))
