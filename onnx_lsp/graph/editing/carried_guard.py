"""Refuses a change that takes away what a model's annotations or training information need. No run would notice."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.dependencies import domains_of
from onnx_lsp.graph.model.handles import Model, opsets_at
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tree import Callee

_WAY_OUT = "to do without it, delete it from the `carry` comment in the model's text"


def require_carried_uses(before: Model, after: Model) -> None:
    """Raises OnnxLspError if `after` lacks a value or an operator that `before` had for them."""
    if after.tree.has_errors or before.tree.has_errors:
        return
    uses = after.carried_uses
    if uses.undefined and (lost := uses.undefined - before.carried_uses.undefined):
        user = "a list of graphs or a sharding" if min(lost) in uses.taken_names else "a quantization annotation"
        user = "the training information" if min(lost) in uses.in_training else user
        raise OnnxLspError(f"the change would lose `{min(lost)}`, which {user} names; {_WAY_OUT}")
    for callee in sorted(uses.training_callees):
        if (meaning := _meaning_of(callee, before)) and meaning != _meaning_of(callee, after):
            cause = f"the training information uses `{callee}`, which the change would remove or give another version"
            raise OnnxLspError(f"{cause}; {_WAY_OUT}")


def _meaning_of(callee: Callee, model: Model) -> object:
    """Gives what a node of that operator would run. It is None if its domain is not imported."""
    (domain,) = domains_of([callee])
    if (version := opsets_at(model.top_level[0]).get(domain)) is None:
        return None
    return "function" if callee in model.functions else schemas.find(domain, callee.name, version) or version
