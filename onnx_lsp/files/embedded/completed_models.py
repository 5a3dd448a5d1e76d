"""Code that completes a model after parsing it, which makes some gaps in the text no faults."""

from __future__ import annotations

import re

_ADDS = r"s?(?:\.(?:append|extend|add|insert|update)\b|\[[^\]\n]*\]\s*=(?!=))"
_EXCUSES = {
    rf"(?:initializer|input|node){_ADDS}|initializers\s*=|register_initializer|mutable_graph|add_(?:node|initializer)"
    r"|(?:_branch|\bbody)(?:\s*=|\",)\s*[\w.]+\s*[,)]": ("undefined-name", "unused-value"),
    rf"attribute{_ADDS}|add_attribute": ("missing-attribute",),
    rf"function{_ADDS}|functions\s*=|add_functions": ("unknown-function", "unknown-operator"),
    r"[Rr]egister_?[Ss]chema": ("unknown-operator",),
    rf"opset_import{_ADDS}|add_opset_import": ("missing-import",),
    r"[Ii]nfer(?!ence)|[Ss]hape_?[Ii]nference": ("missing-type", "unknown-rank"),
}


def excused_by(code: str) -> frozenset[str]:
    """The rules to leave out. `code` is the function around the text, in Python or C++."""
    return frozenset(rule for sign, rules in _EXCUSES.items() if re.search(sign, code) for rule in rules)
