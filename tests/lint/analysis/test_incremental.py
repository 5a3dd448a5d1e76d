"""After any run of edits, however its passes were cut short, the analysis is the fresh one."""

import os
import random
import re
from copy import copy

import pytest

from onnx_lsp import limits
from onnx_lsp.api.inferring import Shapes
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.graph.shapes import forward_pass
from onnx_lsp.graph.shapes.scope import Pace
from onnx_lsp.lint.analysis.snapshot import analyze
from onnx_lsp.text.syntax import chunks
from onnx_lsp.text.syntax.text import Edit, Source, Span
from tests.random_text import EXAMPLES, Writer, random_edit, random_edits
from tests.support import HEADER

ROUNDS = int(os.environ.get("ONNX_LSP_FUZZ", "1"))
HURRIED = Pace(lambda visited: True, catch_up=False)


def chain(length, width=4):
    nodes = "\n".join(f"  [n{n}] t{n + 1} = {'Relu (t' if n % 2 else 'Add (x, t'}{n})" for n in range(length))
    declared = ", ".join(f"float[N,?] t{n}" for n in range(1, length, 40))
    return f"{HEADER}g (float[N,{width}] x) => (float[N,4] t{length}) <{declared}> {{\n  t0 = Neg (x)\n{nodes}\n}}"


def bodies(length):
    """A long Loop body that takes several rounds, around an If."""
    nodes = "\n".join(f"    t{n + 1} = {'Relu (t' if n % 2 else 'Add (x, t'}{n})" for n in range(length))
    return f"""{HEADER}g (float[1,4] x, bool c, int64 n) => (float[?,4] y) {{
  z = Loop (n, c, x) <body = b (int64 i, bool on, s) => (still, w) {{
    t0 = Concat <axis = 0> (s, x)
{nodes}
    w = If (c) <then_branch = p () => (u) {{ u = Neg (t{length}) }}, else_branch = q () => (v) {{ v = Abs (t0) }}>
    still = Identity (on)
  }}>
  y = Softmax <axis = 1> (z)
}}"""


def functions(count):
    """Each calls an earlier one, some of them from a body."""
    imports = 'opset_import: ["" : 21, "lib" : 1]'
    calls = "\n".join(f"  t{n + 1} = lib.F{n} (t{n}, c)" for n in range(count))
    text = f"<ir_version: 10, {imports}>\ng (float[N,4] t0, bool c) => (float[N,4] t{count}) {{\n{calls}\n}}"
    for n in range(count):
        node = f"lib.F{n // 2} (a, c)" if n else "Relu (a)"
        if n % 3 == 2:
            node = f"If (c) <then_branch = p () => (u) {{ u = {node} }}, else_branch = q () => (v) {{ v = Abs (a) }}>"
        text += f'\n<domain: "lib", {imports}>\nF{n} (a, c) => (b) {{\n  m = {node}\n  b = Softmax <axis = 1> (m)\n}}'
    return text


def meaningful_edit(text, chance):
    """Keeps the syntax, and changes what it means."""
    pattern = chance.choice(
        [r"(?<![\w.])\d+(?![\w.])", r"(?<== )[A-Z]\w+(?= )", r"(?<=[(,]) ?[a-z]\w*(?=[,)])", r"\w+(?= = )"]
        + [r"\bF\d+"] * ("lib.F" in text)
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
    monkeypatch.setattr(chunks, "CHUNK_SIZE", [2, 7, 256][seed % 3])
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


def remembered(snapshot):
    """Copies of all that the next analysis starts from."""
    memory, main = snapshot.memory, snapshot.inference.main
    return (
        {name: copy(value) for name, value in vars(memory).items()},
        [list(derived.values) for derived in memory.derived.values()],
        [set(shared) for _, shared in memory.shared_labels.values()],
        main and (list(main.outcomes), bytes(main.marks)),
    )


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_several_edits_and_two_analyses_from_one_snapshot(seed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", [2, 7, 256][seed % 3])
    monkeypatch.setattr(forward_pass, "_CHECK_EVERY", [3, 32][seed % 2])
    monkeypatch.setattr(limits, "CALL_DEPTH", [limits.CALL_DEPTH, 4][seed % 4 == 3])
    chance, host = random.Random(seed), FileHost(None)

    def edited(source):
        for _ in range(chance.randint(1, 2)):  # the first revision is skipped
            edit = chance.choice([random_edit, *[meaningful_edit] * 5])
            source = source.edited(random_edits(source.text, chance, edit))
        return source

    for original in (*EXAMPLES, chain(100), bodies(60), bodies(4), functions(9), functions(4)):
        snapshot = analyze(Source(original), host, pace=HURRIED)
        for _ in range(8):
            start, before = snapshot, remembered(snapshot)
            source = Source(original) if chance.random() < 0.3 else edited(start.source)
            aside = analyze(source, host, start)
            assert summary(aside) == summary(analyze(Source(source.text), host)), (start.text, source.text)
            analyze(edited(start.source), host, start, pace=HURRIED)
            assert summary(analyze(source, host, start)) == summary(aside)
            snapshot = analyze(source, host, start, pace=HURRIED)
            assert "not-checked" not in {f.code for f in snapshot.findings if "expands" not in f.message}
            assert remembered(start) == before


def replaced(source, *pairs):
    starts = [source.text.index(old) for old, _ in pairs]
    return source.edited(Edit(Span(at, at + len(old)), new) for at, (old, new) in zip(starts, pairs, strict=True))


@pytest.mark.parametrize("text", [chain(600), bodies(600)], ids=["main graph", "body"])
def test_an_early_result_has_both_of_two_distant_edits(text):
    first = analyze(Source(text), FileHost(None))
    source = replaced(first.source, ("Relu (t11)", "Reloo (t11)"), ("Relu (t591)", "Relu (lost)"))
    early = analyze(source, first.host, first, pace=HURRIED)
    assert {"unknown-operator", "undefined-name"} <= {finding.code for finding in early.findings}


@pytest.mark.parametrize("text", [chain(600), bodies(600)], ids=["main graph", "body"])
def test_nodes_between_two_edits_are_not_visited(text, monkeypatch):
    first, asked = analyze(Source(text), FileHost(None)), []
    monkeypatch.setattr(forward_pass, "_CHECK_EVERY", 1)
    source = replaced(first.source, ("Relu (t11)", "Abs (t11)"), ("Relu (t591)", "Abs (t591)"))
    analyze(source, first.host, first, pace=Pace(asked.append))
    assert max(asked) == 2


def test_a_body_after_a_reference_that_the_call_leaves_out():
    text = """<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
    g (float[3,2] x) => (float[3,2] y) { y = lib.F (x) }
    <domain: "lib", opset_import: ["" : 21]>
    F <axes> (a) => (b) {
      b = Scan (a) <scan_input_axes: ints = @axes, num_scan_inputs = 1,
                    body = s (r) => (o) { o = Softmax <axis = 4> (r) }>
    }"""
    assert [f.code for f in analyze(Source(text), FileHost(None)).findings] == ["call-fails", "axis-out-of-range"]


def test_an_edit_in_a_function_keeps_those_that_do_not_reach_it():
    first = analyze(Source(functions(9)), FileHost(None))
    second = analyze(replaced(first.source, ("F3 (a, c) => (b)", "F3 (a, c) => (m)")), first.host, first)
    before, after = (list(map(s.inference.functions.alone, s.tree.functions)) for s in (first, second))
    assert [n for n in range(9) if before[n] is not after[n]] == [3, 6, 7]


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
