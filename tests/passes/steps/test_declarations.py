import numpy as np
import onnx
import pytest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import as_document
from tests.edits import act, actions, check_action, snapshot_of, transformed
from tests.random_models import feeds, random_model, run
from tests.support import HEADER


def test_refresh_keeps_what_is_right_or_cannot_be_inferred():
    graph = """
        g (float[N,2] x) => ({} y) <float["N*2",{}] t, int64[{},hits] i, float[K] c> {{
          t = Concat <axis = 0> (x, x)
          i = NonZero (x)
          c = my.Op (x)
          y = Cast <to = 7> (c)
        }}
        """
    before = graph.format("$0float[?]", "?", 3)
    check_action("Refresh all declared types", before, graph.format("int64[K]", 2, 2))


def test_declare_and_strip():
    bare = """
        {}g (float[N] x) => (float[N] y) {{
          t = Concat <axis = 0> (x, x)
          i = NonZero (t)
          y = Abs (x)
        }}
        """
    declared = bare.replace("y) {{", 'y) <float["2 * N"] t, int64[1,?] i> {{')
    check_action("Declare the types of all values", bare.format("$0"), declared.format(""))
    check_action("Strip the declared types of inner values", declared.format("$0"), bare.format(""))


def test_strip_keeps_initializers_and_the_types_of_custom_results():
    graph = "g (float x) => (y) <{}> {{ a = Add (x, w) c = my.Op (a) y = Abs (c) }}"
    before = "$0" + graph.format("float a, float w = {1}, float c, float y")
    check_action("Strip the declared types of inner values", before, graph.format("float w = {1}, float c"))


CACHE = """
    {}g (float[{past},4] old, float[{seq},4] new) => (float[{total},4] y) <float[{seq},4] t, float[{seq}] c> {{
      t = Abs (new)
      c = my.Op (t)
      y = Concat <axis = 0> (old, t)
    }}
    """


def cache(directive="", past="past", seq="seq", total='"past + seq"'):
    return CACHE.format(directive and f"# onnx-lsp: dims = {{ {directive} }}\n    ", past=past, seq=seq, total=total)


def test_fixing_a_dimension():
    def at_seq(text):
        return text.replace("float[seq,4] new", "float[$0seq,4] new")

    check_action("Fix `seq` at 1", at_seq(cache()), cache(seq=1, total='"past + 1"'))
    bound = at_seq(cache("past = 3, seq = 5"))
    check_action("Fix `seq` at 5", bound, cache("past = 3", seq=5, total='"past + 5"'))
    assert (
        act(bound.lstrip(), "Fix all bound dimensions at their sizes").split() == cache(past=3, seq=5, total=8).split()
    )


def test_making_a_dimension_dynamic():
    graph = (
        "g (float[{0},4] a, float[{1},4] b) => (float[{2}] y) <float[{1},4] t> {{ t = Add (a, b) y = Einsum {3} (t) }}"
    )
    sums = '<equation = "ij->i">'
    title = "Make this size dynamic on all 2 inputs that have it, as `batch`"
    check_action(title, graph.format("$02", 2, 2, sums), graph.format("batch", "batch", "batch", sums))


@pytest.mark.parametrize(
    ("size", "title", "reason"),
    [
        ("2", "Make this size dynamic, as `batch`", "`batch` .* must be 2 for the Reshape"),
        ("N", "Fix `N` at 1", "cannot run"),
    ],
)
def test_a_size_that_the_nodes_hold_is_refused(size, title, reason):
    with pytest.raises(OnnxLspError, match=reason):
        act(f"g (float[$0{size},3] x) => (y) <int64[1] s = {{6}}> {{ y = Reshape (x, s) }}", title)


def test_a_size_that_onnx_would_refuse_is_left_open():
    graph = 'g (float[2,10] x) => (y) <float[2] s = {1, 0.7}> { t = Resize (x, "", s) y = Abs (t) }'
    typed = transformed(HEADER + graph, "declare-types")
    assert "float[2,?] t" in typed
    onnx.checker.check_model(onnx.parser.parse_model(typed), full_check=True)


def test_nothing_is_offered_beside_a_syntax_error():
    assert not actions("g (float[$02] x) => (y) { y = Abs (x }")


@pytest.mark.parametrize("seed", range(12))
def test_typed_models_pass_the_full_check_and_compute_the_same(seed):
    model = random_model(seed)
    text, inputs = as_document(model).text, feeds(model)
    typed = transformed(transformed(text, "dim", {"N": 3} if seed % 2 else {}), "declare-types")
    proto = onnx.parser.parse_model(typed)
    onnx.checker.check_model(proto, full_check=True)
    declared = {value.name for value in (*proto.graph.value_info, *proto.graph.output)}
    assert declared == {name for node in proto.graph.node for name in node.output}
    for got, wanted in zip(run(proto, inputs), run(model, inputs), strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert transformed(snapshot := snapshot_of(typed), "declare-types") == typed
    assert seed % 2 or transformed(snapshot, "strip-types") == text
