"""What all lists of items share: reuse of the previous tree, and the account of errors."""

from __future__ import annotations

from collections.abc import Callable

from onnx_lsp import limits
from onnx_lsp.text.syntax.reuse import ItemsBuilder, Reuse
from onnx_lsp.text.syntax.scanner import ParseError, Scanner
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import (
    Item,
    SyntaxProblem,
)


class ItemParser(Scanner):
    def __init__(self, text: str, reuse: Reuse | None) -> None:
        super().__init__(text)
        self._reuse = reuse
        self._unread: list[tuple[Span, bool]] = []
        self._broken_ends: dict[int, int] = {}
        self._errors = 0

    def _item(self, role: str, builder: ItemsBuilder[Item], read: Callable[[], Item]) -> None:
        self._take_old_items(role, builder)
        start, problems = self.position, len(self.problems)
        item = read()
        if self._reuse:
            item = self._reuse.same(role, Span(start, start + item.length), item)
        builder.add(item, start, fragile=len(self.problems) > problems)

    def _take_old_items(self, role: str, builder: ItemsBuilder[Item]) -> None:
        """Leaves the scanner at the start of an item."""
        if self._reuse and (run := self._reuse.run(role, self.position, self.limit)):
            builder.add_run(run)
            self.position = run.origin + run.old.start(run.stop)
            end = run.origin + run.old.span_of(run.stop - 1).end
            self.last = Span(end - 1, end)

    def _report(self, error: ParseError) -> None:
        """Record an error, unless it only follows from the one before."""
        if self.problems and self.problems[-1].span.end >= error.problem.span.end > self.problems[-1].span.start:
            self.problems.append(self.problems[-1])  # the repeat still marks the item as fragile
        else:
            self.problems.append(error.problem)

    def _has_error_since(self, start: int) -> bool:
        return any(problem.code == "syntax-error" and problem.span.start >= start for problem in self.problems[-1:])

    def _give_up_if_hopeless(self) -> None:
        self._errors += 1
        if self._errors > limits.SYNTAX_ERRORS and not self.done:
            message = f"more than {limits.SYNTAX_ERRORS:,} syntax errors; the rest of the text is not read"
            self.problems.append(SyntaxProblem(self.take(self.position + 1), message, "limit-exceeded"))
            self._unread.append((Span(self.position, self.limit), True))
            self.move_to(self.limit)
