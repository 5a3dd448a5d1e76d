"""Which item owns a comment, and what becomes of it. In each case the node `b` is removed, replaced or moved."""

import pytest

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.text.syntax.tree import Callee
from tests.edits import snapshot_of

IGNORE, CARRY = "# onnx-lsp: ignore[x]", '# onnx-lsp: carry v1 node {"doc_string": "# no remark"}'
SETTING, OF_GRAPH = "# onnx-lsp: dims = { N = 2 }  # why", '# onnx-lsp: carry v1 graph {"doc_string": "g"}'


def changed(nodes, change, newline):
    text = f"g (x) => (c) {{{nodes}}}".replace("|", newline)
    edit = Editor(snapshot_of(text).model, None)
    change(edit.main, edit.main.value("b").producer)
    return edit.commit().source.text.removeprefix("g (x) => (c) {").removesuffix("}").replace(newline, "|")


def remove(graph, node):
    graph.remove(node)


def bequeath(graph, node):
    graph.remove(node, heir=graph.value("c").producer)


def replace(graph, node):
    graph.replace(node, Builder.before(node).node(Callee("", "New"), [graph.value("x")], node.outputs))


def move(graph, node):
    Builder(graph).add(node)


def drop_attribute(graph, node):
    del node.attributes["k"]


def drop_operand(graph, node):
    node.set_inputs(node.inputs[:-1])


def follow(graph, node):
    Builder.after(node).New(node.output, name="n")


def precede(graph, node):
    Builder.before(node).New(graph.value("x"), name="n")


A, B, C, NEW = "a = A (x)", "b = B (x)", "c = C (x)", "b = New (x)"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        # A remark is never deleted.
        (remove, f"| # above| {B}  # beside| {C}|", f"| # above| # beside| {C}|"),
        (remove, f"| b = B <|  k = 1  # inside| > (x)| {C}|", f"| # inside| {C}|"),
        (remove, f" {A} {B}  # shared| {C} ", f" {A}  # shared| {C} "),
        (bequeath, f"| # above| {B}  # beside| {A}| # own| {C}|", f"| {A}| # above| # beside| # own| {C}|"),
        (replace, f"| # above| {B}  # beside| {C}|", f"| # above| {NEW}  # beside| {C}|"),
        (move, f"| # above| {B}  // beside| {C}  # other|", f"| {C}  # other| # above| {B}  // beside|"),
        (move, f"| # a section|| {B}| {C}|", f"| # a section|| {C}|| {B}|"),
        (move, f"  # of the graph| {B}| {C}|", f"  # of the graph| {C}| {B}|"),
        (move, f" {B} {A}  # of a| {C} ", f" {A}  # of a| {C}| {B} "),
        # A directive about the node goes or moves with it.
        (remove, f"| {IGNORE}|| {B}  {CARRY}  # remark| {C}|", f"|| # remark| {C}|"),
        (remove, f"| {A} {B}  {IGNORE}| {C}|", f"| {A}  {IGNORE}| {C}|"),
        (remove, f"| {A} {B}  {CARRY}| {C}|", f"| {A}| {C}|"),
        (remove, f"| {C}| {B} }}  {CARRY}| {{", f"| {C} }}| {{"),
        (replace, f"| {B}  # remark  {IGNORE}| {C}|", f"| {NEW}  # remark  {IGNORE}| {C}|"),
        (move, f"| {IGNORE}| {B}  {CARRY}| {C}|", f"| {C}| {IGNORE}| {B}  {CARRY}|"),
        (follow, f" {B}  {CARRY}| {C} ", f" {B}  {CARRY}|n = New (b)| {C} "),
        (precede, f"| {A}|| {IGNORE}| {B}| {C}|", f"| {A}|| n = New (x)| {IGNORE}| {B}| {C}|"),
        # What is about the file or the graph stays.
        (remove, f"| {B}  {SETTING}| {C}|", f"| {SETTING}| {C}|"),
        (move, f"| {SETTING}| {OF_GRAPH}| {B}| {C}|", f"| {SETTING}| {OF_GRAPH}| {C}| {B}|"),
        (move, f"| b = B (| x  {SETTING}| )| {C}|", f"| {SETTING}| {C}| b = B (| x  | )|"),
        (remove, f"| b = If <t = g () => (r) {{  {OF_GRAPH}| }}> (x)| {C}|", f"| {C}|"),
        # An attribute and an operand own theirs, and leave them to the node.
        (
            drop_attribute,
            f"| b = B <|  k = 1,  # of k|  m = 2  # of m| > (x)| {C}|",
            f"| # of k| b = B <|  m = 2  # of m| > (x)| {C}|",
        ),
        (drop_attribute, f"| b = B <|  m = 2,  # of m|  k = 1| > (x)| {C}|", f"| b = B <|  m = 2  # of m| > (x)| {C}|"),
        (drop_attribute, f"| b = B <k = 1> (x)  # of b| {C}|", f"| {B}  # of b| {C}|"),
        (drop_attribute, f"| b = B <  # of the list|  k = 1> (x)| {C}|", f"| b = B| # of the list| (x)| {C}|"),
        (drop_operand, f"| b = B (|  x,  # first|  x  # second| )| {C}|", f"| # second| b = B (|  x  # first| )| {C}|"),
        # A string is no comment.
        (remove, f'| b = B <k = "# no"> (x)| {C}|', f"| {C}|"),
    ],
)
def test_comments(change, before, after, newline):
    assert changed(before, change, newline) == after
