"""The targets, as the files in `data/` describe them."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from onnx_lsp.text.syntax.spelling import Misspelling, listed, nearest

DATA = Path(__file__).with_name("data")
NO_RUNTIME = "onnx"
USUAL_RUNTIMES = ("onnxruntime", "onnxruntime-web", "openvino", "opencv", "tract", "tensorrt")
RUNTIMES = (
    *USUAL_RUNTIMES,
    *("onnxruntime-cuda", "onnxruntime-web-wasm", "onnxruntime-web-jsep", "onnxruntime-web-webgpu"),
)
NAMES = (NO_RUNTIME, *RUNTIMES)


@dataclass(frozen=True, eq=False)
class Target:
    """One release of one runtime. docs/targets.md explains the fields."""

    name: str
    release: str
    title: str
    source: str
    is_documented_only: bool
    has_only_these: bool
    takes_overrides: bool
    takes_functions: bool
    drops_unused: bool
    ir_version: int | None
    opsets: Mapping[str, list[int]]
    refuses_later_opsets: bool
    interface: Mapping[str, list[str]]
    restrictions: list[str]
    operators: Mapping[str, Mapping[str, Any]]
    takes_stale_sizes: bool = True
    base: str = ""  # the target whose data this one's is written as a change of
    gpu: str = ""  # the provider that takes the nodes in `gpu_operators`, and leaves the others to the CPU
    gpu_operators: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    gpu_restrictions: list[str] | None = None  # None if the provider was not asked
    builds: Sequence[str] = ()  # other targets that a user of this name may turn out to ship
    module: str = ""  # what a page imports to get this build
    newer: str = ""  # the installed release, if that is later than all in the data
    # The rest is for a user's own target.
    path: Path | None = None
    has_all_operators: bool = False
    types: frozenset[str] | None = None
    max_rank: int | None = None
    needs_fixed_sizes: bool = False

    def __str__(self) -> str:
        return f"{self.title} {self.release}".rstrip()

    @property
    def spelt(self) -> str:
        """Returns it as `--target` takes it."""
        is_the_default = self.path is None and target_named(self.name).release == self.release
        return str(self.path or (self.name if is_the_default else f"{self.name}=={self.release}"))

    def nearest_opset(self, domain: str, opset: int) -> int:
        lowest, highest = self.opsets.get(domain, (opset, opset))
        return min(max(opset, lowest), highest)

    def release_that_adds(self, operator: str) -> str | None:
        releases = {} if self.path else releases_of(self.name)
        later = (item for item in releases.items() if number_of(item[0]) > number_of(self.release))
        return next((release for release, fields in later if is_in_some_opset(fields["operators"], operator)), None)


def is_in_some_opset(operators: Mapping[str, Mapping[str, Any]], operator: str) -> bool:
    return any(table != "absent" for table in operators.get(operator, {}).values())


def number_of(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.split(".")[:2] if part.isdecimal())


def _applied(earlier: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {**earlier, **changes, "operators": {**earlier.get("operators", {}), **changes.get("operators", {})}}


@cache
def releases_of(name: str) -> dict[str, dict[str, Any]]:
    """Oldest first. In the file, each holds only what has changed since the one before, or from its `base`."""
    found, fields = {}, dict[str, Any]()
    for release, changes in json.loads((DATA / f"{name}.json").read_text("utf-8")).items():
        found[release] = fields = _applied(
            releases_of(changes["base"])[release] if "base" in changes else fields, changes
        )
    return found


def _installed_release(name: str) -> str:
    if name != "onnxruntime" or importlib.util.find_spec(name) is None:
        return ""
    return ".".join(importlib.import_module(name).__version__.split(".")[:2])


def _parts(spelt: str) -> tuple[str, str]:
    """The name and the release, from `openvino` or `onnxruntime==1.22`."""
    name, _, release = spelt.partition("==")
    return name.strip(), ".".join(release.strip().split(".")[:2])


def complaint_about(spelt: str) -> Misspelling | None:
    name, release = _parts(spelt)
    if name not in (RUNTIMES if release else NAMES) or spelt.rstrip().endswith("=="):
        names = listed([*(f'"{each}"' for each in NAMES), "the path of a .toml file"], "or", len(NAMES) + 1)
        return Misspelling(f"takes {names}", name, None if "==" in spelt else nearest(name, NAMES))
    if release and release not in (known := list(releases_of(name))):
        span = f"{known[0]} to {known[-1]}" if known[1:] else known[0]
        return Misspelling(f"names {name} {release}, but there is data only for {span}")
    return None


def target_named(spelt: str) -> Target:
    """With no release, onnxruntime is the one that is installed, and any other is the latest."""
    name, release = _parts(spelt)
    known, installed = list(releases_of(name)), "" if release else _installed_release(name)
    if installed and number_of(installed) > number_of(known[-1]):
        return _target(name, known[-1], installed)
    if installed:
        release = next(each for each in known if number_of(each) >= number_of(installed))
    return _target(name, release or known[-1], "")


@cache
def _target(name: str, release: str, newer: str) -> Target:
    return Target(name, release, **releases_of(name)[release], newer=newer)


def is_a_file(spelt: str) -> bool:
    return spelt.lower().endswith(".toml")


def runtimes_among(given: Iterable[str | Path], read: Callable[[Path], Target]) -> list[Target]:
    """Returns the targets that a setting names. `read` gives the one in a file."""
    named = (each for each in given if isinstance(each, Path) or _parts(each)[0] != NO_RUNTIME)
    return list(dict.fromkeys(read(each) if isinstance(each, Path) else target_named(each) for each in named))
