"""The values of tensors, however they are encoded. They are read only when asked for, a piece at a time."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.passes.comparison.options import Checkpoint, Options
from onnx_lsp.text.spec import tensor_faults, tensors
from onnx_lsp.text.spec.elements import array_of_raw
from onnx_lsp.text.spec.weights import Weights, WeightsError, available
from onnx_lsp.text.syntax.tokens import quote
from onnx_lsp.text.syntax.tree import NOWHERE, Tensor, TypeExpr

_PIECE = 1 << 20  # elements; a multiple of 8, so that packed types split between bytes
_NEVER_WEIGHTS = ("int64", "bool", "string")
# An edit leaves other tensors the same objects, so their weights are not read again at the next keystroke.
_digests: WeakKeyDictionary[Tensor, tuple[object, bytes]] = WeakKeyDictionary()
_samples: WeakKeyDictionary[Tensor, tuple[object, tuple[float, ...]]] = WeakKeyDictionary()
_gaps: WeakKeyDictionary[Tensor, tuple[Hashable, Gap | None]] = WeakKeyDictionary()


class Gap(NamedTuple):
    """How two tensors of one type differ. `place` and the two values are those of the largest difference."""

    differing: int
    largest: float
    place: tuple[int, ...]
    value: str
    reference_value: str


class Sparse(Protocol):
    def entries(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Ascending places in the flat tensor, and the values there."""


@dataclass(frozen=True, eq=False, slots=True)
class Contents:
    """Methods that read the values raise WeightsError if they cannot."""

    tensor: Tensor
    weights: Weights | None = None
    is_attribute: bool = False  # a float, or a list of them
    sparse: Sparse | None = None  # the values, if the tensor only stands in for them

    @classmethod
    def of(cls, element: str, values: Sequence[Any], *, is_list: bool, is_attribute: bool = False) -> Contents:
        type_ = TypeExpr("tensor", element, (len(values),) if is_list else (), (NOWHERE,) if is_list else ())
        spelt = (quote(v) if element == "string" else str(np.float32(v) if element == "float" else v) for v in values)
        return cls(Tensor(type_, "", ", ".join(spelt), None, NOWHERE), None, is_attribute)

    @property
    def element(self) -> str:
        return self.tensor.type.element

    @property
    def dims(self) -> tuple[int, ...]:
        return tensors.dims_of(self.tensor)

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def type_text(self) -> str:
        return f"{self.element}[{','.join(map(str, self.dims))}]" if self.dims else self.element

    @property
    def is_weight(self) -> bool:
        """Scalars, shapes and indices say what a model computes, and training does not change them."""
        return bool(self.dims) and self.element not in _NEVER_WEIGHTS and not self.is_attribute

    @property
    def is_inexact(self) -> bool:
        return self.element.startswith(("float", "bfloat", "double", "complex"))

    @property
    def is_readable(self) -> bool:
        return not self.obstacle()

    def obstacle(self) -> str:
        """Why the values cannot be read, if so. Of a large weights file it reads samples at most."""
        if self.tensor.external is None and self.tensor.data is None:
            return "the text leaves the values out"
        if not (self.sparse or tensor_faults.is_readable(self.tensor)):
            return "the literal is faulty"
        if self.tensor.external is None:
            return ""
        try:
            if self.sparse:
                self.sparse.entries()
                return ""
            if _digests.get(self.tensor, (None,))[0] is not available(self.weights):
                next(available(self.weights).pieces(tensors.usable_external(self.tensor), 1), None)
        except WeightsError as error:
            return str(error)
        return ""

    @property
    def address(self) -> Hashable | None:
        """Equal for the same bytes of the same file, whether or not that can be read. None for any other tensor."""
        external = tensors.external_of(self.tensor)
        if external is None or self.weights is None or self.sparse:
            return None
        try:
            place = self.weights.file_of(external)
        except WeightsError:
            return None
        # The checksum counts, since a text whose file has changed means other bytes than those that are there.
        return place and (os.path.realpath(place[0]), place[1], external.length, external.checksum)

    def pieces(self, size: int = _PIECE) -> Iterator[NDArray[Any]]:
        """The values in row-major order."""
        if self.tensor.external is None:
            whole = tensors.tensor_to_array(self.tensor, None).reshape(-1)
            yield from (whole[start : start + size] for start in range(0, len(whole), size))
            return
        if self.sparse:
            places, values = self.sparse.entries()
            for start in range(0, self.size, size):
                piece = np.full(min(size, self.size - start), "" if self.element == "string" else 0, values.dtype)
                inside = slice(*places.searchsorted((start, start + len(piece))))
                piece[places[inside] - start] = values[inside]
                yield piece
            return
        external = tensors.usable_external(self.tensor)
        raws = available(self.weights).pieces(external, tensors.byte_size(self.element, size) or 1)
        for raw, start in zip(raws, range(0, self.size, size), strict=True):
            yield array_of_raw(raw, self.element, (min(size, self.size - start),))

    @property
    def _source(self) -> object:
        return None if self.tensor.external is None else self.sparse or self.weights

    def digest(self, checkpoint: Checkpoint) -> bytes:
        known = _digests.get(self.tensor)
        if known is None or known[0] is not self._source:
            summary = hashlib.sha256()
            for piece in self.pieces():
                checkpoint()
                summary.update(repr(piece.tolist()).encode() if self.element == "string" else piece.tobytes())
            known = _digests[self.tensor] = self._source, summary.digest()
        return known[1]

    def sample(self) -> tuple[float, ...]:
        """The first few values: enough to tell most tensors apart."""
        known = _samples.get(self.tensor)
        if known is None or known[0] is not self._source:
            first = next(self.pieces(8), np.empty(0))
            known = _samples[self.tensor] = self._source, tuple(_widened(first).real.tolist())
        return known[1]

    def gap(self, reference: Contents, options: Options, checkpoint: Checkpoint) -> Gap | None:
        """Against a tensor of the same type. None if they are equal, or within the tolerance."""
        digests = self.digest(checkpoint), reference.digest(checkpoint)
        if digests[0] == digests[1]:
            return None
        key, known = (digests, options.rtol, options.atol), _gaps.get(self.tensor)
        if known is None or known[0] != key:
            known = _gaps[self.tensor] = key, self._measure(reference, options, checkpoint)
        return known[1]

    def _measure(self, reference: Contents, options: Options, checkpoint: Checkpoint) -> Gap | None:
        differing, start, worst = 0, 0, None
        for ours, theirs in zip(self.pieces(), reference.pieces(), strict=True):
            checkpoint()
            unequal = np.flatnonzero(self._unequal(ours, theirs, options))
            if len(unequal):
                differing += len(unequal)
                distances = _distances(ours[unequal], theirs[unequal])
                index, largest = unequal[distances.argmax()], float(distances.max())
                if worst is None or largest > worst.largest:
                    place = tuple(map(int, np.unravel_index(start + index, self.dims)))
                    worst = Gap(0, largest, place, str(ours[index]), str(theirs[index]))
            start += len(ours)
        return worst and worst._replace(differing=differing)

    def _unequal(self, ours: NDArray[Any], theirs: NDArray[Any], options: Options) -> Any:
        if not self.is_inexact:
            return ours != theirs
        if options.is_tolerant:
            with np.errstate(all="ignore"):
                return ~np.isclose(_widened(ours), _widened(theirs), options.rtol, options.atol, equal_nan=True)
        return (ours.view(np.uint8) != theirs.view(np.uint8)).reshape(len(ours), -1).any(axis=1)


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(invalid="ignore"):
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _distances(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[np.float64]:
    if ours.dtype.kind in "OU":
        return np.zeros(len(ours))
    with np.errstate(all="ignore"):
        distances: NDArray[np.float64] = abs(_widened(ours) - _widened(theirs))
    distances[np.isnan(distances)] = math.inf
    return distances
