"""The one way to write a file, or a model and its data file: whole, together, and over nothing else."""

from __future__ import annotations

import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.pending_files import PendingFile, remove_abandoned
from onnx_lsp.files.workspace.weights import blobs_of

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
    fill_model: Callable[[BinaryIO, str], object] | None,
    *,
    inputs: Collection[Path] = (),
    taken: Collection[str] = (),
    old_data: Path | None = None,
) -> Path:
    """Writes a model and its data file, and returns the latter. `fill_model` is given that file's name.

    With no `fill_model`, the model is left as it is, for an editor to save.

    No data file is ever changed or removed, since a model of any name, in any folder above, may use it. An earlier one
    with the same bytes is used again. Otherwise the data gets a new name, which is none of `taken`, and the access
    rights of `old_data` or else of the target. So one rename of the model switches both.
    """
    with _writing(target, inputs) as real, ExitStack() as stack:
        if real.parent != target.absolute().parent.resolve():
            raise _refusal(target, f"it is a link into another folder, where its data file would be lost; name {real}")
        if real.exists() and real.stat().st_nlink > 1:
            raise _refusal(target, "it has hard links, which would not get its data file; choose another name")
        data = stack.enter_context(_filled(real, fill_data))
        stack.enter_context(_uninterrupted(real.parent))
        earlier = _earlier_data_files(real)
        same = next((p for p in earlier.values() if p.name not in taken and _has_bytes_of(p, data)), None)
        # A gap in the numbers is not filled: a model that still names the deleted file would read these weights.
        names = data_files_for(real, first=max(earlier, default=0) + 1)
        path = same or next(each for each in names if each.name not in taken and not os.path.lexists(each))
        model = fill_model and stack.enter_context(_filled(real, lambda file: fill_model(file, path.name)))
        with ExitStack() as undoing:
            if same is None:
                if real.exists():
                    data.take_access_of(old_data or real)
                data.create(path)
                undoing.callback(path.unlink)
            if model:
                _put_in_place(model, real)
            undoing.pop_all()
        return target.with_name(path.name)


def data_files_for(model: Path, first: int = 1) -> Iterator[Path]:
    """The names that a model's data file may get, in order: `MODEL.data`, `MODEL.2.data` and so on."""
    stem = re.sub(r"[:\\\ud800-\udfff]", "_", model.name)  # a location is UTF-8, and must not look like a drive
    return (model.with_name(f"{stem}{f'.{number}' if number > 1 else ''}.data") for number in count(first))


def free_name(beside: Path, stem: str, suffix: str) -> Path:
    """Returns a name for a new model in the folder of another, with a number if it or its data file is taken."""
    paths = (beside.with_name(f"{stem}{f'_{number}' if number > 1 else ''}{suffix}") for number in count(1))
    return next(path for path in paths if not any(map(os.path.lexists, (path, next(data_files_for(path))))))


def require_possible_name(target: Path) -> None:
    """Refuses a path that the system cannot even look for, such as one that is too long."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            target.lstat()
    except (OSError, ValueError) as error:
        raise _refusal(target, getattr(error, "strerror", None) or "no file can have that name") from None


def _earlier_data_files(model: Path) -> dict[int, Path]:
    """Finds the files that have one of the names from `data_files_for`, by their numbers."""
    stem = next(data_files_for(model)).name.removesuffix(".data")
    pattern = re.compile(rf"{re.escape(stem)}(?:\.([1-9][0-9]{{0,8}}))?\.data")
    return {int(found[1] or 1): path for path in model.parent.iterdir() if (found := pattern.fullmatch(path.name))}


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


def _is_among(path: Path, others: Collection[Path]) -> bool:
    return any(os.path.exists(other) and path.samefile(other) for other in others)  # noqa: PTH110


def _has_bytes_of(path: Path, pending: PendingFile) -> bool:
    if not path.is_file() or path.is_symlink() or path.stat().st_nlink > 1:  # `onnx.load` refuses links
        return False
    if path.stat().st_size != pending.file.seek(0, os.SEEK_END) or not os.access(path, os.R_OK):
        return False
    pending.file.seek(0)
    with path.open("rb") as file:
        return all(piece == pending.file.read(len(piece)) for piece in iter(lambda: file.read(1 << 20), b""))
