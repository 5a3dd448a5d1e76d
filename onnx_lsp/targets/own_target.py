"""A target that a user describes in a small TOML file."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.spelling import did_you_mean, unknown_element
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_KEYS = ("operators", "opset", "ir-version", "types", "max-rank", "fixed-sizes")
_ON_ANY_TYPES = {"1": {"on": [], "runs": [""], "refused": []}}


class TargetFileError(OnnxLspError):
    """A target's file has a mistake at this place."""

    def __init__(self, path: Path, source: Source, span: Span, cause: str) -> None:
        super().__init__(f"{path}:{source.line_number(span.start)}: {cause}")
        self.path, self.source, self.span, self.cause = path, source, span, cause


def target_in(text: str, path: Path) -> Target:
    """Reads the text of a target's file. A key that it lacks sets no limit."""
    file = _File(text, path)
    opset, operators = file.number("opset"), file.operators()
    return Target(
        name=path.name,
        release="",
        title=path.name,
        source=str(path),
        is_documented_only=True,
        has_only_these=True,
        takes_overrides=False,
        takes_functions=operators is None,
        drops_unused=False,
        ir_version=file.number("ir-version"),
        opsets={"": [1, opset]} if opset else {},
        refuses_later_opsets=True,
        interface={"inputs": [], "outputs": []},
        restrictions=[],
        operators=dict.fromkeys(operators or (), _ON_ANY_TYPES),
        path=path,
        has_all_operators=operators is None,
        types=file.types(),
        max_rank=file.number("max-rank"),
        needs_fixed_sizes=file.flag("fixed-sizes"),
    )


class _File:
    def __init__(self, text: str, path: Path) -> None:
        self._source, self._path = Source(text), path
        try:
            self._values: dict[str, Any] = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            cause, *place = re.split(r" \(at line (\d+), column \d+\)", str(error))
            lines = text.rstrip().split("\n")[: int(place[0]) if place else None]
            end = len("\n".join(lines))
            raise TargetFileError(path, self._source, Span(end - len(lines[-1]), end), f"not TOML: {cause}") from None
        if unknown := next((key for key in self._values if key not in _KEYS), None):
            raise self._mistake(unknown, f"`{unknown}` is no key of a target{did_you_mean(unknown, _KEYS)}")
        if not self._values:
            raise self._mistake("", "this sets no limit; a target has keys such as `operators` and `opset`")

    def _mistake(self, key: str, cause: str, word: str = "") -> TargetFileError:
        """Returns an error on a key or, with a `word`, on that string in its list."""
        text = self._source.text
        found = re.search(rf"^[ \t\[\"']*({re.escape(key)})(?![\w-])", text, re.MULTILINE)
        inner = found and word and re.compile(rf"^[^#\n]*?[\"']({re.escape(word)})[\"']", re.MULTILINE)
        found = (inner and found and inner.search(text, found.start())) or found
        return TargetFileError(self._path, self._source, Span(*found.span(1)) if found else Span(0, 0), cause)

    def number(self, key: str) -> int | None:
        value = self._values.get(key)
        if value is not None and (type(value) is not int or value < 1):
            raise self._mistake(key, f"`{key}` must be a whole number, 1 or more")
        return value

    def flag(self, key: str) -> bool:
        if not isinstance(value := self._values.get(key, False), bool):
            raise self._mistake(key, f"`{key}` must be true or false")
        return value

    def _names(self, key: str) -> list[str] | None:
        names = self._values.get(key)
        if names is not None and not (isinstance(names, list) and all(isinstance(each, str) for each in names)):
            raise self._mistake(key, f"`{key}` must be a list of names in quotes")
        return names

    def operators(self) -> list[str] | None:
        """An operator of another domain is written with that, as in `com.example.Fused`."""
        if (written := self._names("operators")) is None:
            return None
        names, known = [re.sub(r"^ai\.onnx\.(?=\w+$)", "", each) for each in written], schemas.operator_names("")
        for name, word in zip(names, written, strict=True):
            if "." not in name and name not in known:
                raise self._mistake("operators", f"`{name}` is no operator of ONNX{did_you_mean(name, known)}", word)
        return names

    def types(self) -> frozenset[str] | None:
        for name in (names := self._names("types")) or ():
            if name not in ELEMENT_TYPES:
                raise self._mistake("types", unknown_element(name), name)
        return None if names is None else frozenset(names)
