"""Offers in `# onnx-lsp:` directives, and of paths."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from onnx_lsp import limits
from onnx_lsp.files.workspace.formats.kinds import SUFFIXES, TEXT_SUFFIXES
from onnx_lsp.graph.model.dimension_mentions import toml_key
from onnx_lsp.ide.completion.offer import Blank, Kind, Offer, Template
from onnx_lsp.ide.cursor import Cursor
from onnx_lsp.ide.dimensions import dimensions
from onnx_lsp.ide.view import View
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import SEVERITIES
from onnx_lsp.lint.project.settings import KEYS
from onnx_lsp.text.syntax.tokens import quote

_MARK = "onnx-lsp:"
_DIRECTIVE = re.compile(rf"(?:#|//)[ \t]*{_MARK}[ \t]*(?P<key>[\w-]*)(?P<rest>.*)")
_OPENING = re.compile(r"(?:#|//)[ \t]*([\w-]*)")
_WORD = re.compile(r"[\w-]*")
_STRING: Template = ('"', Blank(), '"')
_TABLE: Template = ("{ ", Blank(), " }")
_LIST: Template = ('["', Blank(), '"]')
_VALUES: dict[str, Template] = {
    **dict.fromkeys(("reference", "sample", "compare", "target", "provider"), _STRING),
    **dict.fromkeys(("schemas", "select", "ignore"), _LIST),
    **dict.fromkeys(("dims", "severity"), _TABLE),
}
_SUFFIXES = {
    "reference": (*SUFFIXES, ".py"),
    "schemas": TEXT_SUFFIXES,
    "sample": (".npz", ".json"),
}


def end_of_word(view: View, cursor: Cursor) -> int:
    return cursor.offset + len(_WORD.findall(view.snapshot.text, cursor.offset, cursor.offset + 100)[0])


def directive_parts(view: View, cursor: Cursor) -> Iterator[Offer]:
    start = cursor.offset - len(_WORD.findall(cursor.typed[:-100:-1])[0])
    directive = _DIRECTIVE.search(cursor.typed)
    if directive is None:
        if (opening := _OPENING.fullmatch(cursor.typed)) and _MARK.startswith(opening[1]):
            yield Offer(_MARK, Kind.Keyword, (f"{_MARK} ",), "A setting for this file, or an ignore", start=start)
        return
    key, rest = directive["key"], directive["rest"]
    in_string = rest.count('"') % 2 == 1
    if key in _SUFFIXES and in_string:
        yield from _paths(view, cursor.offset, rest.rpartition('"')[2], _SUFFIXES[key])
    else:
        offers = _values(view, cursor, key, rest, in_string=in_string) if rest else _keys()
        yield from (offer._replace(start=start) for offer in offers)


def _keys() -> Iterator[Offer]:
    yield Offer("ignore[…]", Kind.Keyword, ("ignore[", Blank(), "]"), "Silence a rule on one line.", "", "ignore")
    for key, entry in KEYS.items():
        if key != "exclude":  # it means nothing inside a file
            value = _VALUES.get(key, ("true",) if entry.default is False else ())
            yield Offer(key, Kind.Property, (f"{key} = ", *value), entry.metadata["description"])


def _values(view: View, cursor: Cursor, key: str, rest: str, *, in_string: bool) -> Iterator[Offer]:
    def strings(options: Iterable[str]) -> Iterator[Offer]:
        return (Offer(option, Kind.Value, (option if in_string else quote(option),)) for option in options)

    at_table_key = re.search(r"[{,]\s*[\w-]*$", rest)
    if key == "ignore" and re.fullmatch(r"\[[^\]]*", rest):
        yield from _rules(view, cursor)
    elif key in ("select", "ignore") and "=" in rest and not rest.endswith("]"):
        yield from (o if in_string else o._replace(template=(quote(o.label),)) for o in _rules(view, cursor))
    elif key == "severity" and at_table_key:
        yield from (offer._replace(template=(f"{offer.label} = ",)) for offer in _rules(view, cursor))
    elif key == "severity" and re.search(r'\{.*=\s*"?\w*$', rest):
        yield from strings(SEVERITIES)
    elif key == "dims" and at_table_key:
        names = [each["name"] for each in dimensions(view)]
        yield from (Offer(name, Kind.Unit, (f"{toml_key(name)} = ",)) for name in names if f"{name} =" not in rest)
    elif key in KEYS and re.fullmatch(r'\s*=\s*(?:\[(?:\s*"[^"]*"\s*,)*\s*)?"?[\w-]*', rest):
        yield from strings(KEYS[key].metadata["options"])
        yield from (Offer(flag, Kind.Value) for flag in ("true", "false") if KEYS[key].default is False)


def _rules(view: View, cursor: Cursor) -> Iterator[Offer]:
    """Those with a finding on this line or the next come first."""
    source = view.snapshot.source
    line = source.line_of(cursor.offset)
    near = {f.code for f in view.snapshot.findings if source.line_of(f.span.start) in (line, line + 1)}
    for code, rule in sorted(all_rules().items(), key=lambda pair: (pair[0] not in near - {"bad-setting"}, pair[0])):
        yield Offer(code, Kind.Value, detail=rule.summary)


def data_files(view: View, cursor: Cursor) -> Iterator[Offer]:
    """For the `"location"` of external data."""
    if cursor.typed.startswith('"'):
        closing = '"' if cursor.word.end > cursor.offset else ""  # the replaced text includes it
        for offer in _paths(view, cursor.offset, cursor.prefix, ("",)):
            yield offer._replace(template=(*offer.template, closing))


def _paths(view: View, offset: int, typed: str, suffixes: tuple[str, ...]) -> Iterator[Offer]:
    folder, slash, name = typed.rpartition("/")
    if view.snapshot.host.folder is None:
        return
    try:
        entries = (view.snapshot.host.folder / (folder + slash)).iterdir()
        matching = (entry for entry in entries if name.lower() in entry.name.lower() and entry != view.path)
        found = [(entry.is_dir(), entry) for entry in islice(matching, 10 * limits.COMPLETIONS)]
    except (OSError, ValueError):
        return
    for is_folder, entry in sorted(found):
        if (is_folder or entry.name.endswith(suffixes)) and _is_shown(entry, name):
            label = entry.name + ("/" if is_folder else "")
            yield Offer(label, Kind.Folder if is_folder else Kind.File, (quote(label)[1:-1],), start=offset - len(name))


def _is_shown(entry: Path, typed: str) -> bool:
    return entry.name.isprintable() and (typed.startswith(".") or not entry.name.startswith("."))
