"""The parts of `onnx-lsp info` in words, for the terminal and for the page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from onnx_lsp.analysis.breakdown import USUAL_SIZE
from onnx_lsp.analysis.contents import table_of_contents
from onnx_lsp.api.inferring import ValueType
from onnx_lsp.api.informing import Info, Survey
from onnx_lsp.api.target_summaries import TargetInfo
from onnx_lsp.project.run_results import percent
from onnx_lsp.shapes import dim_text
from onnx_lsp.shapes.expressions import Dim, from_atom, from_terms, symbols_of, terms_of
from onnx_lsp.syntax.spelling import counted, listed, rounded
from onnx_lsp.targets.catalog import target_named

_ROWS = 40
_LISTED = 10
_LONGEST_FORMULA = 160
_NEGLIGIBLE = 0.001


def facts(survey: Survey, info: Info) -> list[tuple[str, str]]:
    """Each with its heading, which is empty on further lines."""
    opsets = ", ".join(f"{domain} {version}".strip() for domain, version in info.opsets.items())
    weights = [
        f"{_with_unit(size, 'B')} {element}"
        for element, size in info.weight_bytes.items()
        if size * 100 > sum(info.weight_bytes.values())
    ]
    peak, is_whole = survey.peak
    sections = {
        "model": [
            ", ".join(
                filter(
                    None,
                    (
                        counted(info.nodes, "node"),
                        opsets and f"opset {opsets}",
                        info.producer and f"from {info.producer}",
                    ),
                )
            )
        ],
        "inputs": _interface(info.inputs),
        "outputs": _interface(info.outputs),
        "sizes": _at_most([f"not met: {each}" if each.holds is False else str(each) for each in info.conditions]),
        "parameters": [rounded(info.parameters) + (f" ({', '.join(weights)})" if weights else "")],
        "multiply-adds": _amount(survey, survey.cost.known, "", is_whole=survey.cost.is_whole),
        "peak activations": _amount(survey, peak, "B", is_whole=is_whole),
        "time": [f"{_milliseconds(info.seconds)} in a default session"] if info.seconds is not None else [],
        "figures are at": _sizes(survey, [survey.cost.known, peak]),
        "targets": _targets(info.targets),
        "errors": [f"{info.errors:,}, which `onnx-lsp check` shows"] if info.errors else [],
    }
    return [("" if at else heading, line) for heading, lines in sections.items() for at, line in enumerate(lines)]


def _targets(targets: list[TargetInfo]) -> list[str]:
    titles = [f"{target.name} {target.release}" for target in targets]
    width = max(map(len, titles), default=0)
    lines = [f"{title:<{width}}  {_verdict(target)}" for title, target in zip(titles, targets, strict=True)]
    if names := [_as_flag(target) for target in targets if target.refused or target.unknown or target.notes]:
        lines.append(f"`onnx-lsp check --target {','.join(names)}` gives the places and the reasons")
    return lines


def _as_flag(target: TargetInfo) -> str:
    return target.name if target_named(target.name).release == target.release else f"{target.name}=={target.release}"


def _verdict(target: TargetInfo) -> str:
    lists = {"refuses": target.refused, "cannot tell for": target.unknown}
    parts = [f"{words} {listed(subjects)}" for words, subjects in lists.items() if subjects]
    plain = "supported" if target.verdict == "supported" else "cannot tell, since some nodes are faulty or unchecked"
    source = ["by its documentation"] if target.is_documented_only else []
    return "; ".join([*(parts or [plain]), *target.notes, *source])


def _at_most(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _LISTED else [*lines[: _LISTED - 1], f"and {len(lines) - _LISTED + 1:,} more"]


def _interface(values: Mapping[str, ValueType]) -> list[str]:
    """Those that differ only in a number, as the caches of layers do, share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, type_ in values.items():
        groups.setdefault((re.sub("[0-9]+", "*", name) if len(values) > _LISTED else name, str(type_)), []).append(name)
    titles = [
        f"{key} \N{MULTIPLICATION SIGN}{len(names)}" if names[1:] else names[0] for (key, _), names in groups.items()
    ]
    width = min(max(map(len, titles), default=0), 40)
    return _at_most([f"{title:<{width}}  {type_}" for title, (_, type_) in zip(titles, groups, strict=True)])


def _with_unit(count: int, unit: str) -> str:
    return f"{rounded(count)}{' ' * (count < 1000)}{unit}".strip()


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def _amount(survey: Survey, amount: Dim, unit: str, *, is_whole: bool) -> list[str]:
    """As a figure, and as a formula without its negligible terms."""
    figure, terms = survey.breakdown.figure, terms_of(amount).items()
    text = ("" if is_whole else "at least ") + _with_unit(figure(amount), unit)
    if isinstance(amount, int):
        return [text]
    kept = [(m, factor) for m, factor in terms if figure(from_terms({m: abs(factor)})) >= _NEGLIGIBLE * figure(amount)]
    parts = (
        " * ".join(filter(None, (rounded(abs(f)), dim_text.show(from_terms({m: 2})).removeprefix("2 * ") if m else "")))
        for m, f in kept
    )
    formula = "".join(f" {'-' if f < 0 else '+'} {part}" for part, (_, f) in zip(parts, kept, strict=True))
    formula = formula.removeprefix(" +").strip()
    return [text, f"≈ {formula}"] if len(formula) <= _LONGEST_FORMULA else [text]


def _made_by_data(survey: Survey, amounts: Iterable[Dim]) -> list[str]:
    symbols = {symbol for amount in amounts for symbol in symbols_of(amount) if symbol not in survey.breakdown.sizes}
    return sorted(dim_text.show(from_atom(symbol)) for symbol in symbols)


def _sizes(survey: Survey, amounts: list[Dim]) -> list[str]:
    sizes = {
        **survey.inference.environment.dims,
        **{s.name: n for s, n in survey.breakdown.sizes.items() if s.kind == "model"},
    }
    lines = [", ".join(f"{name} = {size:,}" for name, size in list(sizes.items())[:_LISTED])] if sizes else []
    if others := _made_by_data(survey, amounts):
        which = f"{others[0]} = " if len(others) == 1 else f"{len(others):,} sizes at "
        lines.append(f"{which}{USUAL_SIZE}, as a guess, since the data decides that")
    return lines


def block_table(survey: Survey, depth: int | None) -> list[list[str]]:
    """Its first row is the heading. Empty if the model has no blocks."""
    breakdown, seconds = survey.breakdown, survey.seconds(survey.hierarchy.root.nodes)

    def size_of(nodes: list[int]) -> float:
        return max(breakdown.importance(nodes), (survey.seconds(nodes) or 0) / seconds if seconds else 0)

    def share(part: float, total: float) -> str:
        return "" if not part else percent(part / total) if part >= total / 100 else "<1%"

    def rows() -> Iterator[list[str]]:
        entries = table_of_contents(survey.hierarchy, lambda series: size_of(series.nodes), _ROWS, depth)
        for entry in entries:
            nodes = [index for series in entry.series for index in series.nodes]
            parameters, work, spent = breakdown.parameters(nodes), breakdown.work(nodes), survey.seconds(nodes) or 0
            figures = [
                rounded(parameters) if parameters else "",
                rounded(work) if work else "",
                share(work, breakdown.totals[2]),
            ]
            timed = [_milliseconds(spent), share(spent, seconds)] if seconds else []
            yield [entry.title, f"{len(nodes):,}", *figures, *timed, entry.kind]

    heading = ["block", "nodes", "parameters", "multiply-adds", "", *(["time", ""] if seconds else []), ""]
    return [heading, *body] if (body := list(rows())) else []


def operator_counts(info: Info, most: int) -> str:
    counts = [f"{name} {count:,}" for name, count in info.operators.items()]
    return ", ".join([*counts[:most], *([f"and {len(counts) - most:,} more"] if len(counts) > most else [])])
