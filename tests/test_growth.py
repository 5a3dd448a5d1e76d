"""Work grows no faster than the job. These count calls and objects, and take no times."""

import cProfile
import gc
import pstats
import weakref

import pytest

from benchmarks.synthetic import many_inputs
from onnx_lsp.server.features.lifecycle import _Sweeper
from tests.support import HEADER, cli


def calls(*words, status=0):
    with cProfile.Profile() as profile:
        result = cli(*words)
    assert result.exit_code == status, result.stderr
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("words", ["info m.onnxtxt --html o.html", "edit m.onnxtxt --simplify --no-verify -o o.onnx"])
def test_many_inputs(here, words):
    counts = []
    for inputs in (2, 40, 320):
        (here / "m.onnxtxt").write_text(many_inputs(inputs))
        counts.append(calls(*words.split()))
    assert counts[2] < 9 * counts[1]


def nested(depth):
    nodes = "y0 = Relu (x)"
    for level in range(depth):
        other = f"else_branch = e () => (float[4] z{level}) {{ z{level} = Neg (x) }}"
        nodes = f"y{level + 1} = If (c) <then_branch = t () => (float[4] y{level}) {{ {nodes} }}, {other}>"
    return f"{HEADER}g (float[4] x, bool c) => (float[4] y{depth}) {{ {nodes} }}"


def test_bodies_that_nest_deeper_than_protobuf_reads(here):
    counts = []
    for depth in (40, 49, 98):
        (here / "m.onnxtxt").write_text(nested(depth))
        counts.append(calls("edit", "m.onnxtxt", "--simplify", "--no-verify", "-o", "o.onnx", status=2))
    assert counts[2] < 7 * counts[1]
    assert "nested too deeply" in cli("convert", "m.onnxtxt", "o.onnx").stderr


def test_the_server_frees_old_garbage_although_the_user_never_pauses():
    class Analysis:
        def __init__(self):
            self.cycle, self.parts = self, [[number] for number in range(20_000)]

    sweeper, alive = _Sweeper(), weakref.WeakSet()
    gc.collect()
    gc.disable()
    try:
        for _ in range(150):
            alive.add(latest := Analysis())
            sweeper._analyses += 1
            sweeper._collect()
    finally:
        gc.enable()
    assert latest in alive
    assert len(alive) < 75
