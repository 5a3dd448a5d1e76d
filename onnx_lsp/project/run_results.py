"""What samples, runs and PyTorch modules tell about a model. `execution/` finds it out; the host hands it over."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeGuard

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Finding
from onnx_lsp.syntax.text import Source

MODULE_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")  # the file name of a reference that is a PyTorch module


def is_module(reference: Path | None) -> TypeGuard[Path]:
    return bool(reference and MODULE_REFERENCE.fullmatch(reference.name))


@dataclass(frozen=True, slots=True)
class Summary:
    """A value as one run computed it. `min`, `max` and `mean` are of its finite elements, and None without any.

    `type` is the element type of a tensor, or the whole type of anything else, which has no `shape`.
    """

    type: str
    shape: tuple[int, ...] | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    nans: int = 0
    infinities: int = 0

    @property
    def type_text(self) -> str:
        return f"{self.type}[{','.join(map(str, self.shape))}]" if self.shape else self.type

    @property
    def numbers_text(self) -> str:
        parts = []
        if self.min is not None and self.max is not None and self.mean is not None:
            spread = f"{number(self.min)} to {number(self.max)}, mean {number(self.mean)}"
            parts.append(number(self.min) if self.min == self.max else spread)
        parts += ([f"{self.nans:,} NaN"] if self.nans else []) + (
            [f"{self.infinities:,} infinite"] if self.infinities else []
        )
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"{self.type_text} {self.numbers_text}".strip()


def number(value: float, digits: int = 4) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


@dataclass(frozen=True, eq=False)
class LastRun:
    """It holds only for the very `source` that was run."""

    source: Source
    values: Mapping[str, Summary]  # of the main graph
    findings: tuple[Finding, ...]


class Misfit(NamedTuple):
    input: str | None  # the model's input that it is about
    message: str


@dataclass(frozen=True)
class SampleFit:
    dims: Mapping[str, int] = field(default_factory=dict)
    misfits: tuple[Misfit, ...] = ()


class NotExportedError(OnnxLspError):
    """A reference is a PyTorch module, and the cache has no export of its code as it is now."""
