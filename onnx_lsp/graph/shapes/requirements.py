"""The conditions on a model's sizes that a caller can act on, in words."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.axis_names import named
from onnx_lsp.graph.shapes.conditions import Condition, essential
from onnx_lsp.graph.shapes.expressions import Dim, Opaque, Symbol, bounds_of, from_atom, plain_sum, terms_of
from onnx_lsp.graph.shapes.size_ranges import Ranges, as_bounds, within
from onnx_lsp.text.syntax.spelling import listed

_SEARCHED = 1024  # sizes on either side
_LONGEST_PERIOD = 256
_LISTED = 4


class Requirement:
    """All conditions on one dimension alone, or one on several."""

    def __init__(self, conditions: Sequence[Condition], *symbols: Symbol) -> None:
        self.conditions, self.symbols = conditions, symbols or sorted(conditions[0].symbols, key=repr)

    @property
    def expression(self) -> str:
        """In Python."""
        texts = list(dict.fromkeys(map(str, self.conditions)))
        return " and ".join(f"({text})" if " or " in text and texts[1:] else text for text in texts)

    @property
    def is_plain(self) -> bool:
        """Whether it only sets bounds."""
        return all(map(self._as_bound, self.conditions))

    @property
    def lists_sizes(self) -> bool:
        """Whether its words name every size that works."""
        return any(map(_is_solved, self.conditions)) and all(
            _is_solved(c) or self._as_bound(c) for c in self.conditions
        )

    def holds(self, sizes: dict[Symbol, int]) -> bool:
        return all(condition.substitute(sizes.get).verdict() is not False for condition in self.conditions)

    def nearest(self, size: int) -> list[int]:
        """For one dimension: the size if it works, or else those next below and above that do."""
        low, high = self.bounds
        step = self._step or 1
        below = range(int(min(size, high)) // step * step, max(low, 1) - 1, -step)[:_SEARCHED]
        above = range(start := -(-max(size, low) // step) * step, int(min(start + _SEARCHED * step, high + 1)), step)
        found = (next(filter(self._works, sizes), None) for sizes in (below, above))
        solved = (dims.solve(*pair) for c in self.conditions if c.relation != "at-most" for pair in c.alternatives)
        exact = [each[1] for each in solved if each and self._works(each[1])]
        return list(dict.fromkeys(each for each in found if each is not None)) or sorted(set(exact))

    @cached_property
    def _step(self) -> int:
        """What a condition says that the size is a multiple of, or else 0."""
        own = from_atom(self.symbols[0])
        steps = (c.right for c in self.conditions if c.relation == "multiple" and c.left == own)
        return next((step for step in steps if isinstance(step, int) and step > 1), 0)

    def _works(self, size: int) -> bool:
        return self.holds({self.symbols[0]: size})

    @cached_property
    def bounds(self) -> tuple[int, float]:
        low, high = 0, math.inf
        for factor, rest in filter(None, map(self._as_bound, self.conditions)):
            low, high = (max(low, -(rest // factor)), high) if factor > 0 else (low, min(high, rest // -factor))
        return low, high

    def _as_bound(self, condition: Condition) -> tuple[int, int] | None:
        """The two numbers, if it says `factor * size + rest >= 0`."""
        terms, own = terms_of(plain_sum(condition.right, condition.left, -1)), (self.symbols[0],)
        is_linear = condition.relation == "at-most" and terms.keys() - {()} == {own}
        return (terms[own], terms.get((), 0)) if is_linear else None

    def __str__(self) -> str:
        if self.symbols[1:]:
            return _relation(self.conditions[0])
        (low, high), name = self.bounds, dim_text.show(from_atom(self.symbols[0]))
        others = [condition for condition in self.conditions if not self._as_bound(condition)]
        pattern = self._pattern(others) if others else ""
        if pattern is None:
            return f"{name} must meet {self.expression}"
        parts = [pattern, f"at least {low:,}" if low > 0 else "", f"at most {high:,}" if high < math.inf else ""]
        return f"{name} must be {(', and ' if ',' in pattern else ' and ').join(filter(None, parts))}"

    def _pattern(self, conditions: list[Condition]) -> str | None:
        """Only where the form of the conditions shows that a few sizes tell all."""
        if all(map(_is_solved, conditions)):
            solved = (dims.solve(*pair) for condition in conditions for pair in condition.alternatives)
            sizes = sorted({each[1] for each in solved if each and self._works(each[1])})
            return " or ".join(f"{size:,}" for size in sizes) or None
        if len(conditions) == 1 and (step := self._step):
            return f"a multiple of {step:,}"
        periods = [_period_of(condition) for condition in conditions]
        if not 1 < (period := math.lcm(*periods)) <= _LONGEST_PERIOD:
            return None
        # Far from 0, no size is 1 and broadcasts. The tiny inputs that run only by that accident are of no use.
        far = [range(start * period, (start + 1) * period) for start in (1000, 1001, 10**6)]
        rests = [
            [size % period for size in sizes if Requirement(conditions).holds({self.symbols[0]: size})] for sizes in far
        ]
        return _remainders(rests[0], period) if rests[0] and rests[0] == rests[1] == rests[2] else None


def requirements(conditions: Iterable[Condition]) -> list[Requirement]:
    """Those on the dimensions of the inputs. Each size of 1 or more meets what is left out, or else data decides."""
    on_inputs = (each for each in conditions if all(symbol.kind in ("model", "anonymous") for symbol in each.symbols))
    found = _grouped(bound for each in essential(on_inputs) for bound in as_bounds(each.substitute(named)))
    ranges = ranges_in(found)
    return _grouped(
        Condition(relation, within(ranges, left), within(ranges, right))
        for each in found
        for relation, left, right in each.conditions
    )


def ranges_in(found: Iterable[Requirement]) -> Ranges:
    return {each.symbols[0]: each.bounds for each in found if not each.symbols[1:]}


def _grouped(conditions: Iterable[Condition]) -> list[Requirement]:
    groups: dict[object, list[Condition]] = {}
    for condition in essential(conditions):
        if (symbols := condition.symbols) and not _holds_unless_empty(condition):
            groups.setdefault(symbols if len(symbols) == 1 else str(condition), []).append(condition)
    return list(map(Requirement, groups.values()))


def _is_solved(condition: Condition) -> bool:
    is_equality = condition.relation in ("equal", "broadcast", "one-or-equal")
    return is_equality and all(dims.solve(*pair) for pair in condition.alternatives)


def _holds_unless_empty(condition: Condition) -> bool:
    shifted = condition.substitute(lambda symbol: from_atom(symbol) + 1)
    return bool(shifted.verdict()) or (
        shifted.relation == "at-most" and bounds_of(shifted.right - shifted.left)[0] >= 0
    )


def _period_of(condition: Condition) -> int:
    """After so many sizes it repeats. 0 if that is not known."""
    own = (condition.right if isinstance(condition.right, int) else 0) if condition.relation == "multiple" else 1
    return own * math.lcm(*_divisors(condition.left), *_divisors(condition.right))


def _divisors(dim: Dim) -> Iterator[int]:
    for atom in (atom for monomial in terms_of(dim) for atom in monomial if isinstance(atom, Opaque)):
        is_quotient = atom.function == "//" and isinstance(divisor := atom.arguments[1], int)
        yield divisor * math.lcm(*_divisors(atom.arguments[0])) if is_quotient and isinstance(divisor, int) else 0


def _remainders(rests: list[int], period: int) -> str | None:
    allowed = set(rests)
    period = next(p for p in range(1, period + 1) if not period % p and all((r + p) % period in allowed for r in rests))
    rests, multiple = [rest for rest in rests if rest < period], f"a multiple of {period}"
    if period == 1 or rests == [0]:
        return multiple if period > 1 else None
    if rests == list(range(len(rests))):
        return f"{multiple}, or up to {len(rests) - 1} more"
    if rests == [0, *range(period - len(rests) + 1, period)]:
        return f"{multiple}, or up to {len(rests) - 1} less"
    runs = [[rest for _, rest in run] for _, run in groupby(enumerate(rests), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return f"{multiple}, plus {listed(words).replace(' and ', ' or ')}" if len(runs) <= _LISTED else None


def _relation(condition: Condition) -> str:
    left, right = map(dim_text.show, condition[1:])
    if condition.relation == "at-most" and isinstance(condition.left, int):
        return f"{right} must be at least {left}"
    return {
        "equal": f"{left} must equal {right}",
        "at-most": f"{left} must be at most {right}",
        "multiple": f"{left} must be a multiple of {right}",
        "broadcast": f"{left} must equal {right}, unless one of them is 1",
        "one-or-equal": f"{left} must equal {right}, or be 1",
    }[condition.relation]
