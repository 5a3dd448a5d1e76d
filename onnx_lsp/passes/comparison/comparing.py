"""Compares two models: the entry to this package."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from onnx_lsp.graph.model.interface import InterfaceChange, interface_changes, pairs_of
from onnx_lsp.passes.comparison.alignment import align, namesakes
from onnx_lsp.passes.comparison.differences import Difference, differences_of
from onnx_lsp.passes.comparison.flattening import flatten, root_opsets
from onnx_lsp.passes.comparison.flow import ROOT, Flow, Reading
from onnx_lsp.passes.comparison.inferred_forms import with_inferred_forms
from onnx_lsp.passes.comparison.isomorphism import find_isomorphism
from onnx_lsp.passes.comparison.labels import Labels
from onnx_lsp.passes.comparison.options import Checkpoint, Options, OutOfStepsError, Side, carry_on
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.passes.comparison.signatures import Signatures
from onnx_lsp.passes.comparison.similarity import Features
from onnx_lsp.text.syntax.spelling import counted


@dataclass(frozen=True, eq=False)
class Alignment:
    is_paired: bool | None  # whether all fits that could be read. None if the search ran out of its budget
    pairing: Pairing
    signatures: Signatures
    differences: list[Difference]

    @property
    def isomorphic(self) -> bool | None:
        """None if that is not known; there are then no differences."""
        return None if self.is_paired and self.not_compared else self.is_paired

    @cached_property
    def values(self) -> dict[str, str]:
        """Each value of the main graph that has a counterpart, with that one's name. Also for graphs that differ."""
        ours, theirs = self.pairing.ours, self.pairing.theirs
        return {
            ours.names[vertex]: theirs.names[partner]
            for vertex, partner in self.pairing
            if ours.scopes[vertex] == ROOT == theirs.scopes[partner]
            and ours.kind(vertex) not in ("scope", "output")
            and ours.names[vertex]
            and theirs.names[partner]
        }

    @cached_property
    def interface(self) -> list[InterfaceChange]:
        """What a caller of the reference would notice."""
        ours, theirs = self.pairing.ours.model.tree.main, self.pairing.theirs.model.tree.main
        return (
            interface_changes(ours, theirs) if ours and theirs and not self.pairing.labels.options.by_position else []
        )

    @cached_property
    def not_compared(self) -> list[str]:
        """Why the values of some tensors were left out, a sentence for each reason."""
        labels = self.pairing.labels
        pairs = self.pairing if labels.unreadable and self.is_paired is not None else ()
        reasons = Counter(reason for vertex, partner in pairs for reason in labels.doubts(vertex, partner))
        return [
            f"the values of {counted(count, 'tensor')} were not compared: {reason}" for reason, count in reasons.items()
        ]


def compare_models(
    model: Side,
    reference: Side,
    options: Options | None = None,
    checkpoint: Checkpoint = carry_on,
    earlier: Alignment | None = None,
) -> Alignment:
    """Shape errors do not matter. `earlier` saves reading an unchanged reference again."""
    with_functions = not (_is_alone(model) or _is_alone(reference))
    options, graph, other = options or Options(), model.tree.main, reference.tree.main
    reading = Reading(root_opsets(reference), with_functions)
    if graph and other and not options.by_position:
        inputs, outputs = pairs_of(graph, other, "input"), pairs_of(graph, other, "output")
        reading = replace(reading, input_partners=inputs, output_partners=outputs)
    ours = flatten(model, reading, checkpoint)
    reading = Reading(root_opsets(model), with_functions)
    theirs = earlier.pairing.theirs if earlier else None
    if theirs is None or theirs.model != reference or theirs.reading != reading:
        theirs = flatten(reference, reading, checkpoint)
    outcome = _compare_flows(ours, theirs, options, checkpoint)
    if flows := with_inferred_forms(outcome.pairing):
        return _compare_flows(*flows, options, checkpoint)
    return outcome


def _is_alone(model: Side) -> bool:
    """A graph or function that was taken out of its model says nothing of the functions that it calls."""
    graphs = model.tree.graphs
    return len(graphs) == 1 and (graphs[0].header is None or model.tree.kind == "function")


def _compare_flows(ours: Flow, theirs: Flow, options: Options, checkpoint: Checkpoint) -> Alignment:
    labels = Labels(ours, theirs, options, checkpoint, by_address=True)
    if labels.shares_bytes:
        with suppress(OutOfStepsError):
            if (partners := find_isomorphism(labels, checkpoint)) is not None:
                return _outcome(Pairing(labels, partners), is_isomorphism=True)
        labels = Labels(ours, theirs, options, checkpoint)
    try:
        partners = find_isomorphism(labels, checkpoint)
    except OutOfStepsError:
        guess = _closest(labels, checkpoint)
        # An alignment that leaves nothing over has been checked link by link, and so is an isomorphism.
        return guess if guess.is_paired else Alignment(None, guess.pairing, guess.signatures, [])
    if partners is None:
        return _closest(labels, checkpoint)
    return _outcome(Pairing(labels, partners), is_isomorphism=True)


def _closest(labels: Labels, checkpoint: Checkpoint) -> Alignment:
    """Names are the best guide if the model is an edited copy, and a bad one if an exporter numbered them."""
    features = Features(labels)
    checkpoint()
    attempts = []
    if 2 * len(seeds := namesakes(features)) >= min(len(labels.ours), len(labels.theirs)):
        attempts.append(_outcome(align(features, checkpoint, seeds)))
    if not attempts or _size(attempts[0]) > (2, 1):
        attempts.append(_outcome(align(features, checkpoint)))
    return min(attempts, key=_size)


def _size(outcome: Alignment) -> tuple[int, int]:
    return sum(map(len, outcome.differences)), len(outcome.differences)


def _outcome(pairing: Pairing, *, is_isomorphism: bool = False) -> Alignment:
    signatures = Signatures(pairing)
    differences = differences_of(pairing, signatures, is_isomorphism=is_isomorphism)
    return Alignment(not differences, pairing, signatures, differences)
