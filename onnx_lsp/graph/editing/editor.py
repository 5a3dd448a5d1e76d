"""Changes a model through its handles, and gives the edits of its text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.carried_guard import require_carried_uses
from onnx_lsp.graph.live.graph import Graph, Node
from onnx_lsp.graph.live.reading import read_graph
from onnx_lsp.graph.live.write_back import Writer
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.text_edits import headers, listings
from onnx_lsp.graph.text_edits.directives import set_directive
from onnx_lsp.graph.text_edits.listings import Listing, items_of
from onnx_lsp.graph.text_edits.numbers import Store
from onnx_lsp.graph.text_edits.pieces import Piece, Style
from onnx_lsp.graph.text_edits.sorting import is_unsorted, sort_nodes
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.text import Edit, Span

Change = Callable[["Editor"], object]


class NewFaultError(OnnxLspError):
    """A change was refused for what the rules find in its result."""


class Reviewer(Protocol):
    """What the rules say of a model. `analysis/` implements it."""

    def new_fault(self, before: Model, after: Model, also: Collection[str], *, names_only: bool) -> str | None:
        """The message of an error, or of a finding with one of the codes, that only the second has."""

    def safe_fixes(self, model: Model) -> tuple[Model, list[Change]]:
        """The changes, and the model of the same text whose handles they hold."""


class Range(NamedTuple):
    """What runs have shown of a value. The shape is that of the first."""

    element: str
    shape: tuple[int, ...]
    low: float
    high: float


Ranges = Mapping[tuple[int, str], Range]  # by where a value's graph starts in the text, and by its name


class RuntimeAnswer(NamedTuple):
    """What a real runtime has made of a model."""

    runtime: str  # with its release
    fault: str = ""  # it follows the runtime's name, and is empty if all is well
    results: Sequence[str] = ()  # one for each of the few nodes that show the fault
    agreement: str = ""  # in words


class Stage(NamedTuple):
    """One model in a recipe. Its inputs and outputs come with the names that their values have in the recipe."""

    model: Model
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    values: Mapping[str, Any] = {}  # for some of its weights and inputs


class Runner(Protocol):
    """What runs say of a model. `api/` implements it."""

    def ranges(self, model: Model) -> Ranges | None:
        """Those of the values that a run shows. None if the model does not run here."""

    def suspects(self, before: Model, after: Model) -> Mapping[str, float] | None:
        """The values whose nodes most keep the outputs from being close, with their shares. None if they are close."""

    def answer_of(self, target: str, model: Model, *, finds_nodes: bool) -> RuntimeAnswer | None:
        """Runs the model on a target. Returns None if that is not installed, or no run gives evidence."""


class Editor:
    """Nodes and values change through `graph`. `model` shows the text as it was at the last `commit`."""

    def __init__(self, model: Model, reviewer: Reviewer | None, keep: Store | None = None) -> None:
        """`keep` stores large new weights. Without it, they are written out in the text."""
        self.reviewer, self.keep, self._verified = reviewer, keep, model
        self.runner: Runner | None = None
        self.may_approximate = False  # the user has set a threshold
        self.begin_step()
        self._first = model.source
        self.notes: list[str] = []  # choices that were made for the user
        self._begin(model)

    def begin_step(self) -> None:
        """Forgets what the last step has told of how it is to be proved."""
        self.has_narrowed = False  # it has put floats in the place of doubles
        self.recipe: Sequence[Stage] = ()  # the result must give what these give in turn, and not what the model gave
        self.side_changes: list[tuple[Model, Model]] = []  # that it needed first; each pair must compute the same

    def _begin(self, model: Model) -> None:
        self.model, source = model, model.source
        style = listings.style_of(source, model.top_level[0]) if model.top_level else Style(source.newline, "  ")
        self.text = TextEditor(source, style)
        self.writer = Writer(self.text, self.keep)
        self._graphs: dict[Site, Graph] = {}
        self._unsorted: set[Site] = set()
        self._imports: dict[Site, dict[str, int | None]] = defaultdict(dict)

    # Nodes and values

    @property
    def main(self) -> Graph:
        """Returns the live main graph, or the first function of a text that has none."""
        return self.graph(self.model.top_level[0])

    def graph(self, site: Site) -> Graph:
        """Returns the live graph of the main graph, a function or a body. Its text is read when first asked for."""
        if site.parent:
            holder = self.graph(site.parent).as_read[site.holder[0]]
            return next(body for body in holder.bodies if body.site.holder == site.holder)
        if site not in self._graphs:
            self._graphs[site] = read_graph(self.model, site)
        return self._graphs[site]

    def node(self, handle: NodeHandle) -> Node:
        return self.graph(handle.site).as_read[handle.at]

    # Declarations

    def declare(self, site: Site, role: DeclarationRole, *pieces: Piece, after: int | None = None) -> None:
        self.text.declare(site, role, pieces, after)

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
        self.text.replace_tokens(span, text)

    def replace_all(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            self.text.replace(*edit)

    # Steps

    def commit(self) -> Model:
        """Makes the changes so far, and gives the new model. Nodes that are now read too early move up."""
        for graph in self._graphs.values():
            self.writer.write(graph)
        for site, versions in self._imports.items():
            headers.set_imports(self.text, site, versions)
        for site in sorted(self._unsorted, key=lambda each: -each.origin):  # a body before the graph around it
            sort_nodes(self.text, site)
        before, was_sorting = self.model, bool(self._unsorted)
        self._begin(before.edited(edits) if (edits := self.text.edits()) else before)
        if self.model is not before and not was_sorting and not self.model.tree.has_errors:
            unsorted = [site for site in self.model.graphs() if is_unsorted(site)]
            if unsorted and not any(map(is_unsorted, before.graphs())):
                self._unsorted.update(unsorted)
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
        if after is not before:
            require_carried_uses(before, after)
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
        trial = Editor(model or self.model, self.reviewer, self.keep)
        trial.may_approximate = self.may_approximate
        return trial

    def take(self, model: Model) -> None:
        """Goes on from a later version of the text, which is still to be verified."""
        self._begin(model)

    def adopt(self, finished: Editor) -> None:
        self._begin(finished.model)
        self._verified = self.model
