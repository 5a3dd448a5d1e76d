"""New model-local functions, and what a model needs before it may call them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Piece, imports_text, new_declaration
from onnx_lsp.model.dependencies import domains_of
from onnx_lsp.model.handles import ir_version, opsets_at
from onnx_lsp.model.names import Names
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.tokens import TYPE_WORDS, quote, spell
from onnx_lsp.syntax.tree import Callee

_DOMAIN = "local"
_FIRST_IR_WITH_FUNCTIONS = 8


class LocalFunctions:
    def __init__(self, edit: Editor) -> None:
        self._edit, model = edit, edit.model
        mentions = chain.from_iterable((graph.callee, *graph.mentions) for graph in model.tree.graphs)
        self._names = Names([*TYPE_WORDS, *(m.name for m in mentions if isinstance(m, Callee) and m.domain == _DOMAIN)])
        self._version = next(filter(None, (opsets_at(site).get(_DOMAIN) for site in model.top_level)), 1)

    def new_callee(self, wanted: str) -> Callee:
        """Not one that is called, since that may be a runtime's own operator."""
        return Callee(_DOMAIN, self._names.fresh(wanted))

    def add(
        self,
        callee: Callee,
        origin: Site,
        attributes: Iterable[str],
        inputs: Iterable[str],
        outputs: Iterable[str],
        types: Sequence[Piece],
        body: Sequence[Piece],
        called: Iterable[Callee],
    ) -> None:
        """`origin` is where the nodes come from, and gives their opsets."""
        used, versions = (
            domains_of(called),
            {**opsets_at(origin), _DOMAIN: opsets_at(origin).get(_DOMAIN, self._version)},
        )
        opsets = imports_text({domain: version for domain, version in versions.items() if domain in used})
        listed = ", ".join(map(spell, attributes))
        opening = [f"<domain: {quote(_DOMAIN)}, opset_import: {opsets}>", callee.name + (listed and f" <{listed}>")]
        takes, gives = ([new_declaration(None, name) for name in names] for names in (inputs, outputs))
        self._edit.add_function(self._edit.text.style.graph(opening, takes, gives, types, body))

    def allow_calls(self, site: Site) -> None:
        edit, main = self._edit, self._edit.model.main
        for caller in filter(None, (site, main)):
            if _DOMAIN not in opsets_at(caller):
                edit.set_import(caller, _DOMAIN, self._version)
        if main and (version := ir_version(main)) and version < _FIRST_IR_WITH_FUNCTIONS:
            edit.set_header(main, "ir_version", _FIRST_IR_WITH_FUNCTIONS)
            for index, given in enumerate(main.graph.inputs if version < 4 else ()):
                if not given.tensor and edit.model.value(main, given.name).initializer:
                    edit.undeclare(main, "inputs", index)  # it was a constant, and would now be an input with a default
