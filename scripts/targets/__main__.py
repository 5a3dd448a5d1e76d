"""`python -m scripts.targets --help`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from onnx_lsp.targets.catalog import DATA, number_of, releases_of
from scripts.targets import documents
from scripts.targets.agreement import compare
from scripts.targets.cases import case_in, conformance_cases
from scripts.targets.measuring import measure
from scripts.targets.runtimes import Runtime

_RUNNABLE = click.Choice(["onnxruntime", "onnxruntime-web", "openvino", "opencv", "tract"])


@click.group()
def main() -> None:
    """Make the data of the targets, or hold it against the real runtimes."""


@main.command()
@click.argument("name", type=_RUNNABLE)
@click.argument("releases", nargs=-1, required=True)
@click.option("--only", multiple=True, metavar="PATTERN", help="Ask again only about the operators that match this.")
def make(name: str, releases: tuple[str, ...], only: tuple[str, ...]) -> None:
    """Install each release, such as 1.32, and ask it about every operator."""
    for release in releases:
        with Runtime(name, release) as runtime:
            fields = measure(runtime, list(only))
        if only:
            fields["operators"] = releases_of(name)[release]["operators"] | fields["operators"]
        if name == "onnxruntime-web":
            table = runtime.folder / "node_modules" / name / "docs" / "webgpu-operators.md"
            fields["webgpu"] = documents.webgpu(table.read_text("utf-8"))
            fields["source"] += "; for WebGPU, its docs/webgpu-operators.md"
        _store(name, release, fields)


@main.command()
@click.argument("table", type=click.Path(exists=True, path_type=Path))
def tensorrt(table: Path) -> None:
    """Read TABLE, which is docs/operators.md of the repository onnx/onnx-tensorrt."""
    _store("tensorrt", *documents.tensorrt(table.read_text("utf-8")))


@main.command()
@click.argument("name", type=_RUNNABLE)
@click.argument("release")
def agreement(name: str, release: str) -> None:
    """List the conformance cases on which the data and the runtime part."""
    with Runtime(name, release) as runtime:
        result = compare(runtime, conformance_cases())
    click.echo(str(result))


@main.command()
@click.argument("name", type=_RUNNABLE)
@click.argument("release")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def models(name: str, release: str, paths: tuple[Path, ...]) -> None:
    """List the whole models on which the data and the runtime part. Each is fed the .npz file of its name."""
    with Runtime(name, release) as runtime:
        click.echo(str(compare(runtime, map(case_in, paths))))


def _store(name: str, release: str, fields: dict[str, Any]) -> None:
    path = DATA / f"{name}.json"
    releases_of.cache_clear()
    releases = (releases_of(name) if path.exists() else {}) | {release: fields}
    blocks, earlier = [], dict[str, Any]()
    for each in sorted(releases, key=number_of):
        changes = {key: value for key, value in releases[each].items() if key not in earlier or earlier[key] != value}
        known = earlier.get("operators", {})
        operators = {
            key: value for key, value in sorted(changes.pop("operators", {}).items()) if known.get(key) != value
        }
        lines = [*_lines(changes, "  "), '  "operators": {\n' + ",\n".join(_lines(operators, "   ")) + "\n  }"]
        blocks.append(f' "{each}": {{\n' + ",\n".join(lines) + "\n }")
        earlier = releases[each]
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")
    releases_of.cache_clear()


def _lines(entries: dict[str, Any], indent: str) -> list[str]:
    """One for each entry, so that a diff shows which have changed."""
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]


if __name__ == "__main__":
    main()
