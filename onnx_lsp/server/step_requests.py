"""What the user wants of `onnx-lsp.edit`. What the command's argument leaves open, the user is asked."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from lsprotocol import types as lsp

from onnx_lsp.api.bindings import sizes_in, thresholds_in
from onnx_lsp.api.step_arguments import is_an_array_file
from onnx_lsp.api.step_words import split_steps, value_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import is_text
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.files.workspace.safe_writes import free_name
from onnx_lsp.files.workspace.saving import format_of_target
from onnx_lsp.files.workspace.stamps import stamp_of
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import scope_of
from onnx_lsp.ide.actions.steps import names_of
from onnx_lsp.ide.target_choices import target_choices
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import Choice, Part, Step, all_steps, step_named, step_options
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs, are_texts
from onnx_lsp.server.uris import path_of
from onnx_lsp.targets.catalog import Target, is_a_file
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span

_THRESHOLDS = ("min-snr", "min-cosine", "max-error")


@dataclass
class StepRequest:
    steps: list[tuple[str, Any]]  # with their options among them
    scope: str | None = None
    selection: list[str] = field(default_factory=list)  # the nodes for each step that names none
    samples: list[Path] = field(default_factory=list)
    thresholds: dict[str, Any] = field(default_factory=dict)
    verify: bool = True
    force: bool = False
    target: Path | None = None  # None changes the text in the editor
    stamp: str | None = None  # of the target, when the user chose it

    @property
    def is_target_changed(self) -> bool:
        return self.target is not None and str(stamp_of(self.target)) != self.stamp

    @property
    def title(self) -> str:
        titles = [all_steps()[name].title for name, _ in self.steps if name in all_steps()]
        return "; then ".join([titles[0], *(title[0].lower() + title[1:] for title in titles[1:])])

    def as_argument(self, view: View) -> dict[str, Any]:
        """Returns the argument of a command that does the same again, with the answers that the user gave."""
        files = {"sample": list(map(str, self.samples)), "target": self.target and str(self.target)}
        flags = {"scope": self.scope, "verify": self.verify, "force": self.force}
        chosen = {"selection": self.selection, "stamp": self.stamp}
        return {"uri": view.uri, "steps": self.steps, **chosen, **files, **flags, **self.thresholds}


class _Flags(argparse.ArgumentParser):
    """Reads the flags of `onnx-lsp edit` that are no steps, from an editor's command line."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("-o", "--output-file", dest="output")
        self.add_argument("--no-verify", dest="verify", action="store_false", default=None)
        self.add_argument("--force", action="store_true", default=None)
        for flag in ("sample", *_THRESHOLDS):
            self.add_argument(f"--{flag}", dest=flag, action="append")

    def error(self, message: str) -> NoReturn:
        raise OnnxLspError(message)


async def request_of(server: Server, view: View, given: dict[str, Any]) -> StepRequest | None:
    """Gives None if the user dismisses a question."""
    dialogs, given = Dialogs(server, view), dict(given)
    _require_kinds(given)
    if not (given.get("steps") or given.get("step") or given.get("words")):
        titles = {step.title: name for name, step in sorted(all_steps().items(), key=lambda each: each[1].title)}
        title = await dialogs.pick("Change the model", [Choice(title, f"--{name}") for title, name in titles.items()])
        if title is None:
            return None
        given["step"] = titles.get(title, title)
    request = StepRequest(_steps_in(server, given), given.get("scope"), list(given.get("selection") or ()))
    request.verify, request.force = given.get("verify") is not False, bool(given.get("force"))
    request.thresholds = {name: given[name] for name in _THRESHOLDS if name in given}
    samples = given.get("sample") or []
    request.samples = [file_named(view, each, given) for each in (samples if isinstance(samples, list) else [samples])]
    _take_named_target(view, request, given)
    selection = view.span(server.structure(given["range"], lsp.Range)) if given.get("range") else Span(0, 0)
    for position, (name, value) in enumerate(request.steps):
        if value is None and given.get("here"):
            offers = step_named(name).offers(view.snapshot.model, selection)
            value = next((each.argument for each in offers), None)
        if isinstance(value, dict) and None in value.values():
            value = await _pairs(dialogs, step_named(name), list(value))
        elif value is not None or not (name in step_options() or step_named(name).takes):
            request.steps[position] = name, _with_its_path(view, name, value, given)
            continue
        elif name in all_steps() and step_named(name).takes == list[NodeHandle] and _selects(view, selection, request):
            continue
        else:
            value = await _argument(dialogs, view, name)
        if value is None:
            return None
        request.steps[position] = name, _with_its_path(view, name, value, {})  # an answer counts from the model
    return await _with_its_files(dialogs, view, request, given)


def _with_its_path(view: View, name: str, value: Any, given: dict[str, Any]) -> Any:
    """The files that an argument names do not lie where the server was started."""
    step = all_steps().get(name)
    if step and step.reads_arrays and isinstance(value, dict):
        return {
            key: str(file_named(view, each, given)) if is_an_array_file(each) else each for key, each in value.items()
        }
    if (
        step
        and isinstance(value, str)
        and (is_a_file(value) if step.takes is Target else step.takes is Part and not is_text(value))
    ):
        return str(file_named(view, value, given))
    return value


def _require_kinds(given: dict[str, Any]) -> None:
    for key in ("scope", "folder", "target"):
        if not isinstance(given.get(key), str | None):
            raise OnnxLspError(f"`{key}` takes a text")
    for key in ("ask", "selection"):
        if not are_texts(given.get(key) or []):
            raise OnnxLspError(f"`{key}` takes a list of names")


def _selects(view: View, span: Span, request: StepRequest) -> bool:
    """Gives the request the nodes in the span, and says whether it has a selection."""
    if span.start < span.end and (selected := view.selected_nodes(span)):
        request.scope, request.selection = scope_of(selected[0]), names_of(view.snapshot.model.nodes_of(*selected))
    return bool(request.selection)


def _steps_in(server: Server, given: dict[str, Any]) -> list[tuple[str, Any]]:
    """Returns the steps in any of the argument's forms. The flags among its `words` become keys of the argument."""
    if steps := given.get("steps"):
        return _with_a_step(server.structure(steps, list[tuple[str, Any]]))
    name = given.get("step") and step_named(str(given["step"])).name
    if words := given.get("words"):
        found, rest = split_steps([*([f"--{name}"] if name else []), *server.structure(words, list[str])])
        flags = {key: value for key, value in vars(_Flags().parse_args(rest)).items() if value is not None}
        given |= {key: thresholds_in(value) if key in _THRESHOLDS else value for key, value in flags.items()}
        return _with_a_step([(each, value_of(each, its_words)) for each, its_words in found])
    asked = given.get("ask") or ()
    options = [(flag, given.get(flag)) for flag in step_named(str(name)).options if flag in given or flag in asked]
    return [(str(name), given.get("value")), *options]


def _with_a_step(steps: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    if not [step_named(name) for name, _ in steps if name not in step_options()]:
        raise OnnxLspError("give a step, such as --simplify")
    return steps


async def _argument(dialogs: Dialogs, view: View, name: str) -> Any:
    model = view.snapshot.model
    if name in step_options():
        return await dialogs.pick_many(f"The nodes for --{name}", choices_for(name, model))
    step = step_named(name)
    if step.takes == tuple[str, str]:
        pattern = await dialogs.text("The nodes to replace, such as: y = Relu (x)")
        replacement = pattern and await dialogs.text("The nodes to put in their place", pattern)
        return value_of(name, [pattern, replacement]) if pattern and replacement else None
    choices = choices_for(name, model)
    if step.takes == dict[str, int]:
        return await _sizes(dialogs, step, choices, dict(model.bound_sizes))
    if step.takes == dict[str, object]:
        names = await dialogs.pick_many(step.title, choices) if step.choices else [await dialogs.text("The key")]
        return await _pairs(dialogs, step, list(filter(None, names or ()))) or None
    if step.takes is Part:
        return await _part(dialogs, view, step)
    if step.takes is Target:
        return await dialogs.pick(step.title, target_choices(view))
    if step.takes in (int, str):
        word = await (dialogs.pick(step.title, choices) if step.choices else dialogs.text(step.argument.words))
        return None if word is None else value_of(name, [word])
    return await dialogs.pick_many(step.title, choices) or None


async def _pairs(dialogs: Dialogs, step: Step, names: list[str]) -> dict[str, str] | None:
    pairs = {}
    for name in names:
        question, suggested = step.question.format(name), name if step.name == "rename" else ""
        if (value := await dialogs.text(question, suggested)) is None:
            return None
        pairs[name] = value
    return pairs


async def _part(dialogs: Dialogs, view: View, step: Step) -> str | None:
    folder, typed, other = view.snapshot.host.folder, "Type some nodes…", "Choose another file…"
    beside = (
        [path for path in sorted(folder.glob("*.onnx*")) if format_of_name(path) and path != view.path]
        if folder
        else []
    )
    chosen = await dialogs.pick(step.title, [Choice(typed), *(Choice(path.name) for path in beside), Choice(other)])
    if chosen == other:
        return str(path) if (path := await dialogs.file_to_read("Choose the model to join", beside)) else None
    return await dialogs.text("The nodes, such as: label = ArgMax <axis = 1> (y)") if chosen == typed else chosen


async def _sizes(dialogs: Dialogs, step: Step, choices: list[Choice], bound: dict[str, int]) -> dict[str, int] | None:
    sizes: dict[str, int] = {}
    for name in await dialogs.pick_many(step.title, choices, bound) or ():
        if (size := await dialogs.text(f"The size of {name}", str(bound.get(name, 1)))) is None:
            return None
        sizes |= sizes_in([f"{name}={size}"])
    return sizes or None


def choices_for(name: str, model: Model) -> list[Choice]:
    """Returns what a step, or one of a step's options, could take in this model."""
    if name in step_options():
        operators = sorted({node.operator for node in model.nodes()})
        return [*(Choice(each, "every such node") for each in operators), *_blocks_and_nodes(model)]
    step = step_named(name)
    if step.choices is None and step.takes == list[NodeHandle]:
        return list(_blocks_and_nodes(model))
    return list(step.choices(model)) if step.choices else []


def _blocks_and_nodes(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    blocks = (block for block in model.hierarchy(main).root.walk() if block.path and len(block.nodes) > 1)
    yield from (Choice(block.path, f"a block of {counted(len(block.nodes), 'node')}") for block in blocks)
    nodes = [node for node in model.nodes_of(main) if node.operator != "Constant"]
    yield from map(Choice, names_of(nodes), (node.operator for node in nodes))


async def _with_its_files(
    dialogs: Dialogs, view: View, request: StepRequest, given: dict[str, Any]
) -> StepRequest | None:
    asked = given.get("ask") or ()
    needs_samples = any(name in all_steps() and step_named(name).promise == "unseen" for name, _ in request.steps)
    if needs_samples and ("sample" in asked or not request.samples):
        if not (samples := await _real_samples(dialogs, view)):
            return None
        request.samples = samples
    elif "sample" in asked:
        likely = list(dict.fromkeys((*view.snapshot.settings.sample, *samples_beside(view))))
        if (sample := await dialogs.file_to_read("Choose the sample (.npz, .npy or .json)", likely)) is None:
            return None
        request.samples = [sample]
    if "min-snr" in asked or (needs_samples and not request.thresholds and not given.get("sample")):
        if (word := await dialogs.text("The least signal-to-noise ratio of each output, in decibels", "30")) is None:
            return None
        request.thresholds["min-snr"] = thresholds_in([word])
    is_editable = view.is_own_text and view.client.applies_edits
    if request.target and request.is_target_changed:
        title, like = f"{request.target.name} has changed since you chose it. Save the result as", request.target
        suggested = free_name(like, like.stem, like.suffix)
    elif request.target is None and view.path and not is_editable:
        stem = "_".join((view.path.stem, *(name for name, _ in request.steps if name in all_steps())))
        title, suggested = "Save the result as", free_name(view.path, stem, view.path.suffix)
    else:
        suggested = None
    if suggested:
        if (target := await dialogs.file_to_write(title, suggested)) is None:
            return None
        _set_target(request, target)
    if is_editable and request.target and view.path and real_path(request.target) == real_path(view.path):
        request.target = None  # the editor has that file, so the step is an edit
    return request


def samples_beside(view: View) -> list[Path]:
    folder = view.snapshot.host.folder
    return _samples_in(folder) if folder else []


def _samples_in(folder: Path) -> list[Path]:
    return [path for pattern in ("*.npz", "*.npy", "*sample*.json") for path in sorted(folder.glob(pattern))]


async def _real_samples(dialogs: Dialogs, view: View) -> list[Path] | None:
    """Offers the setting's samples, those beside the model, and each folder of them that lies there."""
    folder, other = view.snapshot.host.folder, "Choose a file in another folder of samples…"
    inner = sorted(each for each in folder.iterdir() if each.is_dir() and not each.is_symlink()) if folder else []
    sets = {
        "The samples of the settings": list(view.snapshot.settings.sample),
        "Those beside the model": samples_beside(view),
    }
    sets |= {f"{each.name}/": _samples_in(each) for each in inner}
    choices = [Choice(label, counted(len(files), "file")) for label, files in sets.items() if len(files) > 1]
    chosen = await dialogs.pick("The real samples to quantise with", [*choices, Choice(other)])
    if chosen == other:
        return [path.parent] if (path := await dialogs.file_to_read("Choose any of the samples", [])) else None
    return [folder / chosen] if folder and chosen and chosen.endswith("/") else sets.get(chosen or "")


def _take_named_target(view: View, request: StepRequest, given: dict[str, Any]) -> None:
    """A client has asked before it gives a `target` that exists. Nobody has for the `-o` among some words."""
    if named := given.get("output") or given.get("target"):
        _set_target(request, target := file_named(view, named, given))
        request.stamp = given.get("stamp") or request.stamp
        if given.get("output") and given.get("replace") is not True and os.path.lexists(target):
            raise OnnxLspError(f"{target} exists; add ! to replace it")


def _set_target(request: StepRequest, target: Path) -> None:
    format_of_target(target)  # so that no proof is made in vain
    request.target, request.stamp = target, str(stamp_of(target))


def file_named(view: View, name: object, given: dict[str, Any]) -> Path:
    """A relative path starts at the argument's `folder`, or else at the model's."""
    folder = Path(given.get("folder") or view.snapshot.host.folder or "")
    # `Path.expanduser` would raise for an unknown user, whose `~name` a shell leaves as it is.
    if "\0" in str(name) or not (path := path_of(str(name)) or folder / os.path.expanduser(str(name))).is_absolute():  # noqa: PTH111
        raise OnnxLspError(f"{name} names no file; give a full path")
    return path
