"""Steps as they are written on a command line, a shell's or an editor's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnx_lsp.api.bindings import sizes_in
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.passes.steps.registry import Part, all_steps, step_options
from onnx_lsp.targets.catalog import Target

StepWords = tuple[str, list[str]]  # a step or one of its options, and the words after it


def split_steps(given: Iterable[str]) -> tuple[list[StepWords], list[str]]:
    """Returns the steps in their order, and all other words."""
    steps: list[StepWords] = []
    rest: list[str] = []
    words = rest
    for word in given:
        flag, has_value, value = word.partition("=")
        if flag.startswith("--") and (step := all_steps().get(flag[2:])):
            if not (steps and steps[-1][0] == step.name and step.takes in (dict[str, int], dict[str, object])):
                steps.append((step.name, []))
            words = steps[-1][1] if step.takes or has_value else rest
            words += [value] if has_value else []
        elif flag.startswith("--") and flag[2:] in step_options():
            steps.append((flag[2:], words := [value] if has_value else []))
        else:
            words = rest if word.startswith("-") or (steps and _is_complete(*steps[-1])) else words
            words.append(word)
    return steps, rest


def _is_complete(name: str, words: list[str]) -> bool:
    return name in all_steps() and len(words) == all_steps()[name].argument.word_count


def value_of(name: str, words: list[str]) -> Any:
    """Returns a step's argument. What does not fit is passed on as it is, and refused with what the step takes."""
    takes = all_steps()[name].takes if name in all_steps() else None
    if takes == tuple[str, str] and words:
        return [as_document(word).text for word in words]
    if takes in (str, Target, Part) and len(words) == 1:
        return words[0]
    if takes == dict[str, object] and words:
        return _pairs_in(name, words)
    if takes is int and len(words) == 1 and words[0].isascii() and words[0].isdigit():
        return int(words[0][:20])
    return sizes_in(words) if takes == dict[str, int] and words else words or None


def _pairs_in(step: str, words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, has_value, value in (word.partition("=") for word in words):
        if not has_value or name in pairs:
            cause = f"`{name}` is given twice" if has_value else f"`{name}` has no `=`"
            raise OnnxLspError(f"--{step} takes {all_steps()[step].argument.words}, but {cause}")
        pairs[name] = value
    return pairs
