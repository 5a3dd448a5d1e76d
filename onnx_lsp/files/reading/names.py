"""Short names. Each is made of a node's own name or block alone, so a change elsewhere leaves it as it is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache

from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy
from onnx_lsp.graph.model.blocks.paths import path_in_name
from onnx_lsp.graph.model.names import Names
from onnx_lsp.text.syntax.spelling import printable
from onnx_lsp.text.syntax.tokens import quote

_LONGEST = 32
_SMALL_BLOCK = 4  # nodes; one with no more has no heading
_PLAIN = re.compile(r"(?![0-9.e-]+\Z)[\w./:@…\[\]-]+")
_OUTPUT_SUFFIX = re.compile(r"_output_0(?![0-9])|:0\Z")


@lru_cache(maxsize=1024)
def spelled(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else printable(quote(name))


def tail_of(name: str) -> str:
    """Exporters' names differ at their ends."""
    return name if len(name) <= _LONGEST else "…" + name[1 - _LONGEST :]


@lru_cache(maxsize=1024)
def _word_of(last_step: str) -> str:
    return tail_of(_OUTPUT_SUFFIX.sub("", last_step).lower())


def _word(block: Block) -> str:
    """A member of a Sequential has only a number."""
    return f"{block.around[-1].name or 'model'}[{block.name}]" if block.name.isdigit() else block.name


class ShortNames:
    """These are the short names of one graph's values.

    A name counts in its block, and a block's name stands for its only result.
    """

    def __init__(self, hierarchy: Hierarchy, hidden: set[int], weights: Iterable[str]) -> None:
        self._hierarchy, self._hidden, graph = hierarchy, hidden, hierarchy.graph
        self._kept: dict[str, str] = {}  # those that mean the same everywhere
        self._local: dict[str, str] = {}
        self._words: dict[Block, set[str]] = {}
        interface = {*graph.inputs.by_name, *graph.outputs.by_name}
        kept, wanted = Names(interface), dict[Block, list[tuple[str, str]]]()
        self._kept |= {name: kept.fresh(tail_of(name)) for name in weights if name not in interface}
        counts = Counter[tuple[Block, str]]()
        for index, node in enumerate(graph.nodes):
            block, word = hierarchy.block_of[index], ""
            if index in hidden:
                continue
            if index in hierarchy.recorded:  # the exporter numbers these through the whole model
                word = node.operation.callee.name.lower()
                counts[block, word] += 1
                word += f"_{counts[block, word] - 1}" if counts[block, word] > 1 else ""
            elif name := path_in_name(node):
                word = _word_of(name.rpartition("/")[2])
            for position, name in enumerate(node.outputs):
                if name in interface:
                    self._kept[name] = name
                elif name and word:
                    wanted.setdefault(block, []).append((name, f"{word}:{position}" if node.outputs[1:] else word))
                elif name:
                    self._kept[name] = kept.fresh(tail_of(name))
        for block, words in wanted.items():
            names = Names((*map(_word, block.blocks.values()), *(word for _, word in words if word in kept.taken)))
            self._local |= {name: names.fresh(word) for name, word in words}
            self._words[block] = {self._local[name] for name, _ in words}
        self._global_words = kept.taken

    def has(self, word: str) -> bool:
        """Whether a name may mean something in this graph."""
        return word in self._all_words or word.startswith("/") or word.partition("/")[0] in self._all_words

    @cached_property
    def _all_words(self) -> set[str]:
        return self._global_words.union(*self._words.values(), map(_word, list(self._hierarchy.root.walk())[1:]))

    @cached_property
    def _sections(self) -> dict[Block, Block]:
        sections = {self._hierarchy.root: self._hierarchy.root}
        for block in list(self._hierarchy.root.walk())[1:]:
            is_small = len(block.nodes) - len(self._hidden.intersection(block.nodes)) <= _SMALL_BLOCK
            sections[block] = sections[block.around[-1]] if is_small else block
        return sections

    def section_of(self, index: int) -> Block:
        """The block under whose heading a node stands."""
        return self._sections[self._hierarchy.block_of[index]]

    def in_its_place(self, value: str) -> str:
        """Returns the name of a node's result as it reads under that node's own heading."""
        if (word := self._local.get(value)) is None:
            return spelled(self._kept.get(value, value))
        block = self._hierarchy.block_of[self._hierarchy.graph.producers[value]]
        section = self._sections[block]
        return spelled(word) if block is section else self.name(value, section)

    def name(self, value: str, section: Block | None = None) -> str:
        """Returns a name as it reads under a heading or, with none, from anywhere."""
        if value not in self._local:
            return spelled(self._kept.get(value, value))
        hierarchy = self._hierarchy
        block, section = hierarchy.block_of[hierarchy.graph.producers[value]], section or hierarchy.root
        steps = [each for each in block.chain if not each.holds(section)]
        if block is not section and not steps:
            steps, words = [block], [_word(block), self._local[value]]
        else:
            only = next((at for at, each in enumerate(steps) if hierarchy.results[each] == [value]), None)
            words = [*map(_word, steps[:1]), *(each.name for each in steps[1:]), self._local[value]]
            words = words if only is None else words[: only + 1]
        is_taken = not words[1:] and (words[0] in self._words.get(section, ()) or words[0] in self._global_words)
        if steps and steps[0].around and (is_taken or self._is_shadowed(steps[0], section)):
            words = ["", steps[0].path, *words[1:]]
        return spelled("/".join(words))

    def _is_shadowed(self, block: Block, section: Block) -> bool:
        """Whether a nearer block has its name."""
        nearer = section.chain[len(block.around) :]
        return any(block.name in each.blocks for each in nearer)
