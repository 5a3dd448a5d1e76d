"""What a step is, and how it is found and called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, TypeVar, get_type_hints

from onnx_lsp.discovery import import_modules_of, load_installed_plugins
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import chosen_nodes
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.syntax.spelling import did_you_mean
from onnx_lsp.text.syntax.text import Span

Function = TypeVar("Function", bound=Callable[..., None])
# What is verified: that the results are the same, close, close on real samples that the step has not seen, or those of
# each row alone. None promises nothing.
Promise = Literal["same", "close", "unseen", "rows"] | None


class Offer(NamedTuple):
    """A code action at some place of the text."""

    title: str
    argument: Any = None
    is_incidental: bool = False  # it is offered nearly everywhere, so nobody should work it out in advance


class Choice(NamedTuple):
    """One of the model's own names, or a number, that a picker shows for a step's argument."""

    label: str  # as it would be written on the command line
    detail: str = ""


class Part(NamedTuple):
    """Another model, or some nodes. Its external data lies among the weights of the model that is changed."""

    name: str  # for messages
    model: Model


Offers = Callable[[Model, Span], Iterable[Offer]]
Choices = Callable[[Model], Iterable[Choice]]


class Argument(NamedTuple):
    words: str  # on the command line
    wanted: str  # in Python and JSON
    fits: Callable[[Any], bool]
    word_count: int | None = None  # None for any


def _are_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(name, str) for name in value)


def _are_sizes(value: Any) -> bool:
    return isinstance(value, Mapping) and all(hasattr(n, "__index__") and 0 <= n < 1 << 63 for n in value.values())


def _are_pairs(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and bool(value)
        and all(isinstance(k, str) and k and v is not None for k, v in value.items())
    )


# By the annotation of a step's second parameter.
_ARGUMENTS = {
    None: Argument("", "no value", lambda value: value in (None, True)),
    int: Argument("N", "a whole number", lambda value: type(value) is int, 1),
    str: Argument("TEXT", "one text", lambda value: isinstance(value, str), 1),
    Target: Argument(
        "TARGET", "the name of a target, or the path of its file", lambda value: isinstance(value, Target), 1
    ),
    dict[str, int]: Argument("NAME=SIZE...", "sizes by name, each a whole number, 0 or more", _are_sizes),
    Part: Argument("PART", "one model, or one text with a graph or nodes", lambda value: isinstance(value, Part), 1),
    dict[str, object]: Argument("NAME=VALUE...", "a value for each of some names", _are_pairs),
    list[str]: Argument("NAME...", "a list of names", _are_names),
    tuple[str, str]: Argument(
        "PATTERN REPLACEMENT", "two texts", lambda value: _are_names(value) and len(value) == 2, 2
    ),
    list[NodeHandle]: Argument("NODE...", "a list of nodes, by label or result", _are_names),
}


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    function: Callable[..., None]
    kind: str  # of its code actions
    offers: Offers
    promise: Promise
    words: str  # for its argument, where those of its type say too little
    choices: Choices | None = None  # for nodes, the default is all blocks and nodes
    on_a_block: str = ""  # the title of its action on a whole block, with `{}` for that block
    moves_text: bool = False  # it changes no arithmetic, so its code action is a plain edit, which runs nothing
    reads_arrays: bool = False  # each value in its argument is JSON, an .npy file or an array
    question: str = "The value for {}"  # that an editor asks for each name in its argument

    @cached_property
    def takes(self) -> Any:
        parameters = inspect.getfullargspec(self.function).args
        return get_type_hints(self.function)[parameters[1]] if len(parameters) > 1 else None

    @cached_property
    def options(self) -> list[str]:
        """Its keyword-only parameters, as flags spell them. Each takes names."""
        return [name.replace("_", "-") for name in inspect.getfullargspec(self.function).kwonlyargs]

    @property
    def argument(self) -> Argument:
        argument = _ARGUMENTS[self.takes]
        return argument._replace(words=self.words or argument.words)

    def run(self, edit: Editor, argument: Any = None, **options: Any) -> None:
        self.function(edit, *(() if self.takes is None else (argument,)), **options)

    def run_as_asked(
        self, edit: Editor, value: Any, options: Mapping[str, Any] | None = None, scope: str | None = None
    ) -> None:
        """With values from outside, which are checked first. It takes its own from among the options."""
        own = {flag: given for flag, given in (options or {}).items() if flag in self.options}
        names = {flag.replace("-", "_"): [given] if isinstance(given, str) else given for flag, given in own.items()}
        if not all(given in ([], ()) or _are_names(given) for given in names.values()):
            raise OnnxLspError(f"`{next(iter(own))}` takes a list of names")
        value = [value] if isinstance(value, str) and self.argument.word_count != 1 else value
        if not self.argument.fits(value):
            raise OnnxLspError(f"`{self.name}` takes {self.argument.wanted}")
        self.run(
            edit, chosen_nodes(edit.model, value, scope=scope) if self.takes == list[NodeHandle] else value, **names
        )


_steps: dict[str, Step] = {}


def step(
    name: str,
    title: str,
    *,
    kind: str = "",
    offers: Offers | None = None,
    promise: Promise = "same",
    words: str = "",
    choices: Choices | None = None,
    on_a_block: str = "",
    moves_text: bool = False,
    reads_arrays: bool = False,
    question: str = "The value for {}",
) -> Callable[[Function], Function]:
    """Registers a function of an Editor and at most one argument. Without an argument, it is offered everywhere."""

    def register(function: Function) -> Function:
        def everywhere(model: Model, selection: Span) -> Iterable[Offer]:
            if (main := model.main) and main.graph.nodes.span and _steps[name].takes is None:
                yield Offer(title, is_incidental=selection.start > main.origin + main.graph.nodes.span.start)

        where = kind or f"source.{name}", offers or everywhere
        _steps[name] = Step(
            name, title, function, *where, promise, words, choices, on_a_block, moves_text, reads_arrays, question
        )
        return function

    return register


@cache
def all_steps() -> dict[str, Step]:
    import_modules_of("onnx_lsp.passes.steps")
    load_installed_plugins()
    return _steps


def is_a_step(name: str) -> bool:
    """Says whether a step or an option has the name. It loads no plugin, since one may be asking."""
    import_modules_of("onnx_lsp.passes.steps")
    return name in _steps or any(name in each.options for each in _steps.values())


def step_named(name: str) -> Step:
    if name not in all_steps():
        raise OnnxLspError(f"there is no step `{name}`{did_you_mean(name, all_steps())}")
    return all_steps()[name]


def step_options() -> dict[str, list[str]]:
    """Returns the steps that each option belongs to."""
    steps = all_steps()
    return {flag: [n for n in steps if flag in steps[n].options] for step in steps.values() for flag in step.options}
