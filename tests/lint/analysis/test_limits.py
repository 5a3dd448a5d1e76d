"""Input that would use up time or memory gets an answer."""

import subprocess
import sys

import pytest

import onnx_lsp
from onnx_lsp import limits
from onnx_lsp.graph.shapes import native, registry
from tests.support import HEADER, analysis, types

LIBRARY = '<domain: "lib", opset_import: ["" : 21, "lib" : 1]>'
CALLER = '<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>\ng (float[N] x) => (float[?] y) { y = lib.F0 (x) }\n'


def nested_bodies(depth, closed=True):
    opening = "".join(
        f"y{n} = Loop (, c, x) <body = b (int64 i, bool c, x) => (c, y{n + 1}) {{\n" for n in range(depth)
    )
    return (
        f"g (bool c, float[1] x) => (y0) {{\n{opening}y{depth} = Concat <axis = 0> (x, x)"
        + "}>\n" * depth * closed
        + "}"
    )


def repeated(first, node, count):
    steps = "\n".join(node.format(n, n + 1) for n in range(count))
    return f"{HEADER}g (float[N,M] x) => (int64[?] v{count}) <int64[1] one = {{1}}> {{\n{first}\n{steps}\n}}"


HOSTILE = {
    "recursion": (
        CALLER + "".join(f"{LIBRARY} F{n} (a) => (b) {{ b = lib.F{1 - n} (a) }}" for n in range(2)),
        "recursive-function",
    ),
    "doubling": (
        CALLER
        + "".join(f"{LIBRARY} F{n} (a) => (c) {{ b = lib.F{n + 1} (a) c = lib.F{n + 1} (b) }}" for n in range(40))
        + f"{LIBRARY} F40 (a) => (b) {{ b = Concat <axis = 0> (a, a) }}",
        "not-checked",
    ),
    "a long chain of calls": (
        CALLER + "".join(f"{LIBRARY} F{n} (a) => (b) {{ b = lib.F{n + 1} (a) }}" for n in range(3000)),
        "not-checked",
    ),
    "a huge range": (
        f"{HEADER}g () => (int64[?] y) <int64 a = {{0}}, int64 b = {{100000000000}}, int64 c = {{1}}>"
        " { y = Range (a, b, c) }",
        None,
    ),
    "squaring a number": (repeated("v0 = Constant <value_ints = [3]> ()", "v{1} = Mul (v{0}, v{0})", 200), None),
    "squaring a size": (repeated("s = Shape (x) v0 = Add (s, one)", "v{1} = Mul (v{0}, v{0})", 200), None),
    "doubling contents": (repeated("v0 = Shape (x)", "v{1} = Concat <axis = 0> (v{0}, v{0})", 200), None),
    "nested loops": (nested_bodies(40), None),
    "the deepest loops allowed": (nested_bodies(limits.NESTING - 2), None),
    "deeper loops": (nested_bodies(3000), "limit-exceeded"),
    "unclosed loops": (nested_bodies(90, closed=False), "syntax-error"),
    "nested types": (f"g ({'seq(' * 100_000}float x) => () {{}}", "limit-exceeded"),
    "a long number": (f"g (float[{'9' * 1_000_000}] x) => () {{}}", "limit-exceeded"),
    "a long value": (f"g () => (y) <float y = {{{'9' * 1_000_000}}}> {{}}", "tensor-literal"),
    "quotes": ("g () => () {\n" + 'y = Neg ("\n' * 50_001, "limit-exceeded"),
    "brackets": ("g () => () {" + "(<[" * 200_000, "syntax-error"),
    "many faults": ("g () => () {\n" + "".join(f"y{n} = Neg (x{n})\n" for n in range(30_000)) + "}", "limit-exceeded"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input(name):
    text, code = HOSTILE[name]
    # The cap is on memory that is really asked for, and the time limit only ends a test that would never end.
    script = """
import sys
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import onnx_lsp
print(*(f"{found.code}: {found.message}" for found in onnx_lsp.check(sys.stdin.read() + "\\n")), sep="\\n")
"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=text, capture_output=True, text=True, timeout=120, check=True
    )
    found = [line for line in done.stdout.splitlines() if line and not line.startswith("unused-value")]
    assert len(found) <= limits.FINDINGS + 1
    assert "failed" not in done.stdout
    assert any(line.startswith(code) for line in found) if code else not found


def test_text_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 20)
    assert [f.code for f in analysis("g (float x) => (float y) { y = Neg (z) }").findings] == ["limit-exceeded"]


@pytest.fixture
def no_rule_for_transpose(monkeypatch):
    monkeypatch.delitem(registry.rules(), ("", "Transpose"))


TRANSPOSE = "g (float[N,3] x) => (y, z) { y = Transpose <perm = [1, 0]> (x) z = Neg (missing) }"


def test_an_operator_with_no_rule_is_inferred_by_onnx(no_rule_for_transpose):
    assert types(TRANSPOSE)["y"] == "float[3,N]"
    assert [f.code for f in analysis(TRANSPOSE.replace("1, 0", "1, 5")).findings] == [
        "shape-mismatch",
        "undefined-name",
    ]


@pytest.mark.parametrize("misbehaviour", ["os.abort()", "time.sleep(600)"])
def test_a_crash_or_hang_in_native_code_costs_one_finding(no_rule_for_transpose, monkeypatch, misbehaviour):
    script = f"""
import os, time, onnx
from onnx_lsp import processes
from onnx_lsp.graph.shapes import native_worker
onnx.shape_inference.infer_node_outputs = lambda *_: {misbehaviour}
processes.serve(native_worker.work)
"""
    monkeypatch.setattr(native, "_worker", native.Worker("-c", script))
    monkeypatch.setattr(limits, "NATIVE_SECONDS", 1)
    assert [f.code for f in analysis(TRANSPOSE).findings] == ["not-checked", "undefined-name"]


def test_ignores_past_the_limit_of_findings_are_not_called_unused():
    lines = (f"v{n + 1} = Foo (v{n})  # onnx-lsp: ignore[unknown-operator]" for n in range(limits.FINDINGS + 5))
    assert onnx_lsp.check("\n".join(lines)) == []
