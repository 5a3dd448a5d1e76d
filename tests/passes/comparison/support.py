import onnx_lsp


def model(nodes, inputs="float[2,3,4] x", outputs="float[] y", values="", opset=21, rest=""):
    """The nodes, split at `;`, stand on lines 3 and up."""
    lines = "".join(f"  {node.strip()}\n" for node in nodes.split(";"))
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return f"{header}\ng ({inputs}) => ({outputs}){f' <{values}>' * bool(values)} {{\n{lines}}}\n{rest}"


def function(name, nodes, attributes=""):
    return f'<domain: "local", opset_import: ["" : 21]>\n{name} {attributes} (p) => (r) {{ {nodes} }}\n'


def assert_same(first, second, **options):
    for result in (onnx_lsp.compare(first, second, **options), onnx_lsp.compare(second, first, **options)):
        assert result.isomorphic is True, result


def only_difference(first, second, **options):
    result = onnx_lsp.compare(first, second, **options)
    assert (result.isomorphic, len(result.differences)) == (False, 1), result
    assert len(onnx_lsp.compare(second, first, **options).differences) == 1
    return result.differences[0]
