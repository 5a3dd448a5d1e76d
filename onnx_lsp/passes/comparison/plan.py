"""What adopting some differences does to each vertex, and the names that result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from onnx_lsp.passes.comparison import normal_forms
from onnx_lsp.passes.comparison.carried_parts import CARRIED
from onnx_lsp.passes.comparison.comparing import Alignment
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.differences import Difference
from onnx_lsp.passes.comparison.flow import NONE, ROOT
from onnx_lsp.passes.comparison.labels import contents_in
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.tensors import byte_size, external_of
from onnx_lsp.text.spec.weights import External
from onnx_lsp.text.syntax.tree import Callee

_WRITTEN_BYTES = 16 << 10


class Plan:
    def __init__(self, outcome: Alignment, differences: Sequence[Difference]) -> None:
        self.outcome, self.pairing = outcome, outcome.pairing
        self._ours, self._theirs = self.pairing.ours, self.pairing.theirs
        self.changed = {vertex for difference in differences for vertex in difference.changed}
        self.rewritten = self.changed.union(*(difference.rewired for difference in differences))
        self.dropped = self._droppable({vertex for difference in differences for vertex in difference.inserted})
        self.added = self._with_all_they_need([vertex for difference in differences for vertex in difference.removed])
        self.new_names: dict[int, str] = {}  # of ours that stay
        self._added_names: dict[int, str] = {}
        self._given: set[str] = set()
        self._choose_names()
        self.respelt = {*self.rewritten, *map(self._ours.owner, self.new_names)}
        self.respelt.update(user for v in self.new_names for _, user in self._ours.uses[v] if self._ours.operands(user))
        self.respelt -= self.dropped

    def _droppable(self, inserted: set[int]) -> set[int]:
        """A constant or a function stays as long as another difference needs it."""
        ours = self._ours
        for vertex in sorted(inserted, reverse=True):
            if any(user not in inserted and user not in self.rewritten for _, user in ours.uses[vertex]):
                kept = [vertex]
                for needed in kept:
                    if needed in inserted:
                        inserted.remove(needed)
                        kept += (*(source for _, source in ours.links[needed]), *ours.members.get(needed, ()))
        return inserted

    def _with_all_they_need(self, removed: list[int]) -> set[int]:
        theirs, back = self._theirs, self.pairing.back
        added, pending = set(), [*removed, *(self.pairing.forth[vertex] for vertex in self.rewritten)]
        for vertex in pending:
            if back[vertex] == NONE and vertex in added:
                continue
            if back[vertex] == NONE:
                added.add(vertex)
                pending += (member for member in theirs.members.get(vertex, ()) if back[member] == NONE)
            pending += (source for _, source in theirs.links[vertex] if back[source] == NONE)
        return added

    def _choose_names(self) -> None:
        ours, theirs, forth = self._ours, self._theirs, self.pairing.forth
        if self.pairing.labels.options.strict_names:
            values = (vertex for vertex in self.changed if ours.kind(vertex) not in ("scope", "output"))
            self.new_names = {v: theirs.names[forth[v]] for v in values if ours.names[v] != theirs.names[forth[v]]}
            return
        for vertex in sorted(self.rewritten):
            for old, new in zip(ours.operands(vertex), theirs.operands(forth[vertex]), strict=False):
                self._hand_name_on(vertex, old, new)

    def _hand_name_on(self, reader: int, old: int, new: int) -> None:
        """An output keeps its name when a node is put before it or taken away. So does a name that lost its line."""
        ours, theirs = self._ours, self._theirs
        name, mine = ours.names[old], self.pairing.back[new]
        if name in self._given or new in self._added_names or mine in self.new_names:
            return
        if ours.kind(old) == "free":
            if mine == NONE and old in self.dropped and theirs.kind(new) != "free":
                self._added_names[new] = name
                self._given.add(name)
            return
        if ours.kind(reader) != "output" or ours.roles[old] != "nodes" or self._is_other_output(old, reader):
            return
        if mine == NONE and theirs.roles[new] == "nodes":
            self._added_names[new] = name
            self._given.add(name)
            if old not in self.dropped:
                partner = self.pairing.forth[old]
                self.new_names[old] = self._unused(theirs.names[partner] if partner != NONE else name)
        elif mine != NONE and old in self.dropped and not self._is_other_output(mine, reader):
            if (ours.roles[mine], ours.scopes[mine]) != ("nodes", ours.scopes[old]):
                return
            self.new_names[mine] = name
            self._given.add(name)

    def _is_other_output(self, value: int, output: int) -> bool:
        return any(user != output and self._ours.kind(user) == "output" for _, user in self._ours.uses[value])

    @cached_property
    def _freed(self) -> Counter[str]:
        return Counter(self._ours.names[vertex] for vertex in self.dropped)

    def _unused(self, wanted: str) -> str:
        name, number = wanted, 1
        while self._ours.name_counts[name] > self._freed[name] or name in self._given:
            name, number = f"{wanted}_{number}", number + 1
        self._given.add(name)
        return name

    def our_name(self, vertex: int) -> str:
        return self.new_names.get(vertex) or self._ours.names[vertex]

    def name(self, theirs: int) -> str:
        """What a value of the reference is called in our text."""
        mine = self.pairing.back[theirs]
        if mine != NONE and self._ours.names[mine]:
            return self.our_name(mine)
        if theirs not in self._added_names:
            wanted = self._theirs.names[theirs]
            is_fixed = self._theirs.kind(theirs) == "free" or self.pairing.labels.options.strict_names
            self._added_names[theirs] = wanted if is_fixed else self._unused(wanted)
        return self._added_names[theirs]

    def callee(self, function: int) -> Callee:
        """What a function of the reference is called in our text."""
        if (mine := self.pairing.back[function]) != NONE:
            return self._ours.sites[mine].graph.callee
        return self._theirs.sites[function].graph.callee._replace(name=self.name(function))

    def home(self, theirs: int) -> int:
        """The scope of ours that an added vertex goes into: NONE for a function, and less inside what is added."""
        scope = self._theirs.scopes[theirs]
        if scope == NONE:
            return NONE
        return self.pairing.back[scope] if self.pairing.back[scope] != NONE else NONE - 1

    def becomes_node(self, theirs: int) -> bool:
        """A function and a bare list of nodes have no place for an initializer."""
        kind, home = self._theirs.kind(theirs), self.home(theirs)
        if kind != "constant" or home < 0:
            return kind == "node"
        site = self._ours.sites[home]
        return self._theirs.roles[theirs] == "nodes" or site.is_function or site.graph.outputs.span is None

    def reads(self, vertex: int) -> Iterator[int]:
        """What a node will read, also from its bodies. Vertices of the reference are `~vertex`."""
        ours, theirs, pairing = self._ours, self._theirs, self.pairing
        partner = ~vertex if vertex < 0 else pairing.forth[vertex] if vertex in self.rewritten else NONE
        if partner == NONE:
            yield from map(ours.owner, ours.operands(vertex))
            bodies = ours.bodies(vertex)
        else:
            yield from (self._either(theirs.owner(source)) for source in theirs.operands(partner))
            bodies = list(map(self._either, theirs.bodies(partner)))
        for body in bodies:
            their_body = ~body if body < 0 else pairing.forth[body]
            members = [] if body < 0 else [member for member in ours.members[body] if member not in self.dropped]
            if their_body != NONE:
                members += (~member for member in theirs.members[their_body] if member in self.added)
            for member in members:
                yield from self.reads(member)

    def _either(self, theirs: int) -> int:
        return ~theirs if self.pairing.back[theirs] == NONE else self.pairing.back[theirs]

    def is_faithful(self) -> bool:
        """Whether the reference's text would mean in our file what it means in its own."""
        ours, theirs, pairing = self._ours, self._theirs, self.pairing
        copied = (*self.added, *(pairing.forth[vertex] for vertex in self.changed))
        for vertex in copied:
            if any(name.startswith(CARRIED) for name in theirs.forms[vertex].attributes):
                return False
            if not (self.can_take_weights(vertex) and self._means_the_same_here(vertex)):
                return False
        for vertex in (*copied, *(pairing.forth[vertex] for vertex in self.rewritten)):
            scope = self.home(vertex)
            sources = (pairing.back[source] for source in theirs.operands(vertex))
            if scope >= 0 and not all(self._is_visible(source, scope) for source in sources if source != NONE):
                return False
        renames_function = pairing.labels.options.strict_names and any(
            v != ROOT and v in ours.sites for v in self.changed
        )
        return not renames_function and not self._makes_a_cycle()

    def can_take_weights(self, vertex: int) -> bool:
        """Whether our text can say the values that one of the reference's vertices has in a file."""
        return all(
            contents.tensor.external is None or self.as_our_external(contents) or is_small(contents)
            for contents in contents_in(self._theirs.forms[vertex])
        )

    def as_our_external(self, contents: Contents) -> External | None:
        """Entries that point into the reference's file, even a binary model, if that lies within our folder."""
        ours, theirs, external = self._ours.model.weights, contents.weights, external_of(contents.tensor)
        if not (ours and theirs and external and contents.is_readable) or contents.sparse:
            return None
        place = theirs.file_of(external)
        if place is None or (location := ours.location_of(place[0])) is None:
            return None
        return External(location, place[1], external.length, theirs.checksum(external))

    def _means_the_same_here(self, vertex: int) -> bool:
        form, node = self._theirs.forms[vertex], self._theirs.node(vertex)
        if node is None or form.kind != "node" or form.opset is None:
            return True
        domain, name, _ = node.operation.callee
        opset = self._theirs.reading.opsets.get(domain, form.opset)
        if opset == form.opset:
            return True
        here = normal_forms.of_operator(node.operation, form.results, opset, None)
        schema = schemas.find(domain, name, opset)
        if schema is None or here.edition != form.edition or len(node.inputs) not in schema.input_counts:
            return False
        written = {attribute.name for attribute in node.operation.attributes}
        their_schema = schemas.find(domain, name, form.opset)
        defaults = (
            {key: a.default for key, a in (s.attributes if s else {}).items() if key not in written}
            for s in (schema, their_schema)
        )
        mine, other = defaults
        return written <= schema.attributes.keys() and all(
            mine[key] == other[key] for key in mine.keys() & other.keys()
        )

    def _is_visible(self, value: int, scope: int) -> bool:
        while scope not in (NONE, self._ours.scopes[value]):
            scope = self._ours.scopes[scope]
        return scope != NONE

    def _makes_a_cycle(self) -> bool:
        """It can, while another difference has turned the same nodes round."""
        for vertex in self.rewritten:
            seen, pending = set(), list(self.reads(vertex))
            for source in pending:
                if source == vertex:
                    return True
                if source not in seen and (source < 0 or source > vertex or source in self.rewritten):
                    seen.add(source)
                    pending += self.reads(source)
        return False


def is_small(contents: Contents) -> bool:
    """Whether external data can be written out as a literal."""
    return (byte_size(contents.element, contents.size) or 0) <= _WRITTEN_BYTES and contents.is_readable
