"""A decompiler: repeated layers become one function, and values get short names. `decompiling/` does the work."""

from __future__ import annotations

from onnx_lsp.editing.editor import Editor
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.transforms.decompiling.grouping import find_functions
from onnx_lsp.transforms.decompiling.reading import Reader
from onnx_lsp.transforms.decompiling.writing import Writer
from onnx_lsp.transforms.registry import transformation
from onnx_lsp.transforms.simplify import EXACT_RULES, node_count, simplify_by


@transformation("readable", "Fold repeated layers into functions, and shorten the names")
def readable(edit: Editor) -> None:
    count, functions = node_count(edit.model), 0
    simplify_by(edit, EXACT_RULES)
    for depth in reversed(range(edit.model.top_level[0].graph.depth)):
        reader = Reader(edit.model)
        graphs = [reader.read(site) for site in edit.model.top_level[0].walk() if site.depth == depth]
        found = find_functions(graphs)
        writer = Writer(edit, graphs, found)
        for function in found:
            writer.write_function(function)
        for graph in graphs:
            writer.write_graph(graph, reader.wires[graph.site])
        edit.commit()
        functions += len(found)
    left = f"{node_count(edit.model):,} of {count:,} nodes are left to read, constants aside"
    edit.notes.append(f"with {counted(functions, 'new function')}, {left}; the nodes' labels and metadata are gone")
