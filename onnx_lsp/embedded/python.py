"""Python strings that reach onnx's parser, or that start with a header."""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from onnx_lsp.embedded import templates
from onnx_lsp.embedded.completed_models import excused_by
from onnx_lsp.embedded.literals import python_runs
from onnx_lsp.embedded.snippets import Snippet, hole
from onnx_lsp.syntax.text import Source, Span
from onnx_lsp.syntax.tokens import BYTE_ORDER_MARK
from onnx_lsp.syntax.tree import TreeKind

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
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)
_HOPS = 4  # from one variable to the next
_Variable = ast.Name | ast.Attribute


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
    return [snippet.shifted(len(text) - len(code)) for snippet in _Module(Source(code), tree).snippets()]


class _Module:
    def __init__(self, source: Source, tree: ast.Module) -> None:
        self._source = source
        self._parents: dict[ast.AST, ast.AST] = {}
        self._variables: dict[str, list[_Variable]] = defaultdict(list)
        self._parameters: dict[str, list[ast.arg]] = defaultdict(list)
        self._imports: dict[str, str] = {}
        self._literals: list[ast.expr] = []
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            if _is_literal(node):
                self._literals.append(node)  # type: ignore[arg-type]
                continue
            if isinstance(node, _Variable):
                self._variables[_last_name(node)].append(node)
            elif isinstance(node, ast.arg):
                self._parameters[node.arg].append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imports |= {alias.asname or alias.name: package + alias.name for alias in node.names}
            for child in ast.iter_child_nodes(node):
                if child._fields:  # else it is an operator, or says load or store
                    self._parents[child] = node
                    pending.append(child)
        self._joined: set[ast.expr] = set()
        self._mentions: dict[tuple[str, ast.AST, bool], tuple[list[_Variable], list[_Variable]]] = {}

    def snippets(self) -> Iterator[Snippet]:
        for literal in sorted(self._literals, key=_place):
            if literal in self._joined or not self._is_of_interest(literal):
                continue
            fates = list(self._fates(literal, self._value(literal), _HOPS, is_at_home=True))
            if parsed := [fate for fate in fates if fate.parser]:
                yield from self._as_parsed(*min(parsed, key=lambda fate: len(fate.snippet.holes)))
            elif found := templates.found_by_header(max((fate.snippet for fate in fates), key=lambda s: len(s.holes))):
                yield replace(found, excused=self._excused(literal))

    def _is_of_interest(self, literal: ast.expr) -> bool:
        """Most strings are plainly something else, and are not worth following."""
        if isinstance(literal, ast.JoinedStr) or not isinstance(literal, ast.Constant):
            return True
        text = literal.value if isinstance(literal.value, str) else repr(literal.value)
        return not text.strip() or any(mark in text for mark in "=<(\n")

    def _as_parsed(self, snippet: Snippet, call: ast.Call | None) -> Iterator[Snippet]:
        """Other libraries have a `parse_model` too."""
        assert call
        name = self._full_name(call.func)
        if name.startswith("onnx") or "=>" in snippet.text:
            yield replace(snippet, kind=_PARSERS[name.rpartition(".")[2]], excused=self._excused(call))

    def _excused(self, node: ast.expr) -> frozenset[str]:
        scope = self._scope(node)
        code = self._source.text if isinstance(scope, ast.Module) else self._span(scope).of(self._source.text)
        return excused_by(code)

    def _fates(self, node: ast.expr, snippet: Snippet, hops: int, *, is_at_home: bool = False) -> Iterator[_Fate]:
        """What becomes of a value, on each way that it takes. Literals are joined only where they stand together."""
        while True:
            parent = self._parents[node]
            call = self._parents.get(parent)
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
                name = self._full_name(call.func).rpartition(".")[2]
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
        targets: list[ast.expr] = []
        if isinstance(statement, ast.Assign):
            targets = statement.targets
        elif isinstance(statement, ast.AnnAssign | ast.NamedExpr):
            targets = [statement.target]
        for target in (target for target in targets if isinstance(target, _Variable)):
            value = snippet
            for mention in self._later_mentions(target, statement):
                parent = self._parents[mention]
                if isinstance(mention.ctx, ast.Load):
                    yield from self._fates(mention, value, hops - 1)
                elif isinstance(parent, ast.AugAssign):
                    value = snippet.extended(after=True)
                    yield _Fate(value)
                elif self._is_beside(parent, statement) or _reads(parent, _last_name(target)):
                    break  # what follows sees another value

    def _later_mentions(self, target: _Variable, statement: ast.AST) -> Iterator[_Variable]:
        """Those in its own scope from there on, and then those in other scopes, which may run at any time."""
        scope = self._scope(target)
        key = _last_name(target), scope, isinstance(target, ast.Name) and not isinstance(scope, ast.Module)
        if key not in self._mentions:
            self._mentions[key] = self._find_mentions(*key)
        here, elsewhere = self._mentions[key]
        return chain(islice(here, bisect_right(here, _end(statement), key=self._moment), None), elsewhere)

    def _find_mentions(self, name: str, scope: ast.AST, is_local: bool) -> tuple[list[_Variable], list[_Variable]]:
        """A function's own variable is seen only inside it; any other anywhere, unless a function has its own."""
        named = [m for m in self._variables[name] if not is_local or (isinstance(m, ast.Name) and _holds(scope, m))]
        named.sort(key=self._moment)
        own = {scope, *(self._scope(m) for m in named if isinstance(m, ast.Name) and not isinstance(m.ctx, ast.Load))}
        own.update(map(self._scope, self._parameters[name]))
        return [m for m in named if self._scope(m) is scope], [m for m in named if self._scope(m) not in own]

    def _moment(self, mention: _Variable) -> tuple[int, int]:
        """An assignment takes effect after all that it reads."""
        return _place(mention) if isinstance(mention.ctx, ast.Load) else _end(self._parents[mention])

    def _is_beside(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether two statements are in one block, and not in two branches."""
        blocks = (block for _, block in ast.iter_fields(self._parents[second]) if isinstance(block, list))
        return any(first in block and second in block for block in blocks)

    def _operand(self, node: ast.expr) -> Snippet:
        if _is_literal(node):
            self._joined.add(node)
            return self._value(node)
        self._joined.update(inner for inner in ast.walk(node) if isinstance(inner, ast.expr))
        return Snippet((hole(*self._span(node)),))

    def _value(self, literal: ast.expr) -> Snippet:
        return Snippet(tuple(python_runs(self._source.text, self._span(literal))))

    def _span(self, node: ast.AST) -> Span:
        return Span(*(self._source.offset(line - 1, column, "utf-8") for line, column in (_place(node), _end(node))))

    def _scope(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, _SCOPES):
            node = self._parents[node]
        return node

    def _full_name(self, node: ast.expr) -> str:
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        first = node.id if isinstance(node, ast.Name) else "?"
        return ".".join([self._imports.get(first, first), *reversed(parts)])


def _after_method(snippet: Snippet, method: str, call: ast.Call) -> Snippet | None:
    if method in _FILLING_METHODS:
        return _FILLING_METHODS[method](snippet)
    match method, call.args:
        case "replace", [ast.Constant(str(old)), *_] if old:
            return templates.filled(snippet, re.compile(re.escape(old)))
    return snippet if method in _NEUTRAL_METHODS else None


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str | bytes))


def _last_name(node: _Variable) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr


def _reads(statement: ast.AST, name: str) -> bool:
    mentions = (node for node in ast.walk(statement) if isinstance(node, _Variable))
    return any(isinstance(node.ctx, ast.Load) and _last_name(node) == name for node in mentions)


def _place(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def _holds(outer: ast.AST, inner: ast.AST) -> bool:
    return _place(outer) <= _place(inner) <= _end(outer)
