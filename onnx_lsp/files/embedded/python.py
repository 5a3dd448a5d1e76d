"""Python strings that reach onnx's parser, or that start with a header."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from onnx_lsp.files.embedded import templates
from onnx_lsp.files.embedded.literals import python_runs
from onnx_lsp.files.embedded.python_helpers import Excuses
from onnx_lsp.files.embedded.python_modules import Module, is_literal, last_name, place, reads, targets_of
from onnx_lsp.files.embedded.snippets import Snippet, hole
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK
from onnx_lsp.text.syntax.tree import TreeKind

SIGN = r"parse_(?:model|graph|function|node)|from_onnx_text|ir_version\s*:|opset_import\s*:"
_PARSERS: dict[str, TreeKind | None] = {
    **dict.fromkeys(("parse_model", "parse_graph", "from_onnx_text"), "model"),
    "parse_function": "function",
    "parse_node": None,
}
# Whitespace means nothing in ONNX text, so these change nothing.
_NEUTRAL_FUNCTIONS = ("dedent", "cleandoc", "indent", "str", "Template")
_NEUTRAL_METHODS = ("strip", "lstrip", "rstrip", "encode", "expandtabs")
_FILLING_METHODS = {
    **dict.fromkeys(("format", "format_map"), templates.with_braces),
    **dict.fromkeys(("substitute", "safe_substitute"), templates.with_dollars),
}
_HOPS = 4  # from one variable to the next


class _Fate(NamedTuple):
    snippet: Snippet
    parser: ast.Call | None = None


def snippets_in(text: str) -> list[Snippet]:
    code = text.removeprefix(BYTE_ORDER_MARK)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    return [snippet.shifted(len(text) - len(code)) for snippet in _Strings(Module(Source(code), tree)).snippets()]


class _Strings:
    def __init__(self, module: Module) -> None:
        self._module, self._excuses = module, Excuses(module)
        self._joined: set[ast.expr] = set()

    def snippets(self) -> Iterator[Snippet]:
        for literal in sorted(self._module.literals, key=place):
            if literal in self._joined or not self._is_of_interest(literal):
                continue
            fates = list(self._fates(literal, self._value(literal), _HOPS, is_at_home=True))
            if parsed := [fate for fate in fates if fate.parser]:
                yield from self._as_parsed(*min(parsed, key=lambda fate: len(fate.snippet.holes)))
            elif found := templates.found_by_header(max((fate.snippet for fate in fates), key=lambda s: len(s.holes))):
                yield replace(found, excused=self._excuses.of(literal))

    def _is_of_interest(self, literal: ast.expr) -> bool:
        """Most strings are plainly something else, and are not worth following."""
        if isinstance(literal, ast.JoinedStr) or not isinstance(literal, ast.Constant):
            return True
        text = literal.value if isinstance(literal.value, str) else repr(literal.value)
        return not text.strip() or any(mark in text for mark in "=<(\n")

    def _as_parsed(self, snippet: Snippet, call: ast.Call | None) -> Iterator[Snippet]:
        """Other libraries have a `parse_model` too."""
        assert call
        name = self._module.full_name(call.func)
        if name.startswith("onnx") or "=>" in snippet.text:
            yield replace(snippet, kind=_PARSERS[name.rpartition(".")[2]], excused=self._excuses.of(call))

    def _fates(self, node: ast.expr, snippet: Snippet, hops: int, *, is_at_home: bool = False) -> Iterator[_Fate]:
        """What becomes of a value, on each way that it takes. Literals are joined only where they stand together."""
        while True:
            parent = self._module.parents[node]
            call = self._module.parents.get(parent)
            if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
                if parent.left is node and is_at_home:
                    snippet = replace(snippet, runs=(*snippet.runs, *self._operand(parent.right).runs))
                else:
                    snippet = snippet.extended(before=parent.right is node, after=parent.left is node)
                node = parent
            elif isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod) and parent.left is node:
                node, snippet = parent, templates.with_percents(snippet)
            elif isinstance(parent, ast.Attribute) and isinstance(call, ast.Call) and call.func is parent:
                if (changed := _after_method(snippet, parent.attr, call)) is None:
                    break
                node, snippet = call, changed
            elif isinstance(parent, ast.IfExp) and parent.test is not node:
                node, is_at_home = parent, False
            elif isinstance(call := call if isinstance(parent, ast.keyword) else parent, ast.Call):
                name = self._module.full_name(call.func).rpartition(".")[2]
                is_first = node is (call.args[0] if call.args else call.keywords[0].value if call.keywords else None)
                if is_first and name in _PARSERS:
                    yield _Fate(snippet, call)
                if not is_first or name not in _NEUTRAL_FUNCTIONS:
                    break
                node = call
            else:
                yield from self._through_variables(parent, snippet, hops) if hops else ()
                break
        yield _Fate(snippet)

    def _through_variables(self, statement: ast.AST, snippet: Snippet, hops: int) -> Iterator[_Fate]:
        for target in targets_of(statement):
            value = snippet
            for mention in self._module.later_mentions(target, statement):
                parent = self._module.parents[mention]
                if isinstance(mention.ctx, ast.Load):
                    yield from self._fates(mention, value, hops - 1)
                elif isinstance(parent, ast.AugAssign):
                    value = snippet.extended(after=True)
                    yield _Fate(value)
                elif self._module.is_beside(parent, statement) or reads(parent, last_name(target)):
                    break  # what follows sees another value

    def _operand(self, node: ast.expr) -> Snippet:
        if is_literal(node):
            self._joined.add(node)
            return self._value(node)
        self._joined.update(inner for inner in ast.walk(node) if isinstance(inner, ast.expr))
        return Snippet((hole(*self._module.span(node)),))

    def _value(self, literal: ast.expr) -> Snippet:
        return Snippet(tuple(python_runs(self._module.source.text, self._module.span(literal))))


def _after_method(snippet: Snippet, method: str, call: ast.Call) -> Snippet | None:
    if method in _FILLING_METHODS:
        return _FILLING_METHODS[method](snippet)
    match method, call.args:
        case "replace", [ast.Constant(str(old)), *_] if old:
            return templates.filled(snippet, re.compile(re.escape(old)))
    return snippet if method in _NEUTRAL_METHODS else None
