"""The few nodes whose normal form hangs on their operands' types.

A list that spells out a default, as `perm = [1, 0]` does, is that default only if it has the right length. And some
opsets changed an operator for certain operands only. This is the one place where a comparison needs inference, and it
asks only about nodes that the two models spell differently, or have at different opsets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes.inference import Environment, infer
from onnx_lsp.passes.comparison.flow import Flow
from onnx_lsp.passes.comparison.normal_forms import NormalForm
from onnx_lsp.passes.comparison.pairing import Pairing


def with_inferred_forms(pairing: Pairing) -> tuple[Flow, Flow] | None:
    """Returns both flows with what inference adds to their forms, or None if it adds nothing."""
    ours, theirs = pairing.ours, pairing.theirs
    pairs = [pair for pair in pairing if _is_in_doubt(ours.forms[pair[0]], theirs.forms[pair[1]])]
    flows = _inferred(ours, [vertex for vertex, _ in pairs]), _inferred(theirs, [partner for _, partner in pairs])
    return None if flows[0] is ours and flows[1] is theirs else flows


def _is_in_doubt(ours: NormalForm, theirs: NormalForm) -> bool:
    return ours.implied != theirs.implied or _is_before_its_change(ours) != _is_before_its_change(theirs)


def _is_before_its_change(form: NormalForm) -> bool:
    """Says whether its operator changed after its opset, in a way that only its operands' types can tell."""
    return any(
        each.needs_types and (form.opset or each.since) < each.since for each in traits.CHANGES.get(_name(form), ())
    )


def _name(form: NormalForm) -> str:
    return form.operator[1] if type(form.operator) is tuple and not form.operator[0] else ""


def _inferred(flow: Flow, vertices: Sequence[int]) -> Flow:
    vertices = [at for at in vertices if flow.forms[at].implied or _is_before_its_change(flow.forms[at])]
    if not vertices:
        return flow
    inference, forms = infer(flow.model.tree, Environment()), list(flow.forms)
    for vertex in vertices:
        if (scope := inference.scope_of(flow.sites[flow.scopes[vertex]])) is None:
            continue
        form, outcome = forms[vertex], scope.outcomes[flow.items[vertex]]
        blamed = {each for problem in outcome.problems if problem.is_error for each in problem.blame}
        if misfits := {name: value for name, value in form.implied.items() if name in blamed}:
            forms[vertex] = replace(form, attributes=form.attributes | misfits)
        if _is_before_its_change(form):
            usage = traits.Usage(form.attributes, form.results, outcome.inputs)
            edition = traits.edition_of(_name(form), form.opset, usage)
            forms[vertex] = form if edition == form.edition else replace(form, edition=edition)
    return flow if forms == flow.forms else replace(flow, forms=forms)
