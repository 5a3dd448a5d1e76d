"""Removes what a target's data has against a model, one kind of obstacle after the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.dependencies import domains_of
from onnx_lsp.graph.model.handles import Model, ir_version, opsets_at
from onnx_lsp.graph.model.ir_versions import least_ir_version
from onnx_lsp.graph.shapes.problems import fill_names
from onnx_lsp.passes.steps.expand.search import Speller, Way, can_be_approximated, spellings_for, tidy
from onnx_lsp.passes.steps.expand.step import room_of, spell_out
from onnx_lsp.passes.steps.operator_versions.fitting import misfit_at
from onnx_lsp.passes.steps.registry import step_named
from onnx_lsp.passes.steps.simplify.step import apply_rules
from onnx_lsp.passes.steps.target.constants import fold
from onnx_lsp.passes.steps.target.control_flow import flatten
from onnx_lsp.passes.steps.target.fewer_axes import ways_to_fewer_axes
from onnx_lsp.passes.steps.target.other_types import Retyper
from onnx_lsp.passes.steps.weight_inputs import freeze_exported_weights
from onnx_lsp.targets.catalog import Target, is_in_some_opset
from onnx_lsp.targets.checking import judge, objections
from onnx_lsp.targets.kinds import Kind, Need, Origin
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import REFUSALS, TargetProblem
from onnx_lsp.targets.sorting import Place, Sorted
from onnx_lsp.text.spec import schemas

_ROUNDS = 40  # each takes one kind of obstacle away, and loops within loops take a round each
_FLATTENED = ("If", "Loop", "Scan")


class Mender:
    def __init__(self, edit: Editor, target: Target) -> None:
        self._edit, self._target = edit, target
        self._retyper = Retyper(target, approximates=edit.may_approximate)
        self.obstacles: list[PlacedProblem] = []
        self.reasons: dict[str, str] = {}  # why no rewrite helped, by the obstacle's subject; each goes on from "since"
        self.rewritten: dict[str, None] = {}  # the subjects of the obstacles that there were
        self.approximated: set[str] = set()

    def run(self, only: Set[str] | None = None) -> None:
        """Goes on until there is no obstacle, or nothing helps against those that are left.

        With `only`, the obstacles are just the nodes that give these values.
        """
        stages = (
            *(self._take_steps, self._fold, self._flatten, self._part, self._spell_out),
            *(self._change_versions, self._simplify, self._flatten_what_hides_sizes),
        )
        for round_ in range(_ROUNDS + 1):
            self.obstacles = self.obstacles_of(self._edit.model)
            if only is not None:
                self.obstacles = [part for each in self.obstacles if (part := _part_of(each, only)).nodes]
            self.rewritten |= dict.fromkeys(each.subject for each in self.obstacles if not round_)
            if not self.obstacles or round_ == _ROUNDS or not any(map(self._changes_the_model, stages)):
                return

    def _changes_the_model(self, stage: Callable[[], None]) -> bool:
        before = self._edit.model
        stage()
        return self._edit.commit().source.text != before.source.text

    def obstacles_of(self, model: Model) -> list[PlacedProblem]:
        """Returns the target's refusals, and the nodes that keep the model from an opset that it loads."""
        nodes, own, wanted = Sorted(model), opsets_at(model.top_level[0])[""], self._opset_for(model)
        found = [each for each in judge(model, nodes, self._target) if each.problem.code in REFUSALS]
        known, misfits = (
            {place for each in found for place in each.nodes},
            defaultdict[tuple[str, str], list[Place]](list),
        )
        edit = self._edit.trial(model)
        for kind, places in nodes.kinds.items() if wanted != own else ():
            if places[0] not in known and kind.schema is not schemas.find(*kind.callee[:2], wanted):
                (handle,) = model.nodes_of(places[0].site, [places[0].at])
                if cause := misfit_at(edit.node(handle), wanted):
                    misfits[kind.key, cause] += places
        for (operator, cause), places in misfits.items():
            message = f"needs opset {wanted}, which cannot hold this {operator}: {cause}"
            found.append(PlacedProblem(TargetProblem("unsupported-version", message), places))
        return found

    def _opset_for(self, model: Model) -> int:
        own = opsets_at(model.top_level[0])[""]
        return min(own, self._target.nearest_opset("", own)) if self._target.refuses_later_opsets else own

    def _nodes_of(self, obstacle: PlacedProblem) -> Iterator[Node]:
        return (self._edit.graph(site).as_read[at] for site, at in obstacle.nodes)

    def _refused(self) -> list[Node]:
        """Returns the refused nodes in the order of the text, so that each finds its operands rewritten."""
        nodes = {node for each in self.obstacles for node in self._nodes_of(each)}
        return sorted(nodes, key=lambda node: node.origin.span.start)

    def _take_steps(self) -> None:
        """Takes the steps that need no argument, such as the one that inlines functions."""
        names = (each.problem.step.name for each in self.obstacles if each.problem.step)
        for name in dict.fromkeys(name for name in names if name != "simplify" and step_named(name).takes is None):
            self._attempt(name, name)
        # What a function's nodes need hangs on its calls.
        if any(place.site.root.is_function for each in self.obstacles for place in each.nodes[:1]):
            self._attempt("inline-functions", "functions")

    def _attempt(self, name: str, subject: str, argument: int | None = None) -> bool:
        trial = self._edit.trial()
        try:
            step_named(name).run(trial, argument)
            trial.finish()
        except OnnxLspError as error:
            self.reasons[subject] = str(error)
            return False
        self._edit.adopt(trial)
        return True

    def _fold(self) -> None:
        blamed = defaultdict[Node, set[int]](set)
        for each in self.obstacles:
            for node in self._nodes_of(each):
                blamed[node].update([each.problem.blame] if isinstance(each.problem.blame, int) else [])
        if blamed:
            fold(self._edit.main, blamed, room_of(self._edit, np.inf))

    def _flatten(self, nodes: Iterable[Node] | None = None) -> None:
        made: list[Node] = []
        for node in self._refused() if nodes is None else nodes:
            if node.operator in _FLATTENED and _is_alive(node):
                try:
                    made += flatten(node)
                except OnnxLspError as error:
                    self.reasons[node.operator] = str(error)
        if made:
            tidy(self._edit.main, room_of(self._edit), made)

    def _flatten_what_hides_sizes(self) -> None:
        """After a Loop no size is certain, even if all are fixed, and some spellings need them."""
        pending = [node for node in self._refused() if "`--dim`" in self.reasons.get(node.operator, "")]
        seen, hiding = set(pending), []
        for node in pending:
            hiding += [node] if node.bodies else []
            unsure = (each for each in node.reads if not all(isinstance(n, int) for n in each.fact.shape or [None]))
            pending += (new := {each.producer for each in unsure if each.producer} - seen)
            seen |= new
        self._flatten(sorted(hiding, key=lambda node: node.origin.span.start))

    def _part(self) -> None:
        """An Identity keeps a runtime from fusing a node with those before it."""
        for node in (node for each in self.obstacles if each.problem.is_of_a_fusion for node in self._nodes_of(each)):
            parted = (Builder.before(node).Identity(e) if e.producer and not e.is_constant else e for e in node.inputs)
            node.set_inputs(list(parted))

    def speller(self, shunned: Sequence[Kind] = ()) -> Speller:
        """Returns a speller that allows what the target has, other than nodes of the `shunned` kinds."""
        opset = self._opset_for(self._edit.model)
        # The Reshapes around a node of lower rank fall away, or are refused afterwards.
        of_any_rank = replace(self._target, max_rank=None) if self._target.max_rank else self._target

        def objection(node: Node) -> str | None:
            kind, target = kind_of(node), of_any_rank if node.operator == "Reshape" else self._target
            if any((kind.operation, kind.operands) == (each.operation, each.operands) for each in shunned):
                return "the runtime fails on that"
            if problem := next((each for each in objections(kind, target) if each.code in REFUSALS), None):
                return f"{self._target} {fill_names(problem.message, [each.name for each in node.inputs])}"
            return misfit_at(node, opset)

        return Speller(objection, self._ways_for)

    def _ways_for(self, node: Node) -> Iterator[Way]:
        """Those that keep the operator come first, so that they win a tie and give the reason."""
        target = self._target
        if has_it := target.has_all_operators or is_in_some_opset(target.operators, node.operator):
            yield from self._retyper.ways_for(node) if target.types is not None or not target.path else ()
        if max(each.fact.rank or 0 for each in (*node.inputs, *node.outputs)) > (target.max_rank or 4):
            yield from ways_to_fewer_axes(node) if has_it else ()
        yield from spellings_for(node, approximates=self._edit.may_approximate)

    def _spell_out(self) -> None:
        speller = self.speller()
        for node in spell_out(self._edit, speller, [each for each in self._refused() if not each.bodies]):
            is_optional = can_be_approximated(node.operator) and not self._edit.may_approximate
            hint = "; a threshold such as --min-snr 60 allows an approximation" * is_optional
            self.reasons[node.operator] = speller.reasons[node] + hint
        self.approximated |= speller.approximated

    def _change_versions(self) -> None:
        model = self._edit.model
        main, wanted = model.top_level[0], self._opset_for(model)
        used = {"", *domains_of(node.callee for node in model.nodes())}
        for domain, opset in opsets_at(main).items():
            if domain not in used and self._target.nearest_opset(domain, opset) != opset:
                self._edit.set_import(main, domain, None)
        if self._edit.commit() is not model:
            return
        if wanted != opsets_at(main)[""]:
            if not any(each.problem.code == "unsupported-version" and each.nodes for each in self.obstacles):
                self._attempt("opset", f"opset {opsets_at(main)['']}", wanted)
            return
        if (newest := self._target.ir_version) and (own := ir_version(main) or 0) > newest:
            if (
                model.tree.functions
                and least_ir_version(model)[0] > newest
                and self._is_an_improvement(partial(_lowered_without_functions, newest))
            ):
                return
            self._attempt("ir-version", f"IR version {own}", newest)
            if self._edit.model is not model:
                return
        for each in self.obstacles:  # an opset at which the target has a kernel
            step = each.problem.step
            if (
                step
                and step.argument
                and self._is_an_improvement(partial(step_named(step.name).run, argument=step.argument))
            ):
                return

    def _simplify(self) -> None:
        """This changes more than is refused, so it comes last."""

        def simplify(edit: Editor) -> None:
            freeze_exported_weights(edit)
            apply_rules(edit, keeps_rounding=False)

        if any(each.nodes for each in self.obstacles):
            self._is_an_improvement(simplify)

    def _is_an_improvement(self, change: Callable[[Editor], None]) -> bool:
        """Makes a change only if that leaves fewer refusals."""
        trial = self._edit.trial()
        with suppress(OnnxLspError):
            change(trial)
            trial.finish()
            if _weight_of(self.obstacles_of(trial.model)) < _weight_of(self.obstacles_of(self._edit.model)):
                self._edit.adopt(trial)
                self._edit.notes += trial.notes
                return True
        return False


def _lowered_without_functions(version: int, edit: Editor) -> None:
    step_named("inline-functions").run(edit)
    edit.commit()
    step_named("ir-version").run(edit, version)


def _part_of(obstacle: PlacedProblem, results: Set[str]) -> PlacedProblem:
    return obstacle._replace(
        nodes=[n for n in obstacle.nodes if not results.isdisjoint(n.site.graph.nodes[n.at].outputs)]
    )


def _weight_of(obstacles: Sequence[PlacedProblem]) -> int:
    return sum(len(each.nodes) or 1 for each in obstacles)


def _is_alive(node: Node | None) -> bool:
    return node is None or (not node.is_removed and _is_alive(node.graph.holder))


def kind_of(node: Node) -> Kind:
    operands, results = (tuple(v.fact if v else None for v in each) for each in (node.inputs, node.outputs))
    origins = tuple(Origin.WRITTEN if not each or each.is_constant else Origin.COMPUTED for each in node.inputs)
    opset = node.graph.root.opsets.get(node.callee.domain, 0)
    return Kind(node.operation, opset, operands, results, origins, (), Need.NEEDED, is_call=False)
