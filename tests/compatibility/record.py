"""Records what a release offers and writes, by running it. With the release unpacked in RELEASE, from this repository:

    PYTHONPATH=RELEASE python tests/compatibility/record.py VERSION

The folder `releases/VERSION` must be new, and is never changed afterwards. Where two releases have one version
number, the later adds its commit, as in `0.1.0+e55a27e`.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import onnx_lsp  # before this repository is on the path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.compatibility import originals, surface
from tests.compatibility.doors import ROOT, command_line, server


def write(path, text):
    path.write_bytes(text.encode())


def record_surface(target, scratch):
    parts = {
        part: {owner: " ".join(sorted(words)) for owner, words in sorted(surface.observed(part, scratch).items())}
        for part in surface.PARTS
    }
    write(target / "surface.json", json.dumps(parts, indent=1) + "\n")


def record_models(target, scratch):
    for name, model in {"weighted": originals.weighted_model(), "carrying": originals.carrying_model()}.items():
        onnx.save(model, scratch / f"{name}.onnx")
        command_line(target, "convert", scratch / f"{name}.onnx", f"{name}.onnxtxt")


def record_samples(target, _):
    for suffix in (".json", ".npz"):
        onnx_lsp.save_sample(originals.sample(), target / f"sample{suffix}")


def record_directives(target, scratch):
    write(reference := target / "the reference.onnxtxt", originals.PLAIN.replace("Relu", "Tanh"))
    path, text = target / "directives.onnxtxt", originals.PLAIN
    with server(scratch) as client:
        start = {"line": 2, "character": 2}
        where = {"range": {"start": start, "end": start}, "context": {"diagnostics": [], "only": ["quickfix"]}}
        actions = client.request("textDocument/codeAction", textDocument=client.open(path, text), **where)
        text = _edited(text, next(action["edit"] for action in actions if action["title"].startswith("Ignore")))
        client.execute("bindDimensions", **client.open(path, text), dims=originals.SIZES)
        text = _edited(text, client.edits.pop())
        client.execute("setReference", **client.open(path, text), path=str(reference))
        write(path, _edited(text, client.edits.pop()))


def _edited(text, workspace_edit):
    ((edit,),) = workspace_edit["changes"].values()
    lines = text.splitlines(keepends=True)
    start, end = (
        len("".join(lines[: at["line"]])) + at["character"] for at in map(edit["range"].get, ("start", "end"))
    )
    return text[:start] + edit["newText"] + text[end:]


def record_settings(target, _):
    """No release writes a settings file, so this is one that it reads without a complaint."""
    (folder := target / "project").mkdir()
    write(folder / "onnx-lsp.toml", originals.SETTINGS)
    write(folder / "schemas.onnxtxt", originals.SCHEMAS)
    write(folder / "model.onnxtxt", originals.PLAIN)
    onnx_lsp.save_sample({"x": np.ones((2, 5), np.float32)}, folder / "sample.json")
    assert "bad-setting" not in [found.code for found in onnx_lsp.check(folder / "model.onnxtxt")]


def main(version):
    (target := Path(__file__).resolve().parent / "releases" / version).mkdir(parents=True)
    for record in (record_surface, record_models, record_samples, record_directives, record_settings):
        with tempfile.TemporaryDirectory() as scratch:
            record(target, Path(scratch))
    print(f"Recorded {ROOT} in {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
