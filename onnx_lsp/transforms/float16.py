"""Makes a model compute in float16 wherever that is safe. `halving/` chooses and writes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx_lsp import limits
from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, NodeHandle, Value
from onnx_lsp.model.selection import chosen_nodes, describe_node, selected_nodes
from onnx_lsp.spec import halves
from onnx_lsp.syntax.spelling import counted, first_few
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.halving.choosing import Choice, Chooser
from onnx_lsp.transforms.halving.floats import Floats
from onnx_lsp.transforms.halving.writing import Writer
from onnx_lsp.transforms.inline import inline_calls
from onnx_lsp.transforms.registry import Offer, transformation
from onnx_lsp.transforms.simplifying.certainty import require_opset, require_sound

_FIRST_OPSET = 6  # in which Cast takes a number
_HEADROOM = 4  # other inputs give larger values than the samples


@transformation("float16", "Compute in float16 where that is safe", promise="close")
def float16(edit: Editor, *, keep_float: Sequence[str] = ()) -> None:
    _require_convertible(edit.model)
    operators = {name for node in edit.model.nodes() for name in (node.operator, node.callee.name)} & set(keep_float)
    named = {(node.site.depth, node.syntax.outputs) for node in _named(edit.model, keep_float, operators)}

    def is_kept(node: NodeHandle) -> bool:
        return (node.site.depth, node.syntax.outputs) in named or bool(operators & {node.operator, node.callee.name})

    inlined = edit.trial()
    has_calls = inline_calls(inlined, but=is_kept)
    inlined.finish()
    kept = set(filter(is_kept, inlined.model.nodes())) if keep_float else set()
    if _convert(edit, inlined.model, None, kept) and has_calls:
        edit.notes.append("its functions are inlined, since each call may need other types; --readable folds them")


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) > 1 and found[0].root == model.main:
        yield Offer(f"Compute these {len(found[1]):,} nodes in float16", model.nodes_of(*found), is_incidental=True)


@transformation(
    "float16-nodes",
    "Compute only these nodes in float16",
    kind="refactor.rewrite.float16",
    offers=_offers,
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
        raise OnnxLspError(f"{describe_node(inner)} is in a function; put `--inline-functions` first")


def _convert(edit: Editor, model: Model, only: Collection[NodeHandle] | None, kept: set[NodeHandle]) -> bool:
    """Says if any node changed."""
    runner = edit.runner
    chooser = Chooser(Floats(model, can_store=edit.keep is not None), only)
    magnitudes = runner.magnitudes(model) if runner and chooser.candidates else None
    extreme, blamed = _extreme(model, magnitudes or {}), list[NodeHandle]()
    for round_ in range(1, limits.FLOAT16_ROUNDS + 1):
        # A Cast right after a suspect would round its result all the same.
        wide = [*extreme, *(value for node in blamed for value in node.outputs)]
        choice, trial = chooser.choose({*kept, *blamed}, wide), edit.trial(model)
        renamed = Writer(trial, chooser.floats, choice).write()
        trial.finish()
        names = runner.suspects(model, trial.model) if runner and magnitudes is not None and choice.nodes else []
        suspects = (model.value(model.top_level[0], renamed.get(name, name)).producer for name in names)
        more = [node for node in dict.fromkeys(suspects) if node and node not in blamed]
        if not more or round_ == limits.FLOAT16_ROUNDS:
            break
        blamed += more
    if choice.nodes:
        edit.adopt(trial)
    edit.notes += _notes(chooser, choice, extreme, blamed, has_run=magnitudes is not None)
    if only is None and any(node.site.parent and results for node, results in chooser.floats.results.items()):
        edit.notes.append("bodies stay float, since no run sees how they round; --float16-nodes converts them unproved")
    return bool(choice.nodes)


def _extreme(model: Model, magnitudes: Mapping[str, float]) -> list[Value]:
    names = (
        name for name, most in magnitudes.items() if most * _HEADROOM > halves.LARGEST or 0 < most < halves.SMALLEST
    )
    return [value for name in names if not (value := model.value(model.top_level[0], name)).is_constant]


def _notes(
    chooser: Chooser, choice: Choice, extreme: Sequence[Value], blamed: Sequence[NodeHandle], *, has_run: bool
) -> Iterator[str]:
    floats = chooser.floats
    computing = sum(bool(operands) and bool(floats.results[node]) for node, operands in floats.operands.items())
    halved = sum(bool(floats.results[node]) for node in choice.nodes)
    yield f"{halved:,} of {counted(computing, 'node')} with floats now compute in float16"
    if choice.fills:
        yield f"cut down to fit: {first_few([value.name for value in choice.fills])}"
    if wide := [each.name for each in extreme if each in floats.uses and choice.uses.isdisjoint(floats.uses[each])]:
        yield f"in float, since they are too large or too small for float16: {first_few(wide)}"
    if blamed:
        labels = [node.syntax.label or node.output.name for node in blamed]
        yield f"in float, since they add the most error: {first_few(labels)}"
    read = (value for value, uses in floats.uses.items() if value.initializer and not choice.uses.isdisjoint(uses))
    left = [value for value in read if value not in choice.values]
    if any(not value.is_constant for value in left):
        yield "weights that are listed as inputs keep their type, and get a Cast"
    if not floats.can_store and any(v.is_constant and v in floats.stored and floats.stored[v].external for v in left):
        yield "weights in a data file stay float, and get a Cast; `onnx-lsp edit --float16` converts them"
    if choice.nodes and not has_run:
        yield "nothing was run, so a computed value may still overflow"
    elif any(node.site.parent for node in choice.nodes):
        yield "the nodes in bodies are unverified: the CPU computes them in float, which hides their errors"
