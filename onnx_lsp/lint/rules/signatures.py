"""What inference reports about a node's operands and attributes. `shapes/` words these."""

from onnx_lsp.lint.findings.catalog import rule


def _graph(inputs: str, node: str, values: str = "") -> str:
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return f"{header}\ng ({inputs}) => (float[?,?] y){f' <{values}>' if values else ''} {{\n  {node}\n}}"


_X = "float[2,3] x"


def _unreached(index: int) -> str:
    return f"""
    g (float x) => (float y) <bool never = {{0}}> {{
      y = If (never) <
        then_branch = a () => (float t) <float[2] k = {{1, 2}}, int64 i = {{{index}}}> {{ t = Gather (k, i) }},
        else_branch = b () => (float e) {{ e = Neg (x) }}
      >
    }}
    """


rule(
    "wrong-arity",
    "error",
    """
    A node has too many or too few operands or results.

    An optional operand in the middle is skipped with `""`. The same goes for a body's inputs and outputs.
    """,
    bad=_graph(_X, "y = Add (x)"),
    good=_graph(_X, "y = Add (x, x)"),
)
rule(
    "unknown-attribute",
    "error",
    """
    The operator has no such attribute at this opset.

    Many attributes, such as `axes`, became operands in later opsets; the message says in which.
    """,
    bad=_graph(_X, "y = Softmax <axes = 1> (x)"),
    good=_graph(_X, "y = Softmax <axis = 1> (x)"),
)
rule(
    "ignored-attribute",
    "warning",
    """
    An attribute has no effect.

    Local functions and a few operators accept attributes that they do not have, so a misspelt one is silently left at
    its default.
    """,
    bad=_graph(f"{_X}, float[3] s", "y = LayerNormalization <epsilom = 0.1> (x, s)"),
    good=_graph(f"{_X}, float[3] s", "y = LayerNormalization <epsilon = 0.1> (x, s)"),
)
rule(
    "missing-attribute",
    "error",
    """
    A required attribute is missing.

    Some are required only together with others, or with certain operands.
    """,
    bad=_graph(_X, "y = Concat (x, x)"),
    good=_graph(_X, "y = Concat <axis = 0> (x, x)"),
)
rule(
    "attribute-type",
    "error",
    """
    An attribute's value is of the wrong kind.

    The way a value is written decides its kind: `alpha = 3` is an integer, while `alpha = 3.0` and
    `alpha: float = 3` are floats.
    """,
    bad=_graph(_X, "y = LeakyRelu <alpha = 3> (x)"),
    good=_graph(_X, "y = LeakyRelu <alpha = 3.0> (x)"),
)
rule(
    "attribute-value",
    "error",
    """
    An attribute has a value that the operator cannot use.

    onnx's checker misses many of these, such as a misspelt option.
    """,
    bad=_graph(_X, 'y = Gelu <approximate = "tan"> (x)'),
    good=_graph(_X, 'y = Gelu <approximate = "tanh"> (x)'),
)
rule(
    "type-mismatch",
    "error",
    """
    An operand has an element type that the operator does not take.

    ONNX never converts by itself. Operands that share a type variable need a Cast to one type.
    """,
    bad=_graph(f"{_X}, int64 n", "y = Mul (x, n)"),
    good=_graph(f"{_X}, int64 n", "f = Cast <to = 1> (n)\n  y = Mul (x, f)"),
)
rule(
    "shape-mismatch",
    "error",
    """
    The operands' shapes fit at no size.

    The finding points at where each shape came from. Shapes that fit only at some sizes give a condition instead,
    shown in the hover; binding `dims` to sizes at which it fails makes it this error.
    """,
    bad=_graph(f"{_X}, float[4,5] w", "y = MatMul (x, w)"),
    good=_graph(f"{_X}, float[3,5] w", "y = MatMul (x, w)"),
)
rule(
    "axis-out-of-range",
    "error",
    """
    An axis is not one of the operand's.

    For rank r, axes run from -r to r - 1.
    """,
    bad=_graph(_X, "y = Softmax <axis = 2> (x)"),
    good=_graph(_X, "y = Softmax <axis = -1> (x)"),
)
rule(
    "index-out-of-range",
    "error",
    """
    A known index lies outside the tensor or sequence that it indexes.

    onnx's checker does not look at indices, so this otherwise shows only when the model runs.
    """,
    bad=_graph(_X, "y = Gather (x, i)", "int64[1] i = {2}"),
    good=_graph(_X, "y = Gather (x, i)", "int64[1] i = {1}"),
)
rule(
    "operand-value",
    "error",
    """
    An operand whose contents are known has a value that the operator cannot use.

    Contents are known for small constants, and for what is computed from them and from shapes.
    """,
    bad=_graph(_X, "y = Reshape (x, s)", "int64[2] s = {-1, -1}"),
    good=_graph(_X, "y = Reshape (x, s)", "int64[2] s = {-1, 2}"),
)
rule(
    "unreached-fault",
    "warning",
    """
    A node could not run on its constants, but stands in a branch that is never taken or in a Loop that makes no turn.

    The model runs. A fault that onnx's inference sees stays an error even there, since the model does not load.
    """,
    bad=_unreached(7),
    good=_unreached(1),
)
rule(
    "beyond-spec",
    "warning",
    """
    The specification and the runtimes disagree about this node.

    Runtimes accept a one-element vector where a scalar is asked for, but another or a later one may not. The reverse
    also happens: onnxruntime refuses pool pads as large as the kernel, which the specification allows.
    """,
    bad="g (float[1] n) => (float[?] y) <float zero = {0}, float one = {1}> { y = Range (zero, n, one) }",
    good="g (float n) => (float[?] y) <float zero = {0}, float one = {1}> { y = Range (zero, n, one) }",
)
