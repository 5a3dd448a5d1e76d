import pytest

from onnx_lsp.errors import OnnxLspError
from tests.edits import act, actions, check_action, snapshot_of, tidy


def model(nodes, opsets='"" : 21', inputs="float[2,3] x"):
    return f"<ir_version: 10, opset_import: [{opsets}]>\ng ({inputs}) => (float[?,?] y) {{\n  {nodes}\n}}\n"


@pytest.mark.parametrize(
    ("title", "before", "after"),
    [
        ("Change to `Relu`", "y = $0Reloo (x)", "y = Relu (x)"),
        ("Change to `Relu`", "$0y = Reloo (x)", "y = Relu (x)"),
        (
            'Change to `"größe/1"`',
            '"größe/1" = Abs (x)\n  y = Neg ($0"größe/2")',
            '"größe/1" = Abs (x)\n  y = Neg ("größe/1")',
        ),
        ("Change to `axis`", "y = Softmax <$0axes = 1> (x)", "y = Softmax <axis = 1> (x)"),
        ("Remove `foo`", "y = Softmax <$0foo = 1> (x)", "y = Softmax (x)"),
        ("Remove `foo`", "y = Softmax (x) <$0foo = 1>", "y = Softmax (x)"),
        ("Remove `foo`", "y = Softmax <$0foo = 1, axis = 0> (x)", "y = Softmax <axis = 0> (x)"),
        ("Remove this `axis`", "y = Softmax <axis = 0, $0axis = 1> (x)", "y = Softmax <axis = 0> (x)"),
        ("Change to `3.0`", "y = Elu <alpha = $03> (x)", "y = Elu <alpha = 3.0> (x)"),
        ("Change to `int`", "y = Softmax <axis: $0intt = 1> (x)", "y = Softmax <axis: int = 1> (x)"),
        ("Add `num_outputs = 2`", "y, z = $0Split (x)", "y, z = Split <num_outputs = 2> (x)"),
        (
            "Pass `axes` as an operand",
            "# sum the rows\n  y = ReduceSum <$0axes = [1], keepdims = 1> (x)  # kept",
            "y_axes = Constant <value = int64[1] {1}> ()\n"
            "  # sum the rows\n  y = ReduceSum <keepdims = 1> (x, y_axes)  # kept",
        ),
        (
            "Pass `max` as an operand",
            "y = Clip <$0max = 0.1> (x)",
            'y_max = Constant <value = float {0.1}> ()\n  y = Clip (x, "", y_max)',
        ),
        (
            "Cast `n` to float",
            "n = Size (x)\n  y = Mul (x, $0n)",
            "n = Size (x)\n  n_float = Cast <to = 1> (n)\n  y = Mul (x, n_float)",
        ),
        ("Cast `x` to int64", "y = Gather (x, $0x)", "x_int64 = Cast <to = 7> (x)\n  y = Gather (x, x_int64)"),
        (
            "Sort the nodes",
            "# last\n  y = Add ($0t, u)  # sum\n\n  u = Neg (t)\n  # first\n  t = Abs (x)  # size",
            "# first\n  t = Abs (x)  # size\n  u = Neg (t)\n  # last\n  y = Add (t, u)  # sum",
        ),
        ("Sort the nodes", "y = Neg ($0t) t = Abs (x)", "t = Abs (x)\n  y = Neg (t)"),
        ("Remove the node of `u`", "t = Abs (x)  # why\n  $0u = Neg (t)\n  y = Neg (x)", "# why\n  y = Neg (x)"),
        ("Remove the node of `u`", "y = Neg (x) $0u = Neg (y)", "y = Neg (x)"),
        ("Rename the earlier `y`", "y = Abs (x)\n  $0y = Neg (y)", "y_2 = Abs (x)\n  y = Neg (y_2)"),
        (
            "Give the node a label of its own",
            "[a] t = Abs (x)\n  [$0a] y = Neg (t)",
            "[a] t = Abs (x)\n  [a_2] y = Neg (t)",
        ),
        ("Ignore `unknown-operator` on line 3", "y = $0Foo (x)", "y = Foo (x)  # onnx-lsp: ignore[unknown-operator]"),
        (
            "Ignore `unknown-operator` on line 3",
            "y = $0Foo (x)  # mine",
            "# onnx-lsp: ignore[unknown-operator]\n  y = Foo (x)  # mine",
        ),
        (
            "Ignore `unknown-operator` on line 3",
            "y = $0Foo (z)  # onnx-lsp: ignore[undefined-name]",
            "y = Foo (z)  # onnx-lsp: ignore[undefined-name, unknown-operator]",
        ),
        ("Remove the unused ignore", "y = Abs (x)  # onnx-lsp: ignore[$0unused-value]", "y = Abs (x)"),
        (
            "Change to `unknown-operator`",
            "y = Foo (x)  # onnx-lsp: ignore[$0unknown-operater]",
            "y = Foo (x)  # onnx-lsp: ignore[unknown-operator]",
        ),
    ],
)
def test_fixes_of_nodes(title, before, after):
    check_action(title, model(before), model(after))


def test_an_operand_that_is_still_an_attribute():
    before = "a = Constant <value = int64[1] {1}> ()\n  y = ReduceMax (x, $0a)"
    after = "y = ReduceMax <axes = [1]> (x)"
    check_action("Write `axes` as an attribute", model(before, '"" : 17'), model(after, '"" : 17'))


def test_an_operator_of_a_later_opset():
    check_action("Change the opset to 20", model("y = $0Gelu (x)", '"" : 17'), model("y = Gelu (x)", '"" : 20'))


def test_imports_and_headers():
    check_action('Import `"my" : 1`', model("y = $0my.Op (x)"), model("y = my.Op (x)", '"" : 21, "my" : 1'))
    function = '<domain: "lib"{}>\nF (a) => (b) {{ b = {}Abs (a) }}'
    main = model("y = lib.F (x)", '"" : 17, "lib" : 1')
    check_action(
        'Import `"" : 17`', main + function.format("", "$0"), main + function.format(', opset_import: ["" : 17]', "")
    )
    graph = "g (float x) => (float x) {}"
    check_action(
        "Add `ir_version: 10`",
        f'$0<opset_import: ["" : 21]> {graph}',
        f'<opset_import: ["" : 21], ir_version: 10> {graph}',
    )


def test_declarations():
    header = '<ir_version: 10, opset_import: ["" : 21]>\n'
    graph = header + "g (float[N,3] x) => ({}y) {{ y = Transpose (x) }}"
    check_action("Update the declared type of `y`", graph.format("$0float[2,N] "), graph.format("float[3,N] "))
    check_action("Give `y` its inferred type", graph.format("$0"), graph.format("float[3,N] "))
    check_action("Give `y` its inferred type", graph.format("$0float[] "), graph.format("float[3,N] "))
    bound = "# onnx-lsp: dims = {{ N = 5 }}\n" + graph
    check_action("Update the declared type of `y`", bound.format("$0int64[3,N] "), bound.format("float[3,N] "))


def test_unused_initializers():
    check_action(
        "Remove the node of `t`",
        """
        g (float x) => (float y) <
          float a = {1},  # stays
          float w = {2},  # onnx-lsp: carry v1 tensor {"doc_string": "goes"}
          float t
        > {
          $0t = Add (w, a)
          y = Add (x, a)
        }
        """,
        """
        g (float x) => (float y) <
          float a = {1}  # stays
        > {
          y = Add (x, a)
        }
        """,
    )
    check_action("Remove the initializer `w`", "g (float x) => (x) <float $0w = {1}> {}", "g (float x) => (x) {}")


@pytest.mark.parametrize(
    ("element", "before", "after"),
    [
        ("float16", "0.75, -1.5", "14848, 48640"),
        ("float16", "1, 2", "15360, 16384"),
        ("bfloat16", "1.0, inf", "16256, 32640"),
    ],
)
def test_numbers_become_bits(element, before, after):
    graph = f"g () => (k) <{element}[2] k = {{{{{{}}}}}}> {{{{}}}}"
    check_action(f"Write these numbers as {element} bits", graph.format(f"$0{before}"), graph.format(after))


def test_other_fixes():
    check_action(
        "Change the size to 3", "g () => (k) <float[2] k = $0{1, 2, 3}> {}", "g () => (k) <float[3] k = {1, 2, 3}> {}"
    )
    check_action("Change to `float`", "g ($0float32[2] x) => (x) {}", "g (float[2] x) => (x) {}")
    graph = "\ng (float[batch] x) => (x) {}"
    check_action("Change to `dims`", "# onnx-lsp: $0dim = {}" + graph, "# onnx-lsp: dims = {}" + graph)
    check_action("Change to `batch`", "# onnx-lsp: $0dims.bach = 1" + graph, "# onnx-lsp: dims.batch = 1" + graph)
    function = '<domain: "d", opset_import: ["" : 21]> F <k> (a) => (b) {{ b = Elu <{} = @k> (a) }}'
    check_action("Add the type `float`", function.format("$0alpha"), function.format("alpha: float"))
    branch = (
        "g (bool c) => (y) {{ y = If <then_branch = a () => ({}}}, else_branch = b () => (q) {{ q = Not (c) }}> (c) }}"
    )
    check_action("Add an Identity node", branch.format("$0c) { "), branch.format("c_out) { c_out = Identity (c) "))
    product = "g (float[{0},3] x, float[2,4] w) => (y) {{ y = MatMul (w, x) }}"
    check_action("Fix `N` at 4", product.format("$0N"), product.format("4"))


@pytest.mark.parametrize(
    ("text", "title", "reason"),
    [
        (model("y = Neg ($0t)\n  t = Abs (y)"), "Sort the nodes", "depends on itself"),
        ("g () => (k) <float16 k = {$01e9}> {}", "Write these numbers as float16 bits", "too large"),
        (model('y = my.Op <s = "a\nb"> ($0z)'), "Ignore `undefined-name` on line 4", "inside a string"),
    ],
)
def test_refusals(text, title, reason):
    with pytest.raises(OnnxLspError, match=reason):
        act(text, title)


def test_a_syntax_error_cannot_be_ignored():
    assert not actions(model("y = Relu (x $0"))


def test_one_change_of_an_input_is_one_finding_with_one_fix():
    text = tidy("""
        g (float[8,SIZE] x, bool c) => (float[8,OLD] y, float[OLD,8] z)
        <float[8,OLD] a, int64[2] s, float[8,OLD] b, float[8,OLD] x>
        {
          a = Abs (x)
          s = Shape (x)
          b = ConstantOfShape (s)
          y = If <
            then_branch = yes () => (float[8,OLD] p) { p = Neg (a) },
            else_branch = no () => (float[8,OLD] q) { q = Neg (b) }
          > (c)
          z = Transpose (x)
        }
        """).replace("SIZE", "5")
    stale = text.replace("OLD", "4")
    (finding,) = snapshot_of(stale).findings
    assert "6 more declarations are stale" in finding.message
    marked = f"{stale[: finding.span.start]}$0{stale[finding.span.start :]}"
    assert act(marked, "Update the stale declarations") == text.replace("OLD", "5")
