"""A Python file's syntax tree, with what is needed to follow a value through it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from onnx_lsp.text.syntax.text import Source, Span

Variable = ast.Name | ast.Attribute
Function = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)


class Module:
    def __init__(self, source: Source, tree: ast.Module) -> None:
        self.source = source
        self.parents: dict[ast.AST, ast.AST] = {}
        self.variables: dict[str, list[Variable]] = defaultdict(list)
        self._parameters: dict[str, list[ast.arg]] = defaultdict(list)
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self._imports: dict[str, str] = {}
        self.literals: list[ast.expr] = []
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            if is_literal(node):
                self.literals.append(node)  # type: ignore[arg-type]
                continue
            if isinstance(node, Variable):
                self.variables[last_name(node)].append(node)
            elif isinstance(node, Function):
                self.functions[node.name].append(node)
            elif isinstance(node, ast.arg):
                self._parameters[node.arg].append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imports |= {alias.asname or alias.name: package + alias.name for alias in node.names}
            for child in ast.iter_child_nodes(node):
                if child._fields:  # else it is an operator, or says load or store
                    self.parents[child] = node
                    pending.append(child)
        self._mentions: dict[tuple[str, ast.AST, bool], tuple[list[Variable], list[Variable]]] = {}

    def later_mentions(self, target: Variable, statement: ast.AST) -> Iterator[Variable]:
        """Those in its own scope from there on, and then those in other scopes, which may run at any time."""
        scope = self.scope(target)
        key = last_name(target), scope, isinstance(target, ast.Name) and not isinstance(scope, ast.Module)
        if key not in self._mentions:
            self._mentions[key] = self._find_mentions(*key)
        here, elsewhere = self._mentions[key]
        return chain(islice(here, bisect_right(here, _end(statement), key=self._moment), None), elsewhere)

    def _find_mentions(self, name: str, scope: ast.AST, is_local: bool) -> tuple[list[Variable], list[Variable]]:
        """A function's own variable is seen only inside it; any other anywhere, unless a function has its own."""
        named = [m for m in self.variables[name] if not is_local or (isinstance(m, ast.Name) and _holds(scope, m))]
        named.sort(key=self._moment)
        own = {scope, *(self.scope(m) for m in named if isinstance(m, ast.Name) and not isinstance(m.ctx, ast.Load))}
        own.update(map(self.scope, self._parameters[name]))
        return [m for m in named if self.scope(m) is scope], [m for m in named if self.scope(m) not in own]

    def _moment(self, mention: Variable) -> tuple[int, int]:
        """An assignment takes effect after all that it reads."""
        return place(mention) if isinstance(mention.ctx, ast.Load) else _end(self.parents[mention])

    def is_beside(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether two statements are in one block, and not in two branches."""
        blocks = (block for _, block in ast.iter_fields(self.parents[second]) if isinstance(block, list))
        return any(first in block and second in block for block in blocks)

    def span(self, node: ast.AST) -> Span:
        return Span(*(self.source.offset(line - 1, column, "utf-8") for line, column in (place(node), _end(node))))

    def scope(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, _SCOPES):
            node = self.parents[node]
        return node

    def full_name(self, node: ast.expr) -> str:
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        first = node.id if isinstance(node, ast.Name) else "?"
        return ".".join([self._imports.get(first, first), *reversed(parts)])

    def code_of(self, node: ast.AST) -> str:
        return self.source.text if isinstance(node, ast.Module) else self.span(node).of(self.source.text)


def targets_of(statement: ast.AST) -> list[Variable]:
    """The variables that it assigns its whole value to."""
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.NamedExpr):
        targets = [statement.target]
    return [target for target in targets if isinstance(target, Variable)]


def is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str | bytes))


def last_name(node: Variable) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr


def reads(statement: ast.AST, name: str) -> bool:
    mentions = (node for node in ast.walk(statement) if isinstance(node, Variable))
    return any(isinstance(node.ctx, ast.Load) and last_name(node) == name for node in mentions)


def place(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def _holds(outer: ast.AST, inner: ast.AST) -> bool:
    return place(outer) <= place(inner) <= _end(outer)
