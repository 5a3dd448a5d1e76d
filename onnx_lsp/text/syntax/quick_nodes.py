"""Reads the plain one-line nodes that make up nearly all of a large model, each with one regex match."""

from __future__ import annotations

import re
from collections.abc import Callable

from onnx_lsp.text.syntax.reuse import ItemsBuilder
from onnx_lsp.text.syntax.scanner import Scanner
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import IDENTIFIER, TRIVIA
from onnx_lsp.text.syntax.tree import Layout, Node, Operation

_NAME = rf'(?:"[^"\\\n]*+"|{IDENTIFIER})'
_ATTRIBUTES = r"<[^<>\n#/]{1,2000}+>"
_NODE = re.compile(
    rf"((?:\[({_NAME})\] *+)?({_NAME})((?:, *+{_NAME})*+) *+= *+([A-Za-z_][A-Za-z0-9_.]*+ *+(?:{_ATTRIBUTES} *+)?)"
    rf"\((?:({_NAME})(?:, *+({_NAME})((?:, *+{_NAME})*+))?)?\)( *+{_ATTRIBUTES})?){TRIVIA}(?![</])"
)
_NAMES = re.compile(_NAME)
_find_names = _NAMES.findall


def read_plain_nodes(
    scanner: Scanner, nodes: ItemsBuilder[Node], stop: int, operation_of: Callable[[str], Operation | None]
) -> bool:
    """Read nodes that start before `stop`, as long as they are plain. Returns whether there was one."""
    text, limit, position = scanner.text, scanner.limit, scanner.position
    match_node, add_node, add_start = _NODE.match, nodes.items.append, nodes.starts.append
    last_end = 0
    while position < stop and (match := match_node(text, position, limit)):
        whole, label, output, more_outputs, head, first, second, more_inputs, trailing = match.groups()
        operation = operation_of(f"{head}(){trailing or ''}")
        if operation is None:
            break
        outputs: tuple[str, ...] = (output.strip('"'),)
        if more_outputs:
            outputs += tuple(name.strip('"') for name in _find_names(more_outputs))
        if second is None:
            inputs: tuple[str, ...] = () if first is None else (first.strip('"'),)
        else:
            inputs = (first.strip('"'), second.strip('"'))
            if more_inputs:
                inputs += tuple(name.strip('"') for name in _find_names(more_inputs))
        add_node(Node(label and label.strip('"'), outputs, operation, inputs, len(whole), whole))
        add_start(position)
        last_end, position = position + len(whole), match.end()
    if last_end:
        scanner.position, scanner.last = position, Span(last_end - 1, last_end)
    return bool(last_end)


def plain_layout(text: str, layout_of_call: Callable[[str], Layout]) -> Layout:
    """Returns the layout of a node that `read_plain_nodes` read. What many nodes share is parsed once."""
    match = _NODE.match(text)
    assert match
    head, end = match.span(5)
    closing = match.start(9) if match[9] else len(text)
    call = layout_of_call(f"={match[5]}(){match[9] or ''}")
    before, after = head - 1, closing - (end - head + 3)

    def moved(span: Span) -> Span:
        return span.shifted(before if span.start + before < end else after)

    return Layout(
        Span(*match.span(2)) if match[2] else None,
        [Span(*name.span()) for name in _NAMES.finditer(text, match.start(3), match.end(4))],
        call.callee and call.callee.shifted(before),
        call.operator and call.operator.shifted(before),
        call.attribute_list and moved(call.attribute_list),
        list(map(moved, call.attributes)),
        Span(end, closing),
        [Span(*name.span()) for name in _NAMES.finditer(text, end, closing)],
    )
