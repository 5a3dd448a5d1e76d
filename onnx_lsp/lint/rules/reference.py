"""Differences from the reference model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, OtherFile, Related
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import NotExportedError, is_module
from onnx_lsp.lint.project.settings import Settings
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.passes.comparison.options import Options, Side

if TYPE_CHECKING:
    from onnx_lsp.passes.comparison.comparing import Alignment
    from onnx_lsp.passes.comparison.differences import Difference
    from onnx_lsp.passes.steps.flattened import Flattened

_DIRECTIVE = '# onnx-lsp: reference = "reference.onnxtxt"\n'
rule(
    "reference-mismatch",
    "error",
    """
    The model differs from its reference here.

    Names, the order of nodes and other matters of spelling do not count. One edit is one finding, which links to the
    reference's line; its quick fix takes the reference's version. In the example, `reference.onnxtxt` holds the second
    text. With `compare = "numbers"` the structure is free to differ, and this is not reported.
    """,
    bad=_DIRECTIVE + "g (float[2] x) => (float[2] y) { y = Tanh (x) }",
    good=_DIRECTIVE + "g (float[2] x) => (float[2] y) { y = Relu (x) }",
)

rule(
    "bad-reference",
    "error",
    """
    The reference is missing, or holds no model that can be read.

    A relative path starts at the file that names it.
    """,
    bad='# onnx-lsp: reference = "nowhere.onnx"\ng (float[2] x) => (float[2] y) { y = Relu (x) }',
    good=_DIRECTIVE + "g (float[2] x) => (float[2] y) { y = Relu (x) }",
)

rule(
    "not-compared",
    "warning",
    """
    A part of the model could not be compared with the reference.

    Weights that are missing on either side are left out, and all else is still compared. If that differs anyway, this
    is only information. It is also reported if the graphs are so symmetric that the search ran out of its budget.
    """,
    bad=_DIRECTIVE + 'g (float[2] x) => (float[2] y) <float[2] w = ["location": "w.bin"]> { y = Add (x, w) }',
    good=_DIRECTIVE + "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add (x, w) }",
)

NO_REFERENCE = "no reference is set; choose one with ONNX: Choose Reference or :OnnxCompare FILE, or set `reference`"
_MOST_FIXES = 100
_LARGEST_FIX = 500  # vertices


class Compared(NamedTuple):
    reference: OtherModel
    outcome: Alignment
    ours: Flattened
    theirs: Flattened
    differs_only_in_functions: bool

    @property
    def differences(self) -> list[Difference]:
        """Without those that a syntax error causes, which has a finding of its own."""
        ours = self.outcome.pairing.ours
        if not ours.model.tree.has_errors:
            return self.outcome.differences
        if any(graph.broken for graph in ours.model.tree.graphs):
            return []

        def is_unread(vertex: int) -> bool:
            is_undefined = any(ours.kind(source) == "free" for source in ours.operands(vertex))
            return ours.forms[vertex].broken or is_undefined

        return [d for d in self.outcome.differences if not any(map(is_unread, (*d.changed, *d.rewired, *d.inserted)))]


def options_of(settings: Settings) -> Options:
    return Options(
        settings.strict_names,
        settings.ignore_weights,
        settings.rtol or 0.0,
        settings.atol or 0.0,
        settings.inline_functions,
    )


def side_of(inference: Inference) -> Side:
    return Side(inference.tree, inference.environment.weights)


def reference_of(context: Context) -> OtherModel:
    if (path := context.settings.reference) is None:
        raise OnnxLspError(NO_REFERENCE)
    return context.host.model(path, context.tree.main)


def compared(context: Context) -> Compared:
    """The document against its reference, computed once for each version of the two. Raises OnnxLspError."""
    from onnx_lsp.passes.steps.flattened import compare_flattened

    reference, settings = reference_of(context), context.settings
    inputs = (side_of(context.inference), side_of(reference.inference), options_of(settings))
    before = context.memory.comparison or context.earlier.comparison
    if before is None or before[0] != inputs:
        models, earlier = (context.model, Model.of(reference.source, reference.inference)), before and before[1][0]
        before = inputs, compare_flattened(*models, inputs[2], context.checkpoint, earlier)
    context.memory.comparison = before
    return Compared(reference, *before[1])


@slow_check(lambda context: context.settings.reference is not None)
def differences_from_the_reference(context: Context) -> Iterator[Finding]:
    from onnx_lsp.passes.comparison.wording import ONLY_FUNCTIONS, UNDECIDED

    directive = context.setting_span("reference")
    try:
        if context.settings.compare == "numbers":
            if is_module(path := context.settings.reference) and context.tree.main:
                context.host.module_misfits(path, context.tree.main)  # its numbers need no export
            else:
                reference_of(context)
            return
        result = compared(context)
    except NotExportedError:
        return  # it has a rule of its own
    except OnnxLspError as error:
        yield Finding("bad-reference", directive, f"cannot compare with the reference: {error}")
        return
    if result.outcome.is_paired is None:
        yield Finding("not-compared", directive, UNDECIDED)
    for reason in result.outcome.not_compared:
        yield Finding("not-compared", directive, reason, severity="info" if result.outcome.differences else None)
    if result.differs_only_in_functions:
        fix = Fix("Set `inline-functions = true`", lambda edit: edit.set_setting("inline-functions", True))
        message = f"{ONLY_FUNCTIONS}; set `inline-functions = true` if that is no difference"
        yield Finding("reference-mismatch", directive, message, fixes=(fix,))
        return
    for count, difference in enumerate(result.differences[: limits.FINDINGS + 1]):
        context.checkpoint()
        yield _finding(result, difference, with_fix=count < _MOST_FIXES and len(difference) <= _LARGEST_FIX)


def _finding(result: Compared, difference: Difference, *, with_fix: bool) -> Finding:
    from onnx_lsp.passes.comparison.adoption import adopt
    from onnx_lsp.passes.comparison.plan import Plan
    from onnx_lsp.passes.comparison.wording import account_of

    reference, outcome, ours, theirs, _ = result
    account, file = account_of(outcome, difference), OtherFile(reference.path, reference.source)
    related = (
        Related(theirs.origin(account.reference_span), account.reference_note, file),
        *(Related(ours.origin(span), "this belongs to the same difference") for span in account.other_spans),
    )
    plan = Plan(outcome, [difference]) if with_fix and ours.model is ours.original else None
    fixes = (Fix("Take the reference's version", partial(adopt, plan)),) if plan and plan.is_faithful() else ()
    return Finding("reference-mismatch", ours.origin(account.span), account.message, related, fixes, account.kind)
