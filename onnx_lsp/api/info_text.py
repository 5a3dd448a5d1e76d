"""The parts of `onnx-lsp info` in words, for the terminal and for the page."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping

from onnx_lsp.api.informing import Info, Survey
from onnx_lsp.api.target_summaries import TargetInfo
from onnx_lsp.graph.model.blocks.sections import Section
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.assumptions import settle
from onnx_lsp.graph.shapes.axis_names import AxisNames, named
from onnx_lsp.graph.shapes.expressions import Dim, from_atom, from_terms, symbols_of, terms_of
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.requirements import ranges_in, requirements
from onnx_lsp.graph.shapes.size_ranges import within
from onnx_lsp.lint.analysis.breakdown import USUAL_SIZE
from onnx_lsp.lint.analysis.contents import table_of_contents
from onnx_lsp.lint.analysis.costs import Cost
from onnx_lsp.lint.project.run_results import percent
from onnx_lsp.text.syntax.spelling import counted, duration, listed, printable, rounded, shortened

_ROWS = 40
_LISTED = 10
_LONGEST_FORMULA = 160
_LONGEST_KEY, _LONGEST_VALUE = 40, 80
_NEGLIGIBLE = 0.001


def facts(survey: Survey, info: Info) -> list[tuple[str, str]]:
    """Each with its heading, which is empty on further lines."""
    weights = [
        f"{_with_unit(size, 'B')} {element}"
        for element, size in info.weight_bytes.items()
        if size * 100 > sum(info.weight_bytes.values())
    ]
    scope, names = survey.scope, AxisNames(survey.scope)
    ranges = ranges_in(requirements(scope.conditions))

    def type_of(fact: Fact) -> str:
        fact = fact.substitute(named)
        return names.in_text(str(fact.replace(shape=fact.shape and tuple(within(ranges, size) for size in fact.shape))))

    sections = {
        "model": [", ".join(_summary(survey, info))],
        "metadata": _metadata(survey, info),
        "inputs": _interface({name: type_of(scope.fact(name)) for name in info.inputs}),
        "outputs": _interface(
            {each.name: type_of(fact) for each, fact in zip(scope.graph.outputs, scope.results, strict=True)}
        ),
        "sizes": _at_most([f"not met: {each}" if each.holds is False else str(each) for each in info.conditions]),
        "parameters": [rounded(info.parameters) + (f" ({', '.join(weights)})" if weights else "")],
        "data files": _at_most([f"{name} ({_with_unit(size, 'B')})" for name, size in info.data_files.items()]),
        "highest rank": [] if info.highest_rank is None else [str(info.highest_rank)],
        "multiply-adds": _amount(survey, survey.cost, "", names),
        "peak activations": _amount(survey, survey.peak, "B", names),
        "time": [f"{duration(info.seconds)} in a default session"] if info.seconds is not None else [],
        "figures are at": _sizes(survey, [survey.cost.known, survey.peak.known], names),
        "targets": _targets(info.targets),
        "errors": _errors(survey, info),
    }
    return [("" if at else heading, line) for heading, lines in sections.items() for at, line in enumerate(lines)]


def _summary(survey: Survey, info: Info) -> Iterator[str]:
    in_bodies = info.nodes - len(survey.scope.graph.nodes)
    yield counted(info.nodes, "node") + (f" ({in_bodies:,} in bodies)" if in_bodies else "")
    # onnxruntime's tools import every domain that they know.
    used = {"", *(callee.domain for graph in survey.snapshot.tree.graphs for callee in graph.callees)}
    if opsets := [f"{domain} {version}".strip() for domain, version in info.opsets.items() if domain in used]:
        yield f"opset {', '.join(opsets)}"
    if info.ir_version is not None:
        yield f"IR version {info.ir_version}"
    if info.producer:
        yield f"from {shortened(info.producer, _LONGEST_VALUE)}"


def _metadata(survey: Survey, info: Info) -> list[str]:
    header = survey.scope.graph.header
    entries = (header.get(key) for key in ("doc_string", "domain", "model_version")) if header else ()
    pairs = [*((entry.key, str(entry.value)) for entry in entries if entry and entry.value), *info.metadata.items()]
    return _at_most([f"{_cut(key, _LONGEST_KEY)}: {_cut(value, _LONGEST_VALUE)}" for key, value in pairs], _ROWS // 2)


def _cut(text: str, length: int) -> str:
    """A list of labels has a line for each."""
    return shortened(printable(" ".join(text.split(maxsplit=length))[: length + 1]), length)


def _errors(survey: Survey, info: Info) -> list[str]:
    first = next((finding for finding in survey.snapshot.findings if finding.severity == "error"), None)
    if first is None:
        return []
    cause = f"line {survey.snapshot.context.line(first.span.start)}: {shortened(first.message, _LONGEST_FORMULA)}"
    return [f"{info.errors:,}, which `onnx-lsp check` shows", cause]


def _targets(targets: list[TargetInfo]) -> list[str]:
    titles = [f"{target.name} {target.release}".rstrip() for target in targets]
    width = max(map(len, titles), default=0)
    lines = [f"{title:<{width}}  {_verdict(target)}" for title, target in zip(titles, targets, strict=True)]
    if names := [target.spelt for target in targets if target.refused or target.unknown or target.notes]:
        lines.append(f"`onnx-lsp check --target {','.join(names)}` gives the places and the reasons")
    if refusing := next((target for target in targets if target.verdict == "refused"), None):
        lines.append(f"`onnx-lsp edit --target {refusing.spelt}` rewrites what is refused")
    return lines


def _verdict(target: TargetInfo) -> str:
    lists = {"refuses": target.refused, "cannot tell for": target.unknown}
    parts = [f"{words} {listed(subjects)}" for words, subjects in lists.items() if subjects]
    plain = "supported" if target.verdict == "supported" else "cannot tell, since some nodes are faulty or unchecked"
    if target.real_run:
        return "; ".join([*(parts or [target.verdict]), target.real_run, *target.notes])
    source = ["by its documentation"] if target.is_documented_only else []
    return "; ".join([*(parts or [plain]), *target.notes, *source])


def _at_most(lines: list[str], most: int = _LISTED) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1:,} more"]


def _interface(values: Mapping[str, str]) -> list[str]:
    """Those that differ only in a number, as the caches of layers do, share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, type_ in values.items():
        groups.setdefault((re.sub("[0-9]+", "*", name) if len(values) > _LISTED else name, type_), []).append(name)
    titles = [
        f"{key} \N{MULTIPLICATION SIGN}{len(names)}" if names[1:] else names[0] for (key, _), names in groups.items()
    ]
    width = min(max(map(len, titles), default=0), 40)
    return _at_most([f"{title:<{width}}  {type_}" for title, (_, type_) in zip(titles, groups, strict=True)])


def _with_unit(count: int, unit: str) -> str:
    return f"{rounded(count)}{' ' * (count < 1000)}{unit}".strip()


def _amount(survey: Survey, cost: Cost, unit: str, names: AxisNames) -> list[str]:
    """Spells an amount as a figure, and as the formula that holds around it, without its negligible terms."""
    figure, value = survey.breakdown.figure, survey.breakdown.value
    amount = settle(cost.known, lambda small, large: value(small) <= value(large))
    text = ("" if cost.is_whole else "at least ") + _with_unit(figure(cost.known), unit)
    if isinstance(amount, int):
        return [text]
    terms = terms_of(amount).items()
    kept = [(m, factor) for m, factor in terms if figure(from_terms({m: abs(factor)})) >= _NEGLIGIBLE * figure(amount)]
    products = (
        dim_text.show(dims.substitute(from_terms({m: 2}), named)).removeprefix("2 * ") if m else "" for m, _ in kept
    )
    parts = (
        " * ".join(filter(None, (rounded(abs(f)), product))) for product, (_, f) in zip(products, kept, strict=True)
    )
    formula = "".join(f" {'-' if f < 0 else '+'} {part}" for part, (_, f) in zip(parts, kept, strict=True))
    formula = names.in_text(formula.removeprefix(" +").strip())
    return [text, f"≈ {formula}"] if len(formula) <= _LONGEST_FORMULA else [text]


def _made_by_data(survey: Survey, amounts: Iterable[Dim]) -> list[str]:
    symbols = {symbol for amount in amounts for symbol in symbols_of(amount) if symbol not in survey.breakdown.sizes}
    return sorted(dim_text.show(from_atom(symbol)) for symbol in symbols)


def _sizes(survey: Survey, amounts: list[Dim], names: AxisNames) -> list[str]:
    sizes = {
        **survey.inference.environment.dims,
        **{s.name: n for s, n in survey.breakdown.sizes.items() if s.kind in ("model", "anonymous")},
    }
    lines = (
        [", ".join(f"{names.for_name(name)} = {size:,}" for name, size in list(sizes.items())[:_LISTED])]
        if sizes
        else []
    )
    if others := _made_by_data(survey, amounts):
        which = f"{others[0]} = " if len(others) == 1 else f"{len(others):,} sizes at "
        lines.append(f"{which}{USUAL_SIZE}, as a guess, since the data decides that")
    return lines


def block_table(survey: Survey, depth: int | None) -> list[list[str]]:
    """Its first row is the heading. Empty if the model has no blocks."""
    breakdown, seconds = survey.breakdown, survey.seconds(survey.breakdown.everything)

    def size_of(section: Section) -> float:
        nodes = section.nodes
        return max(breakdown.importance(nodes), (survey.seconds(nodes) or 0) / seconds if seconds else 0)

    def weight_of(section: Section) -> float:
        is_slow = seconds and (survey.seconds(section.nodes) or 0) >= seconds / 100
        return math.inf if is_slow else breakdown.parameters(section.nodes) + breakdown.work(section.nodes)

    def share(part: float, total: float) -> str:
        return "" if not part else percent(part / total) if part >= total / 100 else "<1%"

    def rows() -> Iterator[list[str]]:
        entries = table_of_contents(survey.hierarchy, size_of, weight_of, _ROWS, depth)
        for entry in entries:
            nodes = [part for section in entry.sections for part in section.nodes]
            parameters, work, spent = breakdown.parameters(nodes), breakdown.work(nodes), survey.seconds(nodes) or 0
            figures = [
                rounded(parameters) if parameters else "",
                rounded(work) if work else "",
                share(work, breakdown.totals[2]),
            ]
            timed = [duration(spent), share(spent, seconds)] if seconds else []
            yield [
                entry.title,
                f"{sum(section.node_count for section in entry.sections):,}",
                *figures,
                *timed,
                entry.kind,
            ]

    heading = ["block", "nodes", "parameters", "multiply-adds", "", *(["time", ""] if seconds else []), ""]
    return [heading, *body] if (body := list(rows())) else []


def operator_counts(info: Info, most: int) -> str:
    counts = [f"{name} {count:,}" for name, count in info.operators.items()]
    return ", ".join([*counts[:most], *([f"and {len(counts) - most:,} more"] if len(counts) > most else [])])
