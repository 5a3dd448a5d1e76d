"""What samples, runs and PyTorch modules tell about a model. `running/` finds it out; the host hands it over."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeGuard

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.text.syntax.text import Source, Span

MODULE_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")  # the file name of a reference that is a PyTorch module
EVERY_OUTPUT = "*"  # in a table of thresholds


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
    elements: tuple[float, ...] = field(default=(), compare=False)  # all of them, if they are few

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


@dataclass(frozen=True)
class OutputError:
    """How far an output is from the reference's. All are None if the shapes differ, or a NaN or an infinity does.

    `snr_db` is infinite if the two are equal.
    """

    max_error: float | None
    cosine: float | None
    snr_db: float | None

    @property
    def cosine_text(self) -> str:
        """Spells the cosine with enough digits to tell it from 1."""
        if self.cosine is None or self.cosine == 1:
            return "none" if self.cosine is None else "1"
        return f"{self.cosine:.{min(max(3, 1 - math.floor(math.log10(1 - self.cosine))), 9)}f}"

    @property
    def snr_text(self) -> str:
        return "none" if self.snr_db is None else "exact" if self.snr_db == math.inf else f"{self.snr_db:z.1f} dB"

    def __str__(self) -> str:
        if not self.max_error:
            return "equal" if self.max_error == 0 else "not comparable"
        return f"off by up to {number(self.max_error, 3)} (cosine {self.cosine_text}, SNR {self.snr_text})"


@dataclass(frozen=True)
class Suspect:
    """A node that adds error.

    `added_error` is what that alone does to the outputs: the norm of their change over their own. It is infinite if it
    changes a shape, or gives a NaN.
    """

    value: str
    line: int | None  # None in a binary model
    reference_value: str
    added_error: float
    share: float  # of the squared error that all nodes add
    local_error: float | None  # the largest that it adds to an element of its own result
    operator: str  # the reference's, which is the one to keep in float
    reference_node: str  # its label, if it has one
    call: str | None = None  # for a node in a function, the result of the call in the main graph

    @property
    def share_text(self) -> str:
        return whole_percent(self.share)

    @property
    def effect_text(self) -> str:
        return percent(self.added_error) if self.added_error < math.inf else "a NaN or another shape"


def whole_percent(share: float) -> str:
    """Spells a share of the error. A half rounds up, as in the graph view."""
    return f"{math.floor(100 * share + 0.5)}%" if share >= 0.005 else "<1%"


def percent(share: float) -> str:
    if share == math.inf:
        return "more than any number"
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


class Accused(NamedTuple):
    suspect: Suspect
    span: Span  # of its result
    calls: tuple[Span, ...]  # of the calls that lead to it


@dataclass(frozen=True)
class Verdict:
    """This is what a comparison of numbers found."""

    agrees: bool
    summary: str  # one sentence
    errors: Mapping[str, OutputError]
    rejected: tuple[str, ...] = ()  # the outputs that are too far off
    accused: tuple[Accused, ...] = ()  # the worst first
    drift: Mapping[str, float] = field(default_factory=dict)  # the relative error of values of the main graph


@dataclass(frozen=True, eq=False)
class LastRun:
    """It holds only for the very `source` that was run."""

    source: Source
    values: Mapping[str, Summary]  # of the main graph
    findings: tuple[Finding, ...]
    inner: Mapping[int, Summary] = field(default_factory=dict)  # in functions that are called once, by offset
    verdict: Verdict | None = None
    samples: int = 0
    fitting_snr: int | None = None  # a threshold in decibels that the outputs meet, if none is set and one is needed
    circumstances: str = ""  # the reference, the runtime and the sample, in sentences


class Misfit(NamedTuple):
    input: str | None  # the model's input that it is about
    message: str


@dataclass(frozen=True)
class SampleFit:
    dims: Mapping[str, int] = field(default_factory=dict)
    misfits: tuple[Misfit, ...] = ()
    misnamed: tuple[Misfit, ...] = ()  # sizes that contradict the names of dimensions


class NotExportedError(OnnxLspError):
    """A reference is a PyTorch module, and the cache has no export of its code as it is now."""
