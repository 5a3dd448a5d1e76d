"""After any run of edits, however its passes were cut short, the analysis is the fresh one."""

import os
import random
import re

import pytest

from onnx_lsp.analysis.snapshot import analyze
from onnx_lsp.api.inferring import Shapes
from onnx_lsp.shapes import forward_pass
from onnx_lsp.shapes.scope import Pace
from onnx_lsp.syntax import blocks
from onnx_lsp.syntax.text import Source
from onnx_lsp.workspace.host import FileHost
from tests.random_text import EXAMPLES, Writer, random_edit
from tests.support import HEADER

ROUNDS = int(os.environ.get("ONNX_LSP_FUZZ", "1"))
HURRIED = Pace(lambda visited: True, catch_up=False)


def chain(length, width=4):
    nodes = "\n".join(f"  [n{n}] t{n + 1} = {'Relu (t' if n % 2 else 'Add (x, t'}{n})" for n in range(length))
    declared = ", ".join(f"float[N,?] t{n}" for n in range(1, length, 40))
    return f"{HEADER}g (float[N,{width}] x) => (float[N,4] t{length}) <{declared}> {{\n  t0 = Neg (x)\n{nodes}\n}}"


def meaningful_edit(text, chance):
    """Keeps the syntax, and changes what it means."""
    pattern = chance.choice(
        [r"(?<![\w.])\d+(?![\w.])", r"(?<== )[A-Z]\w+(?= )", r"(?<=[(,]) ?[a-z]\w*(?=[,)])", r"\w+(?= = )"]
    )
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    target = chance.choice(found)
    return text[: target.start()] + chance.choice(found)[0] + text[target.end() :]


def summary(snapshot):
    findings = [(f.code, f.severity, f.span, f.message, f.label, [r[:2] for r in f.related]) for f in snapshot.findings]
    return findings, Shapes(snapshot, []).to_json()


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_edits(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", [2, 7, 256][seed % 3])
    monkeypatch.setattr(forward_pass, "_VISITS_BEFORE_TABLE", [3, 256][seed % 2])
    chance, host = random.Random(seed), FileHost(None)
    for original in (*EXAMPLES, chain(200), Writer(chance).model()):
        text, snapshot = original, analyze(Source(original), host, pace=HURRIED)
        for _ in range(16):
            edit = chance.choice([random_edit, meaningful_edit, meaningful_edit, lambda *_, text=original: text])
            before, text = text, edit(text, chance)
            snapshot = analyze(Source(text), host, snapshot, pace=HURRIED)
            assert "not-checked" not in {finding.code for finding in snapshot.findings}, text
            if chance.random() < 0.6:
                snapshot = snapshot if snapshot.complete else analyze(snapshot.source, host, snapshot)
                assert snapshot.complete
                assert summary(snapshot) == summary(analyze(Source(text), host)), (before, text)


def test_an_early_result_has_the_edited_place_and_keeps_the_rest():
    host = FileHost(None)
    text = chain(600).replace("Relu (t591)", "Softmax <axis = 2> (t591)")
    first = analyze(Source(text), host)
    # Rank 3 from here on makes the axis far below right, and a new line shifts it.
    edited = text.replace(
        "  t0 = Neg (x)", "  a = Constant <value_ints = [0]> ()\n  t0 = Unsqueeze (x, a) u = Reloo (x)"
    )
    early = analyze(Source(edited), host, first, pace=HURRIED)
    spans = {finding.code: finding.span.of(edited) for finding in early.findings}
    assert (early.complete, spans["unknown-operator"], spans["axis-out-of-range"]) == (False, "Reloo", "2")
    last = analyze(early.source, host, early)
    assert "axis-out-of-range" not in {finding.code for finding in last.findings}
