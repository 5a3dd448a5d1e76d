"""Puts a function's nodes in place of its calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.editing.types import type_text
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.live.importing import arguments_of, take_in
from onnx_lsp.graph.model.dependencies import callees_of, domains_of, with_functions
from onnx_lsp.graph.model.handles import Model, NodeHandle, default_bodies, opsets_at
from onnx_lsp.graph.model.selection import describe_node, selected_nodes
from onnx_lsp.graph.text_edits.pieces import new_declaration
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.sites import Site, site_at
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    found, site = selected_nodes(model.tree, selection), site_at(model.tree, selection.start)
    here = model.nodes_of(*found) if found and len(found[1]) == 1 else []
    is_on_name = site and site.is_function and site.name_span.touches(selection.start)
    callee = here[0].callee if here else site.graph.callee if site and is_on_name else None
    if callee in model.functions and callee and (calls := list(model.nodes(callee))):
        if here and len(calls) > 1:
            yield Offer(f"Inline this call of `{callee}`", here)
        which = "the call" if len(calls) == 1 else f"all {len(calls):,} calls"
        yield Offer(f"Inline {which} of `{callee}`{' and remove the function' if model.main else ''}", calls)


def _calls(model: Model) -> Iterator[Choice]:
    return (Choice(node.output.name, node.operator) for node in model.nodes() if node.callee in model.functions)


@step("inline", "Inline these calls", kind="refactor.inline", offers=_offers, choices=_calls, moves_text=True)
def inline(edit: Editor, calls: list[NodeHandle]) -> None:
    """When a model's last call of a function goes, so does the function."""
    model, inliners, by_callee = edit.model, dict[Site, _Inliner](), defaultdict(list)
    for call in sorted(calls, key=lambda call: call.span):
        if call.callee not in model.functions:
            raise OnnxLspError(f"{describe_node(call)} is no call of a local function").at(call.syntax.outputs)
        by_callee[call.callee].append(call)
    if any(second.span.start < first.span.end for first, second in pairwise(sorted(calls, key=lambda c: c.span))):
        raise OnnxLspError("one call is inside another; inline them one at a time")
    for callee, group in by_callee.items():
        _require_sound(model.functions[callee], group)
        for call in group:
            inliners[call.site.root] = inliners.get(call.site.root) or _Inliner(edit, call.site.root)
            inliners[call.site.root].expand(call, model.functions[callee])
    copied = callees_of(node for callee in by_callee for node in model.functions[callee].graph.nodes)
    kept = {node.callee for node in set(model.nodes(*by_callee)).difference(calls)}
    _remove_functions(edit, by_callee.keys() - kept - copied if model.tree.kind == "model" else set(), copied)


def _offer_for_all(model: Model, _: Span) -> Iterator[Offer]:
    yield from [Offer("Inline all functions", is_incidental=True)] if model.main and model.functions else ()


@step("inline-functions", "Inline all functions", offers=_offer_for_all, moves_text=True)
def inline_functions(edit: Editor) -> None:
    """Functions that nothing calls go too."""
    inline_calls(edit)
    main = edit.model.top_level[0]
    _remove_functions(edit, {callee for callee, site in edit.model.functions.items() if site != main})


def inline_calls(edit: Editor, but: Callable[[NodeHandle], bool] = lambda _: False) -> bool:
    """Those of the main graph, at any depth. Says if there were any."""
    first = model = edit.model
    if unsafe := edit.model.inference.functions.expansion.unsafe:
        raise OnnxLspError(f"`{min(unsafe)}` cannot be inlined: it is recursive, or expands to too many nodes")
    while model.functions:
        calls = (call for call in model.nodes(*model.functions) if call.site.root == model.top_level[0])
        if not (outer := [c for c in calls if not but(c) and not (c.holder and _is_within_a_call(c.holder))]):
            break
        inline(edit, outer)
        model = edit.commit()
    return model is not first


def _is_within_a_call(node: NodeHandle) -> bool:
    return node.callee in node.model.functions or (node.holder is not None and _is_within_a_call(node.holder))


def _remove_functions(edit: Editor, callees: set[Callee], copied: Iterable[Callee] = ()) -> None:
    """Removes functions, with the imports that only they needed."""
    in_training = with_functions(edit.model.tree, set(edit.model.carried_uses.training_callees))[1]
    callees, copied = callees - in_training, {*copied, *in_training}
    gone = [edit.model.functions[callee] for callee in callees]
    left = [site for site in edit.model.top_level if site.graph.callee not in callees or not site.is_function]
    mentioned = set(copied).union(*((site.graph.callee, *site.graph.mentions) for site in left)) - callees
    for domain in domains_of(callees) - domains_of(each for each in mentioned if isinstance(each, Callee)):
        for site in left:
            edit.set_import(site, domain, None)
    for site in gone:
        edit.remove_function(site)


def _require_sound(function: Site, calls: Sequence[NodeHandle]) -> None:
    graph, callee = function.graph, function.graph.callee
    if callee in graph.mentions:
        raise OnnxLspError(f"`{callee}` calls itself")
    if graph.captures:
        raise OnnxLspError(f"`{callee}` does not define `{graph.captures[0]}`; fix the function first")
    names = Counter(parameter.name for parameter in (*graph.inputs, *graph.outputs))
    if twice := next((name for name, times in names.items() if times > 1), None):
        raise OnnxLspError(f"`{callee}` has `{twice}` twice among its inputs and outputs; fix the function first")
    if any(len(c.syntax.inputs) > len(graph.inputs) or len(c.syntax.outputs) > len(graph.outputs) for c in calls):
        raise OnnxLspError(f"a call has more operands or results than `{callee}` has; fix it first")
    given = (body for call in calls for body in call.syntax.operation.bodies.values())
    if read := next((name for body in (*default_bodies(function), *given) for name in body.captures), None):
        raise OnnxLspError(f"`{callee}` is given a graph that reads `{read}`, which would then mean another value")
    defaults = {attribute.name for attribute in graph.attributes if attribute.value_span.end}
    for call in calls:
        certain = {attribute.name for attribute in call.site.root.graph.attributes if attribute.value_span.end}
        for attribute in call.syntax.operation.attributes:
            if attribute.name in defaults and attribute.reference not in (None, *certain):
                raise OnnxLspError(
                    f"`{callee}` has a default for `{attribute.name}`, which would be lost where "
                    f"`@{attribute.reference}` is not given; give `{attribute.reference}` a default first"
                )


def imports_for(model: Model, function: Site, theirs: Mapping[str, int]) -> dict[str, int]:
    """What its nodes need. Refuses if one of them would mean something else where it is going."""
    ours, callees = opsets_at(function), callees_of(function.graph.nodes)
    for callee in sorted(callees - model.functions.keys()):
        (domain,) = domains_of([callee])
        before, after = ours.get(domain), theirs.get(domain)
        if before and after and len({schemas.find(domain, callee.name, at) or at for at in (before, after)}) > 1:
            raise OnnxLspError(f"`{callee}` at its own opset {before} is not the same as at opset {after} here")
    return {domain: version for domain, version in ours.items() if domain in domains_of(callees) - theirs.keys()}


class _Inliner:
    """Expands the calls in one top-level graph, which share its imports."""

    def __init__(self, edit: Editor, root: Site) -> None:
        self.edit, self.opsets = edit, dict(opsets_at(root))

    def expand(self, call: NodeHandle, function: Site) -> None:
        edit, graph = self.edit, function.graph
        for domain, version in imports_for(edit.model, function, self.opsets).items():
            edit.set_import(call.site, domain, version)
            self.opsets[domain] = version
        node, arguments = edit.node(call), arguments_of(call, function, edit.model.source.text)
        bound = {name: node.operand(position) for position, name in enumerate(graph.inputs.by_name)}
        builder, names = Builder.before(node), node.graph.root.names
        results = {inner: outer for inner, outer in zip(graph.outputs.by_name, node.outputs, strict=False) if outer}

        def name_for(value: Value) -> str:
            return value.name if value.name in results and not value.graph.holder else names.fresh(value.name)

        copy = take_in(builder, edit.model, function, bound, arguments, name_for)
        for name, outer in results.items():
            node.graph.hand_over(outer, copy.value(name))
        node.graph.remove(node, heir=next(iter(builder.made), None))
        # Types are those of this call, since the function's names for sizes mean nothing outside it.
        model = edit.model
        scopes = [each.scope_of(call.site) for each in (model.inference, model.cautious)] if graph.values else []
        called = [callee for scope in scopes if scope and (callee := scope.outcomes[call.at].callee)]
        for name, index in graph.values.by_name.items():
            if len(called) < 2 or name not in graph.producers or copy.value(name).producer is None:
                continue
            fact, cautious = (scope.fact(name) for scope in called)
            doubted = model.doubts.axes_of(fact, cautious)
            if type_ := type_text(fact.replace(shape=None)) if doubted is None else type_text(fact, doubted=doubted):
                piece = edit.text.for_a_copy().take(edit.declarations(function, "values"), index)
                edit.declare(
                    call.site, "values", piece._replace(code=new_declaration(type_, copy.value(name).name).code)
                )
