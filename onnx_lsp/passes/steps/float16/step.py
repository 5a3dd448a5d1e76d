"""Makes a model compute in float16 wherever that is safe. The other files here choose, and convert."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor, Ranges
from onnx_lsp.graph.live.branches import branch_of
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import chosen_nodes, describe_node, selected_nodes
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.float16.choosing import Choice, Chooser
from onnx_lsp.passes.steps.float16.converting import convert
from onnx_lsp.passes.steps.float16.floats import Floats
from onnx_lsp.passes.steps.float16.retreat import Attempt, Retreat
from onnx_lsp.passes.steps.inline import inline_calls
from onnx_lsp.passes.steps.registry import Offer, step
from onnx_lsp.passes.steps.requirements import require_opset, require_sound
from onnx_lsp.passes.steps.weight_inputs import freeze_exported_weights
from onnx_lsp.text.spec import halves
from onnx_lsp.text.spec.weights import External
from onnx_lsp.text.syntax.spelling import counted, first_few
from onnx_lsp.text.syntax.text import Span

_FIRST_OPSET = 6  # in which Cast takes a number
_HEADROOM = 4  # other inputs give larger values than the samples


@step("float16", "Compute in float16 where that is safe", promise="close")
def float16(edit: Editor, *, keep_float: Sequence[str] = ()) -> None:
    _require_convertible(edit.model)
    is_kept, inlined = kept_in_float(edit.model, keep_float), edit.trial()
    freeze_exported_weights(inlined)
    has_calls = inline_calls(inlined, but=is_kept)
    inlined.finish()
    kept = set(filter(is_kept, inlined.model.nodes())) if keep_float else set()
    if _convert(edit, inlined.model, None, kept):
        edit.notes += inlined.notes
        if has_calls:
            edit.notes.append("its functions are inlined, since each call may need other types; --readable folds them")


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) > 1 and found[0].root == model.main:
        yield Offer(f"Compute these {len(found[1]):,} nodes in float16", model.nodes_of(*found), is_incidental=True)


@step(
    "float16-nodes",
    "Compute only these nodes in float16",
    kind="refactor.rewrite.float16",
    offers=_offers,
    on_a_block="Compute {} in float16",
    promise="close",
)
def float16_nodes(edit: Editor, nodes: list[NodeHandle]) -> None:
    _require_convertible(edit.model)
    _require_outside_functions(nodes)
    if not _convert(edit, edit.model, set(nodes), set()):
        edit.notes.append("each of these is a call, gains nothing in float16, or is not safe in it")


def _require_convertible(model: Model) -> None:
    require_sound(model)
    require_opset(model.top_level[0], _FIRST_OPSET)


def kept_in_float(model: Model, names: Sequence[str]) -> Callable[[NodeHandle], bool]:
    """Returns the test for the nodes that `--keep-float` names, which also holds in later versions of the model."""
    operators = {name for node in model.nodes() for name in (node.operator, node.callee.name)} & set(names)
    named = {(node.site.depth, node.syntax.outputs) for node in _named(model, names, operators)}
    return lambda node: (
        (node.site.depth, node.syntax.outputs) in named or bool(operators & {node.operator, node.callee.name})
    )


def _named(model: Model, names: Sequence[str], operators: Collection[str]) -> list[NodeHandle]:
    nodes = []
    for name in names:
        try:
            nodes += chosen_nodes(model, [name])
        except OnnxLspError:
            if name not in operators:
                raise
    _require_outside_functions(nodes)
    return nodes


def _require_outside_functions(nodes: Sequence[NodeHandle]) -> None:
    if inner := next((node for node in nodes if node.site.root.is_function), None):
        raise OnnxLspError(f"{describe_node(inner)} is in a function; put `--inline-functions` first").at(
            inner.syntax.outputs
        )


def _convert(edit: Editor, model: Model, only: Collection[NodeHandle] | None, kept: set[NodeHandle]) -> bool:
    """Says whether anything changed. Each round starts from the float model, and leaves more of it in float."""
    runner, retreat, ranges = edit.runner, Retreat(), dict[External, tuple[float, float]]()
    for round_ in range(1, limits.FLOAT16_ROUNDS + 1):
        trial = edit.trial(model)
        floats = Floats(trial.main, ranges, can_store=edit.keep is not None)
        chooser = Chooser(floats, None if only is None else set(map(trial.node, only)))
        if round_ == 1:
            seen = runner.ranges(model) if runner and (chooser.candidates or floats.stored) else None
        extreme, in_float = _extreme(floats, seen or {}), set(map(trial.node, retreat.in_float))
        # A Cast right after a suspect would round its result all the same.
        wide = [*extreme, *(value for node in in_float for value in node.results)]
        idle = list(never_run(floats.graph, seen)) if only is None and seen is not None else []
        wide += (value for node in idle for value in node.reads)
        choice = chooser.choose({*idle, *map(trial.node, (*kept, *retreat.kept))}, in_float, wide)
        notes = list(_notes(chooser, choice, extreme, retreat, has_run=seen is not None))
        notes += ["a branch that no sample takes stays as it is"] if any(map(floats.results.get, idle)) else []
        attempt = Attempt(floats, choice)
        attempt.add_names(convert(floats, choice, edit.keep))
        trial.finish()
        is_changed = bool(choice.nodes or choice.packed)
        suspects = runner.suspects(model, trial.model) if runner and seen is not None and is_changed else None
        if suspects is None or not retreat.follow(attempt, suspects):
            break
    if is_changed:
        edit.adopt(trial)
        unname_shared_placeholders(edit, model)
    edit.notes += notes
    return is_changed


def never_run(main: Graph, ranges: Ranges) -> Iterator[Node]:
    """Yields the nodes of the branches that no sample took, since nothing shows what rounding would do to them."""
    seen = {start for (start, _), found in ranges.items() if found.element == "float"}
    for graph in main.graphs():
        if graph.holder and graph.holder.operator == "If" and graph.site.origin not in seen and _can_run(graph):
            yield from graph


def _can_run(graph: Graph) -> bool:
    """Says whether any input could lead into a graph. What is done to one that cannot run needs no evidence."""
    if (holder := graph.holder) is None:
        return True
    condition = holder.input.fact.contents if holder.operator == "If" else None
    is_ruled_out = condition in ((0,), (1,)) and graph is not branch_of(holder, condition=condition == (1,))
    return not is_ruled_out and _can_run(holder.graph)


def _extreme(floats: Floats, ranges: Ranges) -> list[Value]:
    def is_extreme(value: Value) -> bool:
        found = ranges.get((value.graph.site.origin, value.name))
        most = max(-found.low, found.high) if found and found.element == "float" else 0.0
        return most * _HEADROOM > halves.LARGEST or 0 < most < halves.SMALLEST

    values = (*floats.graph.inputs, *(value for results in floats.results.values() for value in results))
    return [value for value in values if is_extreme(value) and not value.is_constant]


def _notes(
    chooser: Chooser, choice: Choice, extreme: Sequence[Value], retreat: Retreat, *, has_run: bool
) -> Iterator[str]:
    floats = chooser.floats
    computing = sum(bool(operands) and bool(floats.results[node]) for node, operands in floats.operands.items())
    halved = sum(bool(floats.results[node]) for node in choice.nodes)
    yield f"{halved:,} of {counted(computing, 'node')} with floats now compute in float16"
    if choice.fills:
        yield f"cut down to fit: {first_few([value.name for value in choice.fills])}"
    if wide := [each.name for each in extreme if each in floats.read and choice.uses.isdisjoint(each.uses)]:
        yield f"in float, since they are too large or too small for float16: {first_few(wide)}"
    if retreat.blamed:
        labels = [node.syntax.label or next(filter(None, node.syntax.outputs)) for node in retreat.blamed]
        yield f"in float, since they add the most error: {first_few(labels)}"
    if choice.packed:
        yield f"stored in float16, behind a Cast for nodes in float: {counted(len(choice.packed), 'weight')}"
    read = (value for value in floats.read if value.literal and not choice.uses.isdisjoint(value.uses))
    left = [value for value in read if value not in choice.values]
    if any(not value.is_constant for value in left):
        yield "weights that are listed as inputs keep their type, and get a Cast"
    if not floats.can_store and any(v.is_constant and v in floats.stored and floats.stored[v].external for v in left):
        yield "weights in a data file stay float, and get a Cast"
    if choice.nodes and not has_run:
        yield "nothing was run, so a computed value may still overflow"
