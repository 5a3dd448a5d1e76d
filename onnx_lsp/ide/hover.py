"""Hover."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from lsprotocol import types as lsp

from onnx_lsp.graph.shapes.conditions import essential
from onnx_lsp.graph.shapes.declared import DimNames, fact_of_type
from onnx_lsp.ide import callees, glossary
from onnx_lsp.ide.callees import Signature, signature_of
from onnx_lsp.ide.calls import scopes_per_call
from onnx_lsp.ide.hover_nodes import describe_node
from onnx_lsp.ide.hover_values import describe_value
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.targets import VALUE_KINDS, Target, target_at
from onnx_lsp.ide.tensor_summary import describe_values, size_text
from onnx_lsp.ide.view import View
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.project.settings import KEYS
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.spelling import counted, shortened
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES, quote, spell

_SHOWN = 8


def hover(view: View, position: lsp.Position) -> lsp.Hover | None:
    target = target_at(view.snapshot, view.offset(position))
    if target is None or target.kind not in _DESCRIBERS:
        return None
    markup = Markup.of(view.client, "text_document.hover.content_format")
    content = markup.content(_DESCRIBERS[target.kind](view, target, markup))
    if not content.value:
        return None
    # To count the columns of megabytes of values would take longer than the rest.
    return lsp.Hover(content, view.range(target.span) if target.span.end - target.span.start < 1 << 16 else None)


def _signature(view: View, target: Target) -> Signature | None:
    return signature_of(view.snapshot, target.site, target.callee) if target.callee else None


def _callee(view: View, target: Target, markup: Markup) -> Iterator[str]:
    if signature := _signature(view, target):
        yield markup.block(str(signature))
        yield from describe_node(view, target.site, target.item, markup)
        yield _version(target, signature)
        yield from _this_node(view, target, markup)
        yield from callees.documentation(signature, markup)
    else:
        yield from describe_node(view, target.site, target.item, markup)


def _version(target: Target, signature: Signature) -> str:
    if (schema := signature.schema) is None:
        return ""
    imported = (schemas.opsets_of(target.site.root.graph.header) or {}).get(schema.domain)
    text = f"Removed in opset {schema.since}" if schema.deprecated else f"As defined since opset {schema.since}"
    text += f"; this imports opset {imported}" if imported is not None else ""
    return text + (". Only onnxruntime has this operator." if schema.runtime_only else ".")


def _this_node(view: View, target: Target, markup: Markup) -> Iterator[str]:
    if (scope := view.snapshot.inference.scope_of(target.site)) is None:
        return
    outcome = scope.outcomes[target.item]
    if any(fact and fact.kind for fact in (*outcome.inputs, *outcome.outputs)):
        operands, results = (", ".join(str(f or "_") for f in facts) for facts in (outcome.inputs, outcome.outputs))
        yield f"Here: {markup.code(shortened(f'({operands}) => {results}', 400))}"
    conditions = dict.fromkeys(str(condition) for condition in outcome.conditions if condition.is_nameable)
    yield markup.listing("Runs only if", map(markup.code, islice(conditions, _SHOWN)))


def _attribute(view: View, target: Target, markup: Markup) -> Iterator[str]:
    signature = _signature(view, target)
    if signature is None or (known := signature.attributes.get(target.name)) is None:
        return
    heading = spell(known.name) + (f": {known.kind}" if known.kind else "")
    number = target.attribute.values[0] if target.attribute and target.attribute.values else None
    if signature.takes_element_type(target.name) and isinstance(number, int) and number in ELEMENT_NAMES:
        heading += f" = {number}  # {ELEMENT_NAMES[number]}"
    yield markup.block(heading)
    yield callees.describe_attribute(signature, known, markup)


def _function_attribute(view: View, target: Target, markup: Markup) -> Iterator[str]:
    function = target.site.root.graph
    if known := callees.function_signature(function).attributes.get(target.name):
        yield markup.block(callees.attribute_text(known))
        yield f"Attribute of {markup.code(str(function.callee))}"
        passed: dict[str, int] = {}
        for offset, scope in scopes_per_call(view.snapshot, target.site.root):
            given = (scope.basis.arguments or {}).get(target.name)
            value = given and (given.values if given.is_list else given.values[0])
            passed.setdefault(markup.code(shortened(callees.value_text(value), 60)) if given else "omitted", offset)
        calls = (f"{text} in the call on line {view.position(offset).line + 1}" for text, offset in passed.items())
        yield markup.listing("Per call", islice(calls, _SHOWN))


def _graph(view: View, target: Target, markup: Markup) -> Iterator[str]:
    site, graph = target.site, target.site.graph
    if site.is_function:
        signature = callees.function_signature(graph)
        yield markup.block(str(signature))
        yield from callees.documentation(signature, markup)
    elif scope := view.snapshot.inference.scope_of(site):
        inputs = [f"{scope.fact(given.name)} {spell(given.name)}" for given in graph.inputs.items[: 2 * _SHOWN]]
        results = zip(scope.results[: 2 * _SHOWN], graph.outputs, strict=False)
        outputs = [f"{fact} {spell(result.name)}" for fact, result in results]
        inputs += ["…"] if len(graph.inputs) > len(inputs) else []
        outputs += ["…"] if len(graph.outputs) > len(outputs) else []
        yield markup.block(f"{spell(graph.name)} ({', '.join(inputs)})\n  => ({', '.join(outputs)})")
        yield markup.text(graph.header.text("doc_string")) if graph.header else ""
    yield counted(len(graph.nodes), "node")
    yield _conditions(view, target, markup, None)


def _dimension(view: View, target: Target, markup: Markup) -> Iterator[str]:
    root, name = target.site.root, target.name
    bound = None if root.is_function else view.snapshot.settings.dims.get(name)
    yield markup.block(spell(name) + (f" = {bound}" if bound is not None else ""))
    axes = [
        f"axis {(given.type.dims or ()).index(name)} of {markup.code(spell(given.name))}"
        for given in root.graph.inputs
        if given.type and name in (given.type.dims or ())
    ]
    more = f", and {len(axes) - _SHOWN:,} more" if len(axes) > _SHOWN else ""
    yield f"Dimension: {', '.join(axes[:_SHOWN])}{more}" if axes else "A dimension that no input has as an axis"
    yield "Bound by the setting " + markup.code("dims") if bound is not None else ""
    yield _conditions(view, target._replace(site=root), markup, name)


def _conditions(view: View, target: Target, markup: Markup, dimension: str | None) -> str:
    scope, first = view.snapshot.inference.scope_of(target.site), dict[str, int]()
    for condition, index in ((c, scope.conditions[c]) for c in essential(scope.conditions)) if scope else ():
        if condition.is_nameable and (dimension is None or any(s.name == dimension for s in condition.symbols)):
            first.setdefault(str(condition), index)
    items = [
        f"{markup.code(text)}, for {markup.code(str(target.site.graph.nodes[index].operation.callee))} "
        f"on line {view.position(target.site.node_start(index)).line + 1}"
        for text, index in islice(first.items(), _SHOWN)
    ]
    return markup.listing(
        "Runs only if", [*items, *([f"and {len(first) - _SHOWN:,} more"] if len(first) > _SHOWN else [])]
    )


def _tensor(view: View, target: Target, markup: Markup) -> Iterator[str]:
    assert target.tensor
    fact = fact_of_type(target.tensor.type, DimNames())
    yield from (markup.block(str(fact)), size_text(fact, markup))
    yield from describe_values(target.tensor, view.snapshot.inference.environment.weights, markup)


def _type(_: View, target: Target, markup: Markup) -> Iterator[str]:
    if target.attribute is None:
        yield from (markup.block(target.name), glossary.describe_type(target.name))


def _header_key(_: View, target: Target, markup: Markup) -> Iterator[str]:
    yield from (markup.block(target.name), glossary.HEADER_KEYS[target.name])


def _import(view: View, target: Target, markup: Markup) -> Iterator[str]:
    domain = "" if target.name == "ai.onnx" else target.name
    yield markup.block(f"{quote(target.name)} : {target.position}")
    if newest := schemas.newest_opset(domain):
        count = sum(
            bool((schema := schemas.find(domain, name, target.position)) and not schema.deprecated)
            for name in schemas.operator_names(domain)
        )
        yield f"{counted(count, 'operator')}. The newest opset of this domain is {newest}."
    if functions := sum(callee.domain == domain for callee in view.snapshot.inference.functions.by_callee):
        yield f"The domain of {counted(functions, 'function')}."


def _setting(_: View, target: Target, markup: Markup) -> Iterator[str]:
    if target.name in KEYS:
        yield from (markup.code(target.name), KEYS[target.name].metadata["description"])


def _rule(_: View, target: Target, markup: Markup) -> Iterator[str]:
    if rule := all_rules().get(target.name):
        yield from (f"{markup.code(rule.code)} ({rule.severity})", rule.summary, rule.explanation)


_DESCRIBERS: dict[str, Callable[[View, Target, Markup], Iterator[str]]] = {
    **dict.fromkeys(VALUE_KINDS, describe_value),
    "callee": _callee,
    "graph": _graph,
    "attribute": _attribute,
    "attribute-value": _attribute,
    "parameter": _function_attribute,
    "reference": _function_attribute,
    "type": _type,
    "dimension": _dimension,
    "tensor": _tensor,
    "header-key": _header_key,
    "import": _import,
    "setting": _setting,
    "rule": _rule,
}
