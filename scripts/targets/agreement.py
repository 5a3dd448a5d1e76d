"""Holds our verdicts against a real runtime's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import onnx

import onnx_lsp
from onnx_lsp.targets.problems import REFUSALS, UNKNOWN_SUPPORT
from scripts.targets.cases import Case
from scripts.targets.runtimes import Runtime


@dataclass
class Agreement:
    """Each list has a line for each case."""

    agreed: int = 0
    agreed_refusals: int = 0
    false_refusals: list[str] = field(default_factory=list)
    missed_refusals: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    @property
    def share(self) -> float:
        """An unknown case counts against us."""
        return self.agreed / (self.agreed + len(self.false_refusals) + len(self.missed_refusals) + len(self.unknown))

    def __str__(self) -> str:
        lists = {
            "false refusals": self.false_refusals,
            "missed refusals": self.missed_refusals,
            "unknown": self.unknown,
        }
        lines = [f"{title}: {line}" for title, lines in lists.items() for line in lines]
        counts = ", ".join(f"{len(lines)} {title}" for title, lines in lists.items())
        return "\n".join(
            [
                *lines,
                f"{self.share:.1%} agree: {self.agreed:,} cases, {self.agreed_refusals:,} of them refused; {counts}",
            ]
        )


def our_verdict(model: onnx.ModelProto, target: str) -> tuple[bool | None, str]:
    """Whether it runs, and why not. An error says nothing of a target, since one may run a faulty model."""
    findings = onnx_lsp.check(model, target=target)
    if refusal := next((each for each in findings if each.code in REFUSALS), None):
        return False, refusal.message
    doubts = (each for each in findings if each.code in (UNKNOWN_SUPPORT, "not-checked") or each.severity == "error")
    return (None, doubt.message) if (doubt := next(doubts, None)) else (True, "")


def compare(runtime: Runtime, cases: Iterable[Case]) -> Agreement:
    result = Agreement()
    for case in cases:
        ours, reason = our_verdict(case.model, f"{runtime.name}=={runtime.release}")
        theirs = runtime.answer(case.model, case.feeds)
        if ours == theirs.runs:
            result.agreed += 1
            result.agreed_refusals += not ours
        elif ours is None:
            result.unknown.append(f"{case.name} ({'runs' if theirs.runs else 'fails'}): {reason}")
        elif ours:
            result.missed_refusals.append(f"{case.name}: {' '.join(theirs.message.split())[-300:]}")
        else:
            result.false_refusals.append(f"{case.name}: {reason}")
    return result
