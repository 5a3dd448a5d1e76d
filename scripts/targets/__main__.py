"""`python -m scripts.targets --help`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from onnx_lsp.targets.catalog import DATA, number_of, releases_of
from scripts.targets import cuda, tensorrt, web_builds
from scripts.targets.agreement import compare
from scripts.targets.cases import case_in, conformance_cases
from scripts.targets.measuring import measure
from scripts.targets.runtimes import Runtime

_RUNNABLE = click.Choice(["onnxruntime", web_builds.PLAIN, *web_builds.MODULES, "openvino", "opencv", "tract"])
_TABLES = ("operators", "gpu_operators")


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
            fields = (web_builds.measure_build if name in web_builds.MODULES else measure)(runtime, list(only))
        for key in _TABLES if only else ():
            if key in fields:
                fields[key] = releases_of(name)[release][key] | fields[key]
        _store(name, release, fields)
        if name == web_builds.PLAIN:
            _store("onnxruntime-web", release, web_builds.any_build())


@main.command("cuda")
@click.argument("release")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
def read_cuda(release: str, table: Path) -> None:
    """Read TABLE, which is docs/OperatorKernels.md of that release of onnxruntime."""
    _store("onnxruntime-cuda", release, cuda.cuda(table.read_text("utf-8"), release))


@main.command("tensorrt")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
def read_tensorrt(table: Path) -> None:
    """Read TABLE, which is docs/operators.md of the repository onnx/onnx-tensorrt."""
    _store("tensorrt", *tensorrt.tensorrt(table.read_text("utf-8")))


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
        if base := releases[each].get("base"):
            earlier = releases_of(base)[each]
        changes = {key: value for key, value in releases[each].items() if key not in earlier or earlier[key] != value}
        known = earlier.get("operators", {})
        changes["operators"] = {
            key: value for key, value in changes.get("operators", {}).items() if known.get(key) != value
        }
        tables = {key: dict(sorted(changes.pop(key).items())) for key in _TABLES if key in changes}
        lines = _lines(changes, "  ")
        lines += [f'  "{key}": {{\n' + ",\n".join(_lines(table, "   ")) + "\n  }" for key, table in tables.items()]
        blocks.append(f' "{each}": {{\n' + ",\n".join(lines) + "\n }")
        earlier = releases[each]
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")
    releases_of.cache_clear()


def _lines(entries: dict[str, Any], indent: str) -> list[str]:
    """One for each entry, so that a diff shows which have changed."""
    return [f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]


if __name__ == "__main__":
    main()
