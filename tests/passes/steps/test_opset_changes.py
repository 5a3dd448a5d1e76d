"""Every change between two versions of an operator is accounted for, in `--opset` and in `compare` alike."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_lsp
from onnx_lsp.graph import traits
from onnx_lsp.passes.steps.operator_versions import versions
from tests.edits import transformed

pytestmark = pytest.mark.skipif(
    onnx.defs.onnx_opset_version() < traits.NEWEST_OPSET, reason="an older onnx words its schemas differently"
)


def interface_of(schema):
    """Returns the attributes with their defaults, the operands and the results."""
    found = set()
    for name, attribute in schema.attributes.items():
        default = onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None
        text = f"{default:.6g}" if isinstance(default, float) else str(default).removeprefix("b").replace(" ", "")
        found.add(f"@{name}" + ("!" if attribute.required else "" if default is None else f"={text}"))
    for role, parameters in (("in", schema.inputs), ("out", schema.outputs)):
        marks = {"Single": "", "Optional": "?", "Variadic": "*"}
        found.update(f"{role}{at}:{each.name}{marks[each.option.name]}" for at, each in enumerate(parameters))
    return found


def changes_between(old, new):
    """Types are left out, since the check of the changed model reports those."""
    before, after = interface_of(old), interface_of(new)
    shared = sorted(old.attributes.keys() & new.attributes.keys())

    def text(schema):
        parts = [*(schema.attributes[name] for name in shared), *schema.inputs, *schema.outputs]
        return " ".join([schema.doc or "", *(each.description for each in parts)]).split()

    def body(schema):
        return list(schema.function_body.node) if schema.has_function else []

    return [
        *(f"-{each}" for each in sorted(before - after)),
        *(f"+{each}" for each in sorted(after - before)),
        *["text"] * (text(old) != text(new)),
        *["body"] * (body(old) != body(new)),
        *["deprecation"] * (old.deprecated != new.deprecated),
    ]


def changes_in_onnx():
    histories = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda each: (each.name, each.since_version)):
        histories[schema.domain, schema.name].append(schema)
    return {
        (new.name, new.since_version): changes
        for history in histories.values()
        for old, new in pairwise(history)
        if not new.domain and traits.OLDEST_OPSET < new.since_version <= traits.NEWEST_OPSET
        if (changes := changes_between(old, new))
    }


def accounts():
    """Returns the changes that `opset_changes.txt` lists under each heading."""
    found = {}
    for line in Path(__file__).with_name("opset_changes.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            section = found[line.strip("[]")] = {}
        elif line and not line.startswith("#"):
            name, since, *changes = line.split()
            section[name, int(since)] = changes
    return found


def test_every_change_of_a_schema_is_listed():
    assert {step: changes for section in accounts().values() for step, changes in section.items()} == changes_in_onnx()


def test_the_changes_of_meaning_are_those_with_a_rule():
    assert accounts()["rule"].keys() == versions._changes.keys() & changes_in_onnx().keys()


def test_no_default_changes_without_a_rule():
    for heading, section in accounts().items():
        for step, changes in section.items() if heading != "rule" else ():
            gone, new = ({each[1:].partition("=")[0] for each in changes if each[:2] == f"{s}@"} for s in "-+")
            assert gone.isdisjoint(new), step


def model(opset, nodes, element="float"):
    return (
        f'<ir_version: 10, opset_import: ["" : {opset}]> g ({element}[2,2,2] x) => ({element}[] y)'
        f" <int64 n = {{2}}, float[2] c = {{1, 2}}> {{ {nodes} }}"
    )


def evaluated(text, x):
    return ReferenceEvaluator(onnx.parser.parse_model(text)).run(None, {"x": x})[0]


@pytest.mark.parametrize("periodic", [0, 1])
def test_a_hamming_window_keeps_its_coefficients(periodic):
    old, x = model(17, f"w = HammingWindow <periodic = {periodic}> (n) y = Add (x, w)"), np.zeros((2, 2, 2), "f")
    new = transformed(old, "opset", 29)
    np.testing.assert_allclose(evaluated(new, x), evaluated(old, x), rtol=1e-6)
    assert transformed(new, "opset", 17).count("alpha") == 0
    assert onnx_lsp.compare(new, old).isomorphic


def test_what_the_other_opset_means_otherwise_is_spelt_out():
    x, ones, window = np.full((2, 2, 2), 1e300), np.ones((2, 2, 2), "f"), model(29, "y = HammingWindow (n)")
    np.testing.assert_array_equal(evaluated(transformed(model(13, "y = Clip (x)", "double"), "opset", 10), x), x)
    lowered = transformed(window, "opset", 28)
    assert "HammingWindow" not in lowered
    np.testing.assert_allclose(evaluated(lowered, ones), evaluated(window, ones), atol=1e-6)


def test_a_clip_of_doubles_keeps_its_missing_bound():
    old, x = model(10, "y = Clip <min = 0.0> (x)", "double"), np.full((2, 2, 2), 1e300)
    np.testing.assert_array_equal(evaluated(transformed(old, "opset", 13), x), np.finfo(np.float32).max)


@pytest.mark.parametrize(
    ("text", "opset", "reason"),
    [
        (model(28, 'y = BitShift <direction = "LEFT"> (x, x)', "uint8"), 27, "a shift by 8 or more"),
        (
            model(
                23,
                "m = Constant <value = float[1] {0}> () y = Attention <q_num_heads = 1, kv_num_heads = 1> (x, x, x, m)",
            ),
            24,
            "broadcast before opset 24",
        ),
    ],
)
def test_what_the_other_opset_cannot_say_is_refused(text, opset, reason):
    with pytest.raises(onnx_lsp.OnnxLspError, match=reason):
        transformed(text, "opset", opset)


@pytest.mark.parametrize(
    ("nodes", "since"),
    [
        ("y = HammingWindow (n)", 29),
        ("y = Softmax (x)", 13),
        ("y = Softmax <axis = -1> (x)", 13),
        ("y = Hardmax <axis = 1> (x)", 13),
        ("y = Dropout (x)", 12),
        ("t, m = Dropout (x) y = Cast <to = 1> (m)", 10),
        ("t, m = Dropout (x) y = Cast <to = 1> (m)", 12),
        ("y = BatchNormalization (x, c, c, c, c)", 14),
        ("y, m, v = BatchNormalization (x, c, c, c, c)", 14),
        ("t = Cast <to = 17> (x) y = Cast <to = 1> (t)", 24),
        ("t = Cast <to = 18> (x) y = Cast <to = 1> (t)", 24),
        ("t = Cast <to = 20, saturate = 0> (x) y = Cast <to = 1> (t)", 24),
        ("y = DFT (x)", 20),
        ("y = MaxPool <kernel_shape = [2], ceil_mode = 1> (x)", 22),
        ("y = ReduceSum (x)", 13),
        ("y = Clip (x)", 11),
        ("y = Elu (x)", 22),
    ],
)
def test_compare_calls_a_node_the_same_only_where_the_opset_step_leaves_it_alone(nodes, since):
    old, new = model(since - 1, nodes), model(since, nodes)
    try:
        is_left_alone = nodes in transformed(old, "opset", since)
    except onnx_lsp.OnnxLspError:
        is_left_alone = False
    assert onnx_lsp.compare(new, old).isomorphic == is_left_alone
