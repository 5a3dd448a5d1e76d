"""A text on its way through several steps of edits, inferred anew after each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.editing.composition import compose
from onnx_lsp.editing.types import unbound
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.catalog import all_rules
from onnx_lsp.findings.finding import Finding
from onnx_lsp.project.host import Host
from onnx_lsp.project.settings import Configuration
from onnx_lsp.rules.context import Context
from onnx_lsp.rules.node_problems import node_problems
from onnx_lsp.rules.sizes import forced_sizes
from onnx_lsp.shapes.inference import Inference, infer
from onnx_lsp.syntax.parser import parse
from onnx_lsp.syntax.text import Edit, Source, apply_edits
from onnx_lsp.syntax.tree import Tree


@dataclass(frozen=True, eq=False)
class Draft:
    source: Source
    inference: Inference  # with no dimension bound
    host: Host
    edits: list[Edit]  # that turn the document into this text

    @classmethod
    def of(cls, snapshot: Snapshot) -> Draft:
        if snapshot.tree.has_errors:
            raise OnnxLspError("put the syntax errors right first")
        return cls(snapshot.source, unbound(snapshot.inference), snapshot.host, [])

    @property
    def tree(self) -> Tree:
        return self.inference.tree

    def edited(self, edits: Iterable[Edit]) -> Draft:
        if not (step := list(edits)):
            return self
        text = apply_edits(self.source.text, step)
        tree = parse(text, kind=self.tree.kind)
        if tree.has_errors:
            raise OnnxLspError("onnx-lsp failed to make this change: its text would have a syntax error")
        inference = infer(tree, self.inference.environment)
        return Draft(Source(text), inference, self.host, compose(self.edits, self.source.text, step))

    @cached_property
    def findings(self) -> list[Finding]:
        """About its nodes and sizes, whatever the settings ignore."""
        context = Context(self.source, self.inference, Configuration(), self.host)
        return [*node_problems(context), *forced_sizes(context)]

    def new_errors(self, before: Draft, *also: str) -> list[Finding]:
        """Messages hold lines and sizes, which edits change, so errors are told apart by their codes and places."""

        def key(draft: Draft, finding: Finding) -> tuple[str, str]:
            return finding.code, finding.span.of(draft.source.text)[:200]

        known = Counter(key(before, finding) for finding in before.findings)
        new = []
        for finding in self.findings:
            known[key(self, finding)] -= 1
            is_error = (finding.severity or all_rules()[finding.code].severity) == "error"
            if known[key(self, finding)] < 0 and (is_error or finding.code in also):
                new.append(finding)
        return new
