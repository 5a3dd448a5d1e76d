"""Files that appear whole and together, or not at all."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onnx_lsp.errors import OnnxLspError


class Staging:
    def __init__(self, inputs: Iterable[Path]) -> None:
        self._inputs = [path for path in dict.fromkeys(inputs) if path.exists()]
        self.files: dict[Path, tuple[Path, BinaryIO]] = {}

    def require_writable(self, target: Path) -> None:
        if not target.absolute().parent.is_dir():
            raise OnnxLspError(f"cannot write {target}: there is no folder {target.parent}")
        if target.exists() and not target.is_file():
            raise OnnxLspError(f"cannot write {target}: it is {'a folder' if target.is_dir() else 'no regular file'}")
        if target.exists() and any(target.samefile(path) for path in self._inputs):
            raise OnnxLspError(f"cannot write {target}: it is one of the inputs; choose another name")

    def open(self, target: Path) -> BinaryIO:
        """Files take their places in the order in which they were first opened."""
        if target not in self.files:
            self.require_writable(target)
            draft = target.with_name(f".onnx-lsp-{secrets.token_hex(6)}.tmp")
            self.files[target] = draft, draft.open("xb")
        return self.files[target][1]


@contextmanager
def staged(target: Path, inputs: Iterable[Path] = ()) -> Iterator[Staging]:
    """For `target` and any files that go with it. None of `inputs` is ever replaced."""
    staging = Staging(inputs)
    try:
        staging.require_writable(target)
        yield staging
        for path, (draft, file) in staging.files.items():
            file.close()
            if path.exists():
                shutil.copymode(path, draft)
        for path, (draft, _) in staging.files.items():
            draft.replace(path)
    except OSError as error:
        raise OnnxLspError(f"cannot write {target}: {error.strerror}") from None
    finally:
        for draft, file in staging.files.values():
            with suppress(OSError):
                file.close()
            draft.unlink(missing_ok=True)
