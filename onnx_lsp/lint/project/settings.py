"""The settings: one set of keys, wherever they are written."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from onnx_lsp import limits
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import SEVERITIES, Fix, Severity, replacement
from onnx_lsp.lint.project.run_results import EVERY_OUTPUT
from onnx_lsp.targets import catalog as targets
from onnx_lsp.text.syntax.spelling import Misspelling, nearest
from onnx_lsp.text.syntax.text import Span

HOW_TO_TRUST = "if you trust these files, use --trust (`trust=True` in Python), or trust the workspace in your editor"


class _BadValueError(Exception):
    """Its arguments are those of a Misspelling, whose complaint completes "`key` …"."""


# A reader takes the TOML value, and the folder that paths are relative to.
Reader = Callable[[Any, Path | None], Any]


def _path(value: Any, folder: Path | None) -> Path | None:
    if not isinstance(value, str) or "\0" in value:
        raise _BadValueError("must be a path in quotes")
    return (folder / value if folder else Path(value)) if value else None


def _list_of(read: Reader) -> Reader:
    def read_all(value: Any, folder: Path | None) -> tuple[Any, ...]:
        return tuple(
            read(item, folder) for item in (value if isinstance(value, list | tuple) else [value]) if item != ""
        )

    return read_all


def _table_of(read_key: Reader, read_value: Reader) -> Reader:
    def read_all(value: Any, folder: Path | None) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise _BadValueError("must be a table, as in { name = value }")
        return {read_key(key, folder): read_value(item, folder) for key, item in value.items()}

    return read_all


def _one_of(*options: str) -> Reader:
    def read(value: Any, _: Path | None) -> str:
        if value not in options:
            raise _BadValueError(f"takes {' or '.join(f'{chr(34)}{option}{chr(34)}' for option in options)}")
        return str(value)

    return read


def _text(value: Any, _: Path | None) -> str:
    if not isinstance(value, str):
        raise _BadValueError("takes strings in quotes")
    return value


def _option(value: Any, _: Path | None) -> str:
    if not isinstance(value, str | int | float):
        raise _BadValueError("takes a string or a number for each option")
    return str(int(value) if isinstance(value, bool) else value)


def _code(value: Any, folder: Path | None) -> str:
    if _text(value, folder) not in all_rules():
        raise _BadValueError(f"names `{value}`, which is no rule", value, nearest(value, all_rules()))
    return str(value)


def _target(value: Any, folder: Path | None) -> str | Path | None:
    if isinstance(value, Path) or targets.is_a_file(_text(value, folder)):
        return _path(str(value), folder)
    if slip := targets.complaint_about(value):
        raise _BadValueError(*slip)
    return str(value)


def _size(value: Any, _: Path | None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value < 1 << 63:
        raise _BadValueError("takes whole numbers, 0 or more")
    return int(value)


def _tolerance(value: Any, _: Path | None) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise _BadValueError("must be a number, 0 or more")
    return float(value)


def _by_output(least: float, most: float) -> Reader:
    def read_one(value: Any, _: Path | None) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
            bounds = f" from {least} to {most}" if most < math.inf else ", 0 or more" if least == 0 else ""
            raise _BadValueError(f"must be a number{bounds}, or a table of them by the names of outputs")
        return float(value)

    read_all = _table_of(_text, read_one)
    return lambda value, folder: read_all(value if isinstance(value, Mapping) else {EVERY_OUTPUT: value}, folder)


def _flag(value: Any, _: Path | None) -> bool:
    if not isinstance(value, bool):
        raise _BadValueError("must be true or false")
    return value


class Pattern(NamedTuple):
    """A .gitignore pattern, and the folder that it is relative to."""

    text: str
    folder: Path | None


def _key(read: Reader, description: str) -> dict[str, Any]:
    return {"read": read, "description": description, "options": ()}


def _choice(options: tuple[str, ...], description: str) -> dict[str, Any]:
    return _key(_one_of(*options), description) | {"options": options}


@dataclass(frozen=True)
class Settings:
    """A key is its field's name, with dashes for underscores."""

    reference: Path | None = field(default=None, metadata=_key(_path, "The model to compare this one with."))
    compare: str = field(
        default="structure",
        metadata=_choice(("structure", "numbers"), "Whether the reference must be built alike or compute alike."),
    )
    strict_names: bool = field(default=False, metadata=_key(_flag, "In a comparison, names must be equal too."))
    ignore_weights: bool = field(default=False, metadata=_key(_flag, "In a comparison, weights' values may differ."))
    inline_functions: bool = field(
        default=False, metadata=_key(_flag, "In a comparison, a call of a local function stands for its nodes.")
    )
    rtol: float | None = field(default=None, metadata=_key(_tolerance, "The relative tolerance of a comparison."))
    atol: float | None = field(default=None, metadata=_key(_tolerance, "The absolute tolerance of a comparison."))
    max_error: Mapping[str, float] = field(
        default_factory=dict, metadata=_key(_by_output(0, math.inf), "The largest error that an output may have.")
    )
    min_cosine: Mapping[str, float] = field(
        default_factory=dict, metadata=_key(_by_output(-1, 1), "The least cosine of an output with the reference's.")
    )
    min_snr: Mapping[str, float] = field(
        default_factory=dict,
        metadata=_key(_by_output(-math.inf, math.inf), "The least signal-to-noise ratio of an output, in decibels."),
    )
    dims: Mapping[str, int] = field(
        default_factory=dict, metadata=_key(_table_of(_text, _size), "Sizes for the model's dimension names.")
    )
    sample: tuple[Path, ...] = field(
        default=(), metadata=_key(_list_of(_path), "The inputs to run the model on: one file, or several.")
    )
    provider: str = field(default="", metadata=_key(_text, "The execution provider that runs the model."))
    provider_options: Mapping[str, str] = field(
        default_factory=dict, metadata=_key(_table_of(_text, _option), "Options for the `provider`, by name.")
    )
    provider_library: Path | None = field(default=None, metadata=_key(_path, "The library of a plugin `provider`."))
    operator_libraries: tuple[Path, ...] = field(
        default=(), metadata=_key(_list_of(_path), "Libraries of custom operators for onnxruntime.")
    )
    timeout: float = field(
        default=limits.RUN_SECONDS,
        metadata=_key(_tolerance, "The seconds that a run or an export may take; 0 for any."),
    )
    target: tuple[str | Path, ...] = field(
        default=(),
        metadata=_key(_list_of(_target), "Also warn of what a runtime refuses. A .toml file, or any of:")
        | {"options": targets.NAMES},
    )
    schemas: tuple[Path, ...] = field(
        default=(), metadata=_key(_list_of(_path), "Files that declare custom operators.")
    )
    select: tuple[str, ...] | None = field(default=None, metadata=_key(_list_of(_code), "Report only these rules."))
    ignore: tuple[str, ...] = field(default=(), metadata=_key(_list_of(_code), "Never report these rules."))
    severity: Mapping[str, Severity] = field(
        default_factory=dict, metadata=_key(_table_of(_code, _one_of(*SEVERITIES)), "Another severity for a rule.")
    )
    exclude: tuple[Pattern, ...] = field(
        default=(),
        metadata=_key(_list_of(lambda v, folder: Pattern(_text(v, None), folder)), "Files and folders to leave out."),
    )

    def reports(self, code: str) -> bool:
        return code not in self.ignore and (self.select is None or code in self.select)


KEYS = {entry.name.replace("_", "-"): entry for entry in fields(Settings)}
# These load native code, as a provider's options can too. So no file may set them, not even a trusted one.
FROM_THE_USER_ONLY = ("provider-options", "provider-library", "operator-libraries")


class Layer(NamedTuple):
    """Settings from one place."""

    values: Mapping[str, Any]
    folder: Path | None
    origin: str  # for messages: a file's name, or "the command line"
    span: Span | None = None  # of a directive
    shared: bool = False  # it serves many models, so not every one need have its dimensions
    error: str = ""  # why it could not be read
    wins: bool = False  # the arguments of a run, which stand above even directives
    by_user: bool = False  # the user gave it, so it did not come with the model, as a directive or a file may have
    trusts_all: bool = False  # with it, the user vouches for every other layer


def read_layer(layer: Layer) -> tuple[dict[str, Any], list[Misspelling]]:
    """The good values by field name, and a complaint for each bad one."""
    values, complaints = {}, [Misspelling(layer.error)] if layer.error else []
    for key, value in layer.values.items():
        if key not in KEYS:
            complaints.append(Misspelling.of(f"`{key}` is not a setting", key, KEYS))
            continue
        if key in FROM_THE_USER_ONLY and not layer.by_user:
            advice = "give it on the command line, or in your editor's own settings"
            complaints.append(Misspelling(f"`{key}` can load code, so no file may set it; {advice}"))
            continue
        try:
            values[KEYS[key].name] = KEYS[key].metadata["read"](value, layer.folder)
        except _BadValueError as error:
            complaints.append(Misspelling(f"`{key}` {error.args[0]}", *error.args[1:]))
    return values, complaints


def guessed_in_directive(text: str, directive: Span | None, slip: Misspelling) -> tuple[Fix, ...]:
    """The fix for a misspelt word, if a directive holds it."""
    found = directive and re.compile(rf"(?<![\w-]){re.escape(slip.word)}(?![\w-])").search(text, *directive)
    return (
        replacement(Span(*found.span()), slip.guess)
        if found and re.fullmatch(r"[\w-]+", slip.guess or "", re.ASCII)
        else ()
    )


class Refusal(NamedTuple):
    """A path that was left out of the settings, since it leads out of the project."""

    key: str
    layer: Layer
    path: Path
    cause: str

    def __str__(self) -> str:
        return f"`{self.key}` in {self.layer.origin} is not read: {self.cause}; {HOW_TO_TRUST}"


@dataclass(frozen=True)
class Configuration:
    """The layers that apply to one document, farthest first, and what they add up to."""

    layers: tuple[Layer, ...] = ()
    settings: Settings = field(default_factory=Settings)
    complaints: tuple[tuple[Layer, Misspelling], ...] = ()
    refusals: tuple[Refusal, ...] = ()
    may_run_python: bool = False  # the user named the reference, or trusts whoever did

    @classmethod
    def of(cls, layers: tuple[Layer, ...]) -> Configuration:
        """The nearest layer wins; tables are merged entry by entry."""
        merged: dict[str, Any] = {}
        complaints = []
        layers = tuple(sorted(layers, key=lambda layer: layer.wins))
        for layer in layers:
            values, messages = read_layer(layer)
            complaints += [(layer, message) for message in messages]
            for name, value in values.items():
                merged[name] = {**merged.get(name, {}), **value} if isinstance(value, dict) else value
        return cls(layers, Settings(**merged), tuple(complaints))

    @property
    def trusts_all(self) -> bool:
        """Whether the user vouches for the settings files and directives."""
        return any(layer.trusts_all for layer in self.layers)

    def layers_with(self, key: str) -> Iterator[Layer]:
        """Nearest first."""
        return (layer for layer in reversed(self.layers) if key in layer.values)
