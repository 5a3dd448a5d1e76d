"""A decompiler: repeated layers become one function, and values get short names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Value
from onnx_lsp.graph.live.importing import values_in_bodies
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.passes.steps.local_functions import LocalFunctions
from onnx_lsp.passes.steps.readable.grouping import find_functions
from onnx_lsp.passes.steps.readable.naming import Namer, function_name
from onnx_lsp.passes.steps.readable.roles import Function, Roles
from onnx_lsp.passes.steps.readable.words import is_chosen, is_made_up
from onnx_lsp.passes.steps.registry import step
from onnx_lsp.passes.steps.simplify.step import apply_rules, node_count
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.tree import Callee


@step("readable", "Make the model readable, with a function for repeated layers")
def readable(edit: Editor) -> None:
    count, functions = node_count(edit.model), 0
    apply_rules(edit, keeps_rounding=True)
    for depth in reversed(range(edit.model.top_level[0].graph.depth)):
        roles = Roles()
        graphs = [roles.read(edit.graph(site)) for site in edit.model.top_level[0].walk() if site.depth == depth]
        found = find_functions(roles, graphs, count - node_count(edit.model))
        _finish(edit, roles, graphs, found)
        edit.commit()
        functions += len(found)
    left = f"{node_count(edit.model):,} of {count:,} nodes are left to read, constants aside"
    edit.notes.append(f"with {counted(functions, 'new function')}, {left}; the nodes' labels and metadata are gone")


def _finish(edit: Editor, roles: Roles, graphs: Sequence[Function], functions: Sequence[Function]) -> None:
    """Gives everything its name, and writes the functions."""
    local, namer = LocalFunctions(edit), Namer(roles, [*reversed(functions), *graphs])
    callees = {function: local.new_callee(function_name(roles, function)) for function in functions}
    names = {each: namer.names(each, *_fixed_and_taken(each)) for each in (*functions, *graphs)}
    for function, callee in callees.items():
        for call in function.calls:
            call.callee = callee
    for each, chosen in names.items():
        _strip(roles, each)
        builder = Builder(each.graph, each.graph.end.next)
        literals = {value: Value(name, each.graph) for value, name in chosen.items() if value in roles.literals}
        for literal, value in literals.items():
            builder.node(Callee("", "Constant"), (), [value], {"value": Written(roles.literals[literal])})
        for node in each.graph if literals else ():
            node.replace_reads(literals)
        for value, name in chosen.items():
            value.name = value.name if value in literals else name
    for function, callee in callees.items():
        local.add(callee, function.graph, function.attributes)
    for graph in graphs:
        if any(node in roles.of and roles.of[node].function for node in graph.graph):
            local.allow_calls(graph.graph.site)


def _fixed_and_taken(function: Function) -> tuple[set[Value], list[str]]:
    """Returns the values that keep their names, and the other names that no value may get."""
    graph = function.graph
    taken = [value.name for node in graph if node.bodies for value in values_in_bodies(node)]
    if function.blocks:
        return set(), taken
    uses, read = graph.model.carried_uses, {value for node in graph for value in node.reads}
    fixed = {value for value in read if value.graph is not graph and value.role != "free"}
    fixed |= {value for value in graph.outputs if not (graph.holder and value.producer and value.graph is graph)}
    fixed.update(() if graph.holder else graph.inputs, map(graph.value, uses.names_in(graph.site)))
    unread = (value.name for value in graph.initializers if value not in read)
    return fixed, [*taken, *_names_around(graph.site), *unread, *uses.taken_names]


def _names_around(site: Site) -> Iterator[str]:
    if outer := site.parent:
        yield from (*outer.graph.producers, *outer.graph.inputs.by_name, *outer.graph.values.by_name)
        yield from _names_around(outer)


def _strip(roles: Roles, function: Function) -> None:
    """Takes away what an exporter attached: labels, metadata, and the types that inference gives anyway."""
    graph: Graph = function.graph
    for node in graph:
        node.label, node.keeps_metadata = None if is_made_up(node.label or "") else node.label, False
        for inner in (each for body in node.bodies for each in body.graphs()) if function.blocks else ():
            inner.hides_size_names = True
    for value in {value for _, _, value in graph.declared}:
        is_inferred = value.producer and not is_chosen(value.name) and traits.is_standard(value.producer.callee)
        value.is_declared = value.graph is not graph or not (is_inferred or value in roles.weights)
