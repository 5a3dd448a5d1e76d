"""Sequences that are made only to be taken apart again."""

from __future__ import annotations

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.text.syntax.tree import Callee


def _position(value: Value, length: int) -> int | None:
    position, *_ = value.fact.contents or (None,)
    return position if isinstance(position, int) and -length <= position < length else None


@rewrite(
    "s = SequenceConstruct (...)  y = SequenceAt (s, position)",
    example="float[2] a, float[3] b, int64 i = {1} -> s = SequenceConstruct (a, b) m = SequenceAt (s, i) y = Neg (m)",
)
def member_of_a_list(match: Match, graph: Builder) -> Result:
    members = match.producer("s").inputs
    return None if (position := _position(match["position"], len(members))) is None else members[position]


@rewrite(
    "s = SequenceConstruct (...)  y = ConcatFromSequence <...> (s)",
    example="float[2] a, float[3] b -> s = SequenceConstruct (a, b) y = ConcatFromSequence <axis = 0> (s)",
)
def concat_of_a_list(match: Match, graph: Builder) -> Result:
    if match.node.attribute("new_axis"):
        return None
    return graph.Concat(*match.producer("s").inputs, axis=match.node.attribute("axis"))


@rewrite(
    "s = SplitToSequence <...> (x, split)  y = SequenceAt (s, position)",
    example="float[n,5] x, int64 two = {2} -> s = SplitToSequence <axis = 1> (x, two) y = SequenceAt (s, two)",
)
def part_of_a_split(match: Match, graph: Builder) -> Result:
    """Each reader gets a Split of its own, and those are then merged as repeats."""
    split, members, live = match.producer("s"), match["s"].fact.members or (), graph.graph
    axis, position = split.attribute("axis", 0), _position(match["position"], len(members))
    sizes = [size for each in members if each.shape and isinstance(size := each.shape[axis], int)]
    if position is None or len(sizes) < len(members) or live.opset < 13 or not split.attribute("keepdims", 1):
        return None
    if match["s"].is_pinned or any(reader.operator != "SequenceAt" for reader in match["s"].readers):
        return None
    parts = [live.new_value(f"{match['s']}_{number}") for number in range(len(sizes))]
    graph.node(Callee("", "Split"), [match["x"], sizes], parts, {"axis": axis})
    return parts[position]
