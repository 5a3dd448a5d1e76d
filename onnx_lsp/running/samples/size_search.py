"""Small sizes for a model's dimensions at which its conditions hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, symbols_of

# Different sizes, so that a swapped axis shows.
_PREFERRED = (2, 5, 3, 7, 4, 6)
_SMALL, _LARGE = 16, 1024  # the largest sizes that are guessed; one that is solved for may be any
_TRIALS = 20_000


def choose_sizes(
    sizes: Sequence[Dim], conditions: Iterable[Condition], wishes: list[Condition], preferred: Mapping[Symbol, int]
) -> dict[Symbol, int]:
    """For the symbols in the inputs' `sizes`. Nothing is empty, and nothing is 1 to broadcast, unless it must be.

    `wishes` are given up first. A `preferred` size gives way to the nearest one that works.
    """
    symbols = list(dict.fromkeys(s for size in sizes for s in sorted(symbols_of(size), key=repr)))
    known = set(symbols)
    needed = [c for c in dict.fromkeys(conditions) if c.symbols and c.symbols <= known]
    exact = [Condition("equal", *c[1:]) if c.relation in ("broadcast", "one-or-equal") else c for c in needed]
    attempts = [([*wishes, *exact], 1, _SMALL)]
    attempts += [(*tier, most) for tier in ((exact, 1), (needed, 1), (needed, 0)) for most in (_SMALL, _LARGE)]
    groups = _independent(symbols, [*(c.symbols for c in (*needed, *wishes)), *map(symbols_of, sizes)])
    group_of = {symbol: number for number, group in enumerate(groups) for symbol in group}

    @cache
    def by_group(attempt: int) -> dict[int, list[Condition]]:
        """The conditions of an attempt, sorted once, so that no group has to look at those of the others."""
        wanted, least, _ = attempts[attempt]
        found: dict[int, list[Condition]] = {}
        for c in chain(wanted, (Condition("at-most", least, size) for size in dict.fromkeys(sizes))):
            for number in {group_of[symbol] for symbol in c.symbols}:
                found.setdefault(number, []).append(c)
        return found

    chosen: dict[Symbol, int] = {}
    for number, group in enumerate(groups):
        first = [preferred.get(s, _PREFERRED[turn % len(_PREFERRED)]) for turn, s in enumerate(group, len(chosen))]
        for attempt, (_, least, most) in enumerate(attempts):
            own = list(by_group(attempt)[number])
            own += _implied_limits(own)
            if (found := _search(group, own, range(least, most + 1), first)) is not None:
                chosen |= found
                break
        else:
            listed = "; ".join(str(c) for c in needed if c.is_nameable and not c.symbols.isdisjoint(group))
            raise OnnxLspError(f"found no sizes that meet the conditions ({listed}); give `dims` or a sample")
    return chosen


def _implied_limits(conditions: list[Condition]) -> list[Condition]:
    """From `a <= b` and `b <= 96` follows `a <= 96`, which stops a search before it comes to `b`."""
    limits = {c.left: c.right for c in conditions if c.relation == "at-most" and isinstance(c.right, int)}
    pairs = [(c.left, c.right) for c in conditions if c.relation in ("at-most", "equal")]
    pairs += [(c.right, c.left) for c in conditions if c.relation == "equal"]
    return [
        Condition("at-most", small, limits[large]) for small, large in pairs if large in limits and symbols_of(small)
    ]


def _independent(symbols: list[Symbol], links: list[frozenset[Symbol]]) -> list[list[Symbol]]:
    """Groups that no condition joins, so that a dead end in one costs the others nothing."""
    groups = {symbol: [symbol] for symbol in symbols}
    for link in filter(None, dict.fromkeys(links)):
        largest = max((groups[symbol] for symbol in link), key=len)  # the smaller move, so each moves seldom
        for symbol in link:
            if (other := groups[symbol]) is not largest:
                largest += other
                groups |= dict.fromkeys(other, largest)
    members: dict[Symbol, list[Symbol]] = {}
    for symbol in symbols:
        members.setdefault(groups[symbol][0], []).append(symbol)
    return list(members.values())


def _search(
    symbols: list[Symbol], conditions: list[Condition], guesses: range, first: list[int]
) -> dict[Symbol, int] | None:
    """Backtracking. A condition is tested when the last of its symbols gets a size."""
    position = {symbol: index for index, symbol in enumerate(symbols)}
    due: list[list[Condition]] = [[] for _ in symbols]
    for condition in conditions:
        due[max(map(position.__getitem__, condition.symbols))].append(condition)
    chosen: dict[Symbol, int] = {}
    trials = 0

    def sizes_for(index: int) -> Iterator[int]:
        nonlocal trials
        tests = [condition.substitute(chosen.get) for condition in due[index]]
        for size in _candidates(tests, first[index], guesses):
            trials += 1
            if all(test.substitute({symbols[index]: size}.get).verdict() is not False for test in tests):
                yield size

    stack = [sizes_for(0)]
    while stack and trials < _TRIALS:
        symbol = symbols[len(stack) - 1]
        chosen.pop(symbol, None)
        if (size := next(stack[-1], None)) is None:
            stack.pop()
            continue
        chosen[symbol] = size
        if len(stack) == len(symbols):
            return chosen
        stack.append(sizes_for(len(stack)))
    return None


def _candidates(tests: list[Condition], preferred: int, guesses: range) -> Iterable[int]:
    solved = []
    for test in tests:
        pairs = [test[1:]] if test.relation in ("at-most", "multiple") else test.alternatives
        solutions = [solution[1] for pair in pairs if (solution := dims.solve(*pair))]
        if test.relation == "equal" and test.verdict() is not True and (solutions or not pairs):
            return [size for size in solutions if size >= guesses.start]
        solved += solutions
    above = range(preferred, (_SMALL if preferred <= _SMALL else 2 * preferred) + 1)
    order = (*above, *range(preferred - 1, 0, -1), *sorted(filter(None, solved)), *guesses)
    return dict.fromkeys(order)
