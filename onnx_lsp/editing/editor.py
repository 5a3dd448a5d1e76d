"""Changes a model through its handles, and gives the edits of its text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any, Protocol

from numpy.typing import NDArray

from onnx_lsp.editing import headers, listings
from onnx_lsp.editing.comments import comments_in
from onnx_lsp.editing.directives import set_directive
from onnx_lsp.editing.drafts import NodeDraft
from onnx_lsp.editing.listings import Listing, items_of
from onnx_lsp.editing.numbers import tensor_text
from onnx_lsp.editing.pieces import Piece, Style, new_declaration, new_node
from onnx_lsp.editing.sorting import is_unsorted, sort_nodes
from onnx_lsp.editing.text_editor import TextEditor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, NodeHandle, Use, Value, default_bodies, ir_version
from onnx_lsp.model.names import Names, value_names
from onnx_lsp.spec.halves import Halved
from onnx_lsp.spec.weights import External
from onnx_lsp.syntax.lines import indent_at
from onnx_lsp.syntax.sites import DeclarationRole, Site
from onnx_lsp.syntax.text import Edit, Span

Change = Callable[["Editor"], object]
Store = Callable[[bytes | Halved], External]
_OVERLAP = "the change was not made, since two of its edits overlap in one node"


class NewFaultError(OnnxLspError):
    """A change was refused for what the rules find in its result."""


class Reviewer(Protocol):
    """What the rules say of a model. `analysis/` implements it."""

    def new_fault(self, before: Model, after: Model, also: Collection[str], *, names_only: bool) -> str | None:
        """The message of an error, or of a finding with one of the codes, that only the second has."""

    def safe_fixes(self, model: Model) -> tuple[Model, list[Change]]:
        """The changes, and the model of the same text whose handles they hold."""


class Runner(Protocol):
    """What runs say of a model. `api/` implements it."""

    def magnitudes(self, model: Model) -> Mapping[str, float] | None:
        """The largest of each float in the main graph. None if the model does not run here."""

    def suspects(self, before: Model, after: Model) -> Sequence[str]:
        """The values whose nodes most keep the outputs from being close. None of them if they are."""


class Editor:
    """Handles show the model as it was at the last `commit`, whatever has been asked for since."""

    def __init__(self, model: Model, reviewer: Reviewer | None, keep: Store | None = None) -> None:
        """`keep` stores large new weights. Without it, they are written out in the text."""
        self.reviewer, self.keep, self._verified = reviewer, keep, model
        self.runner: Runner | None = None
        self._first = model.source
        self.notes: list[str] = []  # choices that were made for the user
        self._begin(model)

    def _begin(self, model: Model) -> None:
        self.model, source = model, model.source
        style = listings.style_of(source, model.top_level[0]) if model.top_level else Style(source.newline, "  ")
        self.text = TextEditor(source, style)
        self._drafts: dict[NodeHandle, NodeDraft] = {}
        self._removed: set[NodeHandle] = set()
        self._substituted: set[NodeHandle] = set()  # those of the removed that have new nodes in their place
        self._replaced: dict[Value, Value | str] = {}
        self._maybe_unused: list[tuple[Value, NodeHandle | None]] = []
        self._new_reads: set[str] = set()
        self._names: dict[Site, Names] = {}
        self._unsorted: set[Site] = set()
        self._labels: dict[Site, Names] = {}
        self._imports: dict[Site, dict[str, int | None]] = defaultdict(dict)

    # Nodes

    def fresh(self, site: Site, wanted: str) -> str:
        """A name for a new value in a graph."""
        return self.names_in(site).fresh(wanted)

    def names_in(self, site: Site) -> Names:
        if site.root not in self._names:
            self._names[site.root] = Names(value_names(site.root))
        return self._names[site.root]

    def fresh_label(self, site: Site, wanted: str) -> str:
        if site.root not in self._labels:
            self._labels[site.root] = Names(n.label for inner in site.root.walk() for n in inner.graph.nodes if n.label)
        return self._labels[site.root].fresh(wanted)

    def draft(self, node: NodeHandle) -> NodeDraft:
        """To change a node's operator, operands, results or attributes."""
        if node not in self._drafts:
            self._drafts[node] = NodeDraft(node, self.text, lambda name: self.fresh(node.site, name))
        return self._drafts[node]

    def append(self, site: Site, *pieces: Piece) -> None:
        """New nodes. Each moves up to before its first use."""
        self._new_reads.update(name for piece in pieces for name in piece.reads)
        self.text.append(items_of(self.model.source, site, "nodes"), pieces)

    def replace(self, node: NodeHandle, *pieces: Piece) -> None:
        """Other nodes in its place. The declared types of its results stay."""
        if pieces and node in self._substituted:
            raise OnnxLspError(_OVERLAP)
        self._new_reads.update(name for piece in pieces for name in piece.reads)
        self._removed.add(node)
        self._substituted.update([node] if pieces else ())
        self.text.remove(self._nodes(node), node.at)
        self.text.insert_before(self._nodes(node), node.at, pieces)

    def remove(self, node: NodeHandle, *, heir: NodeHandle | None = None) -> None:
        """With the declared types of its results. Its remarks go above the heir, or else stay where it was."""
        self._bequeath(self._nodes(node), node.at, heir)
        self.replace(node)
        for value in node.outputs:
            self._undeclare(value, heir)

    def take(self, node: NodeHandle) -> Piece:
        """A node with its comments, to be put elsewhere once it is replaced."""
        return self.text.take(self._nodes(node), node.at)._replace(reads=node.syntax.reads)

    def take_remarks(self, node: NodeHandle) -> tuple[str, ...]:
        return self.text.take_remarks(self._nodes(node), node.at)

    def remove_attribute(self, node: NodeHandle, position: int) -> None:
        self.text.remove(listings.attributes_of(self.model.source, node.site, node.at), position)

    # Values

    def replace_all_uses(self, old: Value, new: Value | str) -> None:
        """Nodes, also in bodies, read `new` instead: a value, or the name of a new one. Outputs keep their names."""
        self._replaced[old] = new

    def remove_unused(self, value: Value, *, heir: NodeHandle | None = None) -> None:
        """If nothing uses it after all other changes, it goes with all that only it needed."""
        self._maybe_unused.append((value, heir))

    def add_initializer(self, site: Site, name: str, array: NDArray[Any]) -> str:
        """Returns the name that it gets. In a function, it is a Constant."""
        name = self.fresh(site, name)
        if site.is_function:
            self.append(site, new_node("Constant", [], [name], value=array))
            return name
        text = tensor_text(array, name, self.keep)
        if (ir_version(site) or 4) < 4:  # there, every initializer is an input too
            self.declare(site, "inputs", new_declaration(text.partition(" ")[0], name))
        self.declare(site, "values", Piece(text))
        return name

    def declare(self, site: Site, role: DeclarationRole, *pieces: Piece, after: int | None = None) -> None:
        """More inputs, outputs, or declared types and initializers: after the one with that index, or at the end."""
        listing = self.declarations(site, role)
        if role == "values" and not listing.is_written:  # so that the last output keeps what it carries
            self.text.append(self.declarations(site, "outputs"), ())
        self.text.insert_after(listing, listing.count - 1 if after is None else after, pieces)

    def undeclare(self, site: Site, role: DeclarationRole, index: int) -> None:
        self.text.remove(self.declarations(site, role), index)

    def declarations(self, site: Site, role: DeclarationRole) -> Listing:
        return items_of(self.model.source, site, role)

    # The file

    def add_function(self, text: str) -> None:
        self.text.append(listings.graphs_of(self.model.source, self.model.tree), [Piece(text, spaced=True)])

    def remove_function(self, site: Site) -> None:
        self.text.remove(listings.graphs_of(self.model.source, self.model.tree), self.model.top_level.index(site))

    def set_import(self, site: Site, domain: str, version: int | None) -> None:
        """In the header of a model or a function, if it has one. None takes the import out."""
        self._imports[site.root][domain] = version

    def set_header(self, site: Site, key: str, value: int) -> None:
        headers.set_entry(self.text, site.root, key, str(value))

    def set_setting(self, key: str, value: str | bool | Mapping[str, int] | None) -> None:
        self.replace_all(set_directive(self.model.source, self.model.tree, key, value))

    def replace_token(self, span: Span, text: str) -> None:
        """Also several tokens, such as a type. Comments between them then follow it."""
        source = self.model.source
        line_break = source.newline + indent_at(source, span.start)
        self.text.replace(span, text + "".join(f"  {c.text}{line_break}" for c in comments_in(source.text, span)))

    def replace_all(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            self.text.replace(*edit)

    # Steps

    def commit(self) -> Model:
        """Makes the changes so far, and gives the new model. Nodes that are now read too early move up."""
        if any(draft.is_changed for node, draft in self._drafts.items() if node in self._substituted):
            raise OnnxLspError(_OVERLAP)
        renamed = self._redirect_uses()
        for draft in self._drafts.values():
            new = (name for piece in (*draft.before, *draft.after) for name in piece.reads)
            self._new_reads.update(new, set(draft.inputs).difference(draft.node.syntax.inputs))
        retried = self._remove_unused()
        for draft in self._drafts.values():
            draft.write()
        for site, versions in self._imports.items():
            headers.set_imports(self.text, site, versions)
        for site in sorted(self._unsorted, key=lambda each: -each.origin):  # a body before the graph around it
            sort_nodes(self.text, site)
        before, was_sorting = self.model, bool(self._unsorted)
        renamed = {old: name for old, name in renamed.items() if old.name in self._new_reads}
        self._begin(before.edited(edits) if (edits := self.text.edits()) else before)
        if self.model is not before and not was_sorting and not self.model.tree.has_errors:
            unsorted = [site for site in self.model.graphs() if is_unsorted(site)]
            if unsorted and not any(map(is_unsorted, before.graphs())):
                self._unsorted.update(unsorted)
                self.commit()
            # New nodes have handles only now.
            self._replaced = {gone: new for old, new in renamed.items() for gone in self._again(old, is_gone=True)}
            self._maybe_unused = [(value, None) for old in retried for value in self._again(old)]
            if self._replaced or self._maybe_unused:
                self.commit()
        return self.model

    def sort_nodes(self, site: Site) -> None:
        """A node moves up to just before its first use, with its comments. The others keep their order."""
        self._unsorted.add(site)

    def verify(self, refusal: str, *also: str, names_only: bool = False) -> None:
        """Commits, and raises OnnxLspError if the model has a new error, or a new finding with one of the codes.

        A fix may bring faults to light that were hidden, so `names_only` looks only at syntax and names.
        """
        before, after = self._verified, self.commit()
        self._verified = after
        reviewer = self.reviewer if after is not before else None
        if reviewer and (fault := reviewer.new_fault(before, after, also, names_only=names_only)):
            raise NewFaultError(f"{refusal}: {fault}")

    def finish(self, *, names_only: bool = False) -> list[Edit]:
        """The least edits of the text that the editor began with."""
        self.verify("the change would put an error into the model", names_only=names_only)
        return self.model.source.edits_since(self._first)

    def attempt(self, model: Model, changes: Iterable[Change]) -> bool:
        """Makes fixes together or not at all, and says if they changed anything. `model` is of the present text."""
        trial = self.trial(model)
        with suppress(OnnxLspError):
            for change in changes:
                change(trial)
            if trial.finish(names_only=True):
                self.adopt(trial)
                return True
        return False

    def trial(self, model: Model | None = None) -> Editor:
        """An editor of the present text or a later one, whose changes count only once it is adopted."""
        return Editor(model or self.model, self.reviewer, self.keep)

    def adopt(self, finished: Editor) -> None:
        self._begin(finished.model)
        self._verified = self.model

    def _nodes(self, node: NodeHandle) -> Listing:
        return items_of(self.model.source, node.site, "nodes")

    def _bequeath(self, listing: Listing, index: int, heir: NodeHandle | None) -> None:
        if heir and (remarks := self.text.take_remarks(listing, index)):
            self.text.insert_before(self._nodes(heir), heir.at, [Piece("", remarks)])

    def _undeclare(self, value: Value, heir: NodeHandle | None) -> None:
        made, last = value.initializer, value.site.graph.values.by_name.get(value.name)
        for index in sorted({index for index in (made and made.item, last) if index is not None}):
            self._bequeath(self.declarations(value.site, "values"), index, heir)
            self.undeclare(value.site, "values", index)

    def _again(self, old: Value, *, is_gone: bool = False) -> list[Value]:
        """The values of that name in the new model, or else the free name that is left of it."""
        roots = [top for top in self.model.top_level if top.graph.callee == old.site.root.graph.callee]
        sites = (site for top in roots for site in (top.walk() if old.site.parent else [top]))
        found = {value for site in sites if (value := self.model.value(site, old.name)).definition}
        return list(found) if not is_gone else [] if found else [self.model.value(top, old.name) for top in roots]

    def _redirect_uses(self) -> dict[Value, str]:
        """Returns the new name for each replaced value."""
        renamed: dict[Value, str] = {}
        readers: dict[NodeHandle, dict[str, str]] = defaultdict(dict)
        for old, new in self._replaced.items():
            for _ in self._replaced:  # it may have been replaced in turn
                if isinstance(new, str) or new not in self._replaced:
                    break
                new = self._replaced[new]
            renamed[old] = name = new if isinstance(new, str) else new.name
            for node, _operand in filter(self._is_left, old.uses):
                if not isinstance(new, str) and node.site.definition(name, node.at) not in (new.definition, None):
                    raise OnnxLspError(f"`{name}` means another value where `{old.name}` is used")
                readers[node][old.name] = name
        for node, names in readers.items():  # by name, since a draft may have moved its operands
            draft = self.draft(node)
            draft.inputs = [names.get(name, name) for name in draft.inputs]
        return renamed

    def _is_left(self, use: Use) -> bool:
        draft, name = self._drafts.get(use.node), use.node.syntax.inputs[use.operand]
        node: NodeHandle | None = use.node
        while node and node not in self._removed:
            node = node.holder
        return node is None and (draft is None or name in draft.inputs)

    def _is_used(self, value: Value, uses: list[Use]) -> bool:
        """Drops from `uses` those that are gone, so that each is looked at once."""
        while uses and not self._is_left(uses[-1]):
            uses.pop()
        is_hidden = any(value.name in body.captures for body in default_bodies(value.site))
        return bool(uses) or value.is_graph_input or value.is_graph_output or is_hidden

    def _remove_unused(self) -> set[Value]:
        """A custom operator goes only if it was asked for: it may have effects. Returns those that new nodes touch."""
        asked, pending, gone, later = {value for value, _ in self._maybe_unused}, self._maybe_unused, set(), set()
        uses_of = cache(attrgetter("uses"))
        while pending:
            value, heir = pending.pop()
            node = value.producer
            values = node.outputs if node else [value]
            if value in gone or any(self._is_used(each, uses_of(each)) for each in values):
                continue
            is_followed = node in self._drafts and bool(self._drafts[node].after)
            if is_followed or node in self._substituted or any(each.name in self._new_reads for each in values):
                later.update({value} & asked)
            elif node not in self._removed:
                gone.add(value)
                if node is None:
                    self._undeclare(value, heir)
                elif value in asked or node.is_known:
                    self.remove(node, heir=heir)
                    pending += ((read, heir) for read in node.reads)
        return later
