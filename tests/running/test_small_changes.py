"""One small change to a random model with bodies, thresholds and masks: a wrong one never passes, a right one does."""

import itertools
import random

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp

pytestmark = pytest.mark.usefixtures("in_process")

CONSTANTS = {"zero": 0, "one": 1, "half": 0.5, "two": 2, "six": 6, "far": 40, "nearly": 1.004, "tiny": 1e-3}
# Each entry computes {o} from {i}: as it was, rewritten rightly, and rewritten wrongly.
FORMULAS = [
    ("{o} = Relu ({i})", "{o} = Max ({i}, zero)", "{o} = Clip ({i}, zero, far)"),
    ("{o} = Relu ({i})", "{o} = Clip ({i}, zero)", "{o} = LeakyRelu <alpha = 0.004> ({i})"),
    ("{o} = Mul ({i}, half)", "{o} = Div ({i}, two)", "{o}t = Mul ({i}, half) {o} = Mul ({o}t, nearly)"),
    ("{o} = Abs ({i})", "{o}t = Neg ({i}) {o} = Max ({i}, {o}t)", "{o}t = Abs ({i}) {o} = Max ({o}t, tiny)"),
    ("{o} = Add ({i}, six)", "{o} = Add (six, {i})", "{o} = Sub ({i}, six)"),
    ("{o} = Add ({i}, {i})", "{o} = Mul ({i}, two)", "{o} = Mul ({i}, {i})"),
    ("{o} = Softmax ({i})", "{o} = Softmax <axis = 1> ({i})", "{o} = Softmax <axis = 0> ({i})"),
    ("{o} = Floor ({i})", "{o}t = Neg ({i}) {o}u = Ceil ({o}t) {o} = Neg ({o}u)", "{o} = Round ({i})"),
    (
        "{o} = HardSwish ({i})",
        "{o}t = HardSigmoid <alpha = 0.16666667> ({i}) {o} = Mul ({i}, {o}t)",
        "{o}t = HardSigmoid ({i}) {o} = Mul ({i}, {o}t)",
    ),
]
# Each place runs the {nodes}, which make {o} of {i}, and adds what it makes of that to {x}, which gives {y}.
PLACES = [
    "{i} = Identity ({x}) {nodes} {y} = Add ({x}, {o})",
    """{y}c = Equal (rate, wide) {y} = If ({y}c) <
         then_branch = a () => (float[N,4] {y}a) {{ {i} = Identity ({x}) {nodes} {y}a = Add ({x}, {o}) }},
         else_branch = b () => (float[N,4] {y}b) {{ {y}b = Identity ({x}) }}>""",
    """{y}m = ReduceMax <keepdims = 0> ({x}) {y}c = Greater ({y}m, far) {y} = If ({y}c) <
         then_branch = a () => (float[N,4] {y}a) {{ {i} = Identity ({x}) {nodes} {y}a = Add ({x}, {o}) }},
         else_branch = b () => (float[N,4] {y}b) {{ {y}b = Identity ({x}) }}>""",
    """{y} = Loop (turns, , {x}) <body = turn (int64 {y}n, bool {y}g, float[N,4] {i}) => (bool {y}h, float[N,4] {y}r) {{
         {y}h = Identity ({y}g) {nodes} {y}r = Add ({i}, {o}) }}>""",
    """{y}m = ReduceMax ({x}, last) {y}c = Greater ({y}m, far) {i} = Identity ({x}) {nodes}
       {y}w = Where ({y}c, {o}, zero) {y} = Add ({x}, {y}w)""",
    """{y}m = ReduceMax <keepdims = 0> ({x}, last) {y}c = Greater ({y}m, far) {i} = Compress <axis = 0> ({x}, {y}c)
       {nodes} {y}s = ReduceSum ({o}, first) {y} = Add ({x}, {y}s)""",
    """{y}c = Cast <to = 9> (attention_mask) {i} = Identity ({x}) {nodes}
       {y}w = Where ({y}c, zero, {o}) {y} = Add ({x}, {y}w)""",
]


def variants(seed):
    """Returns a model, and the same with a right and with a wrong change to one formula."""
    choice = random.Random(seed)
    parts = [(choice.choice(PLACES), choice.choice(FORMULAS)) for _ in range(3)]
    changed = choice.randrange(3)
    parts[changed] = PLACES[seed % len(PLACES)], FORMULAS[seed % len(FORMULAS)]

    def model(version):
        lines = []
        for at, (place, formula) in enumerate(parts):
            names = {"x": f"h{at}", "y": f"h{at + 1}", "i": f"i{at}", "o": f"o{at}"}
            lines.append(place.format(nodes=formula[version * (at == changed)].format(**names), **names))
        constants = ", ".join(f"float {name} = {{{value}}}" for name, value in CONSTANTS.items())
        return f"""<ir_version: 10, opset_import: ["" : 21]>
            g (float[N,4] h0, int64 rate, int64[N,4] attention_mask) => (float[N,4] h3)
            <{constants}, int64 wide = {{16000}}, int64 turns = {{2}}, int64[1] first = {{0}}, int64[1] last = {{1}}>
            {{ {" ".join(lines)} }}"""

    return model(0), model(1), model(2)


def differ_somewhere(*texts):
    """The oracle: onnxruntime, on inputs that are chosen with knowledge of the places."""
    sessions = [onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString()) for text in texts]
    numbers = np.random.default_rng(0)
    for scale, shift, peak in itertools.product((1e-4, 1, 100), (0, -6, -12, -24), (None, 50)):
        x = (scale * numbers.standard_normal((64, 4)) + shift).astype(np.float32)
        x[::2, 0] = peak or x[::2, 0]
        feeds = {"h0": x, "rate": np.array(16000), "attention_mask": numbers.integers(0, 2, (64, 4))}
        if not np.allclose(*(session.run(None, feeds)[0] for session in sessions), rtol=3e-4, atol=1e-5):
            return True
    return False


@pytest.mark.parametrize("seed", range(len(PLACES) * len(FORMULAS)))
def test_a_wrong_change_is_found_and_a_right_one_passes(tmp_path, seed):
    original, right, wrong = variants(seed)
    (reference := tmp_path / "reference.onnxtxt").write_text(original)
    assert onnx_lsp.run(right, reference=reference, seed=seed).first_difference is None
    if differ_somewhere(original, wrong):
        assert onnx_lsp.run(wrong, reference=reference, seed=seed).first_difference


def test_nearly_every_wrong_change_can_be_seen_from_outside():
    """The nodes before a change may keep its operands from the values at which it is wrong."""
    seeds = range(len(PLACES) * len(FORMULAS))
    assert sum(differ_somewhere(*variants(seed)[::2]) for seed in seeds) >= 0.9 * len(seeds)


@pytest.mark.parametrize("seed", range(len(PLACES)))
@pytest.mark.parametrize("step", [{"simplify": True}, {"readable": True}, {"opset": 23}], ids=str)
def test_our_own_steps_are_proved_on_such_models(step, seed):
    notes = onnx_lsp.edit(variants(seed)[0], **step).notes
    assert any("gives the same results" in note for note in notes), notes
