"""The three rules of docs/plugins.md in other tools, which are checked on its example, and the lines that each takes.

It needs onnxscript and onnx-graphsurgeon.
"""

import ast
import re
from pathlib import Path

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnxscript import ir, rewriter
from onnxscript.rewriter import pattern

PAGE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text("utf-8")


def surgeon_wide_kernel(model):
    graph = gs.import_onnx(onnx.shape_inference.infer_shapes(model))
    for node in graph.nodes:
        kernel = (node.inputs[1].shape or ())[2:] if node.op == "Conv" else ()
        if any(isinstance(size, int) and size > 7 for size in kernel):
            yield f"{node.name}: this kernel is {kernel}, and 7 is the most"


def surgeon_relu6(model):
    graph = gs.import_onnx(model)
    for node in graph.nodes:
        for relu, limit in (node.inputs, node.inputs[::-1]) if node.op == "Min" and len(node.inputs) == 2 else ():
            is_six = isinstance(limit, gs.Constant) and limit.values.shape == () and limit.values == 6
            if is_six and relu.inputs and relu.inputs[0].op == "Relu":
                zero = gs.Constant(f"{node.outputs[0].name}_zero", np.zeros((), limit.dtype))
                node.op, node.inputs = "Clip", [relu.inputs[0].inputs[0], zero, limit]
    return gs.export_onnx(graph.cleanup().toposort())


def surgeon_reciprocal(model):
    graph = gs.import_onnx(model)
    for node in graph.nodes:
        c = node.inputs[1] if node.op == "Div" else None
        if isinstance(c, gs.Constant) and c.dtype == np.float32 and c.values.all():
            node.op = "Mul"
            node.inputs[1] = gs.Constant(f"{node.outputs[0].name}_factor", np.asarray(1 / c.values))
    return gs.export_onnx(graph.cleanup())


def script_relu6(model):
    def before(op, x):
        return op.Min(op.Relu(x), 6.0)

    def after(op, x):
        return op.Clip(x, *(op.Constant(value=ir.tensor(np.float32(limit))) for limit in (0, 6)))

    return rewriter.rewrite(model, pattern.RewriteRuleSet([pattern.RewriteRule(before, after)], commute=True))


def script_reciprocal(model):
    def before(op, x, c):
        return op.Div(x, c)

    def after(op, x, c):
        return op.Mul(x, op.Constant(value=ir.tensor(np.asarray(1 / c.const_value.numpy()))))

    def applies(context, x, c):
        return c.const_value is not None and c.dtype == ir.DataType.FLOAT and bool(c.const_value.numpy().all())

    return rewriter.rewrite(model, [pattern.RewriteRule(before, after, applies)])


def lengths(source):
    """Returns the lines of each function with its decorators, other than blank ones and its docstring."""
    lines, found = source.split("\n"), {}
    for function in (each for each in ast.parse(source).body if isinstance(each, ast.FunctionDef)):
        first = min(each.lineno for each in (function, *function.decorator_list))
        docstring = function.body[0] if ast.get_docstring(function) else None
        skipped = range(docstring.lineno, docstring.end_lineno + 1) if docstring else ()
        found[function.name] = sum(
            bool(lines[n - 1].strip()) for n in range(first, function.end_lineno + 1) if n not in skipped
        )
    return found


def main():
    def block():
        return onnx.parser.parse_model(re.search(r"(?s)# block.onnxtxt\n(.*?)```", PAGE)[1])

    assert len(list(surgeon_wide_kernel(block()))) == 1
    for rule, gone in (
        (surgeon_relu6, "Min"),
        (script_relu6, "Min"),
        (surgeon_reciprocal, "Div"),
        (script_reciprocal, "Div"),
    ):
        onnx.checker.check_model(result := rule(block()), full_check=True)
        assert gone not in [node.op_type for node in result.graph.node], rule
    counted = lengths(re.search(r"(?s)# acme.py\n(.*?)```", PAGE)[1]) | lengths(Path(__file__).read_text("utf-8"))
    for name in ("wide_kernel", "relu6", "reciprocal"):
        print(name, {tool: counted.get(f"{tool}_{name}") for tool in ("acme", "surgeon", "script")})


if __name__ == "__main__":
    main()
