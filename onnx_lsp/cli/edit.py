"""`onnx-lsp edit`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from onnx_lsp.cli.options import force_option, sizes_in, target_option, threshold_options


class _Command(click.Command):
    """Every registered transformation is an option. Their order counts, which click would not keep."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from onnx_lsp.transforms.registry import step_options, transformations

        steps: list[tuple[str, list[str]]] = []
        rest: list[str] = []
        words = rest
        for word in args:
            flag, has_value, value = word.partition("=")
            if flag.startswith("--") and (step := transformations().get(flag[2:])):
                if not (steps and steps[-1][0] == step.name and step.takes == dict[str, int]):
                    steps.append((step.name, []))
                words = steps[-1][1] if step.takes or has_value else rest
                words += [value] if has_value else []
            elif flag.startswith("--") and flag[2:] in step_options():
                steps.append((flag[2:], words := [value] if has_value else []))
            else:
                words = rest if word.startswith("-") or (steps and _is_complete(*steps[-1])) else words
                words.append(word)
        left = super().parse_args(ctx, rest)
        ctx.params["steps"] = steps
        return left

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from onnx_lsp.transforms.registry import transformations

        with formatter.section("Steps"):
            formatter.write_dl(
                (
                    " ".join([f"--{name} {step.argument.words}".strip(), *map("[--{} NODE...]".format, step.options)]),
                    f"{step.title}.",
                )
                for name, step in sorted(transformations().items())
            )


def _is_complete(name: str, words: list[str]) -> bool:
    from onnx_lsp.transforms.registry import transformations

    return name in transformations() and len(words) == transformations()[name].argument.word_count


def _value_of(name: str, words: list[str]) -> Any:
    """What does not fit is passed on as it is, and refused with what the step takes."""
    from onnx_lsp.transforms.registry import transformations
    from onnx_lsp.workspace.documents import as_document

    takes = transformations()[name].takes if name in transformations() else None
    if takes == tuple[str, str]:
        return [as_document(word).text for word in words]
    if takes is str and len(words) == 1:
        return words[0]
    if takes is int and len(words) == 1 and words[0].isascii() and words[0].isdigit():
        return int(words[0][:20])
    return sizes_in(words) if takes == dict[str, int] and words else words or None


@click.command("edit", cls=_Command, options_metavar="")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True), metavar="MODEL STEP... -o FILE")
@target_option
@click.option("--sample", "samples", multiple=True, type=click.Path(path_type=Path), help="Verify on this. Repeatable.")
@click.option("--no-verify", is_flag=True, help="Do not run each step against the model before it.")
@threshold_options
@force_option
def command(
    model: Path,
    target: Path,
    samples: tuple[Path, ...],
    no_verify: bool,
    force: bool,
    steps: list[tuple[str, list[str]]],
    **thresholds: dict[str, float],
) -> None:
    """Change a model in any format. The steps apply in the order given.

    FILE may be MODEL. If a step is refused, nothing is written and the status is 2.
    """
    from onnx_lsp.api.editing import edit_document
    from onnx_lsp.cli import files
    from onnx_lsp.cli.run import monitored
    from onnx_lsp.cli.writing import progress_bar, report
    from onnx_lsp.runtime.bench import Bench
    from onnx_lsp.syntax.spelling import counted
    from onnx_lsp.workspace.saving import format_of_target

    if not steps:
        raise click.UsageError("Give a step, such as --fix.")
    if target != Path("-"):
        format_of_target(target)
    values, given = [(name, _value_of(name, words)) for name, words in steps], [each.absolute() for each in samples]
    with monitored() as monitor, nullcontext() if no_verify else Bench(monitor) as bench:
        document = files.read(model, force=force)
        edited = edit_document(document, values, force=force, bench=bench, samples=given, thresholds=thresholds)
    with progress_bar(f"Writing {target.name}") as progress:
        saved = None if target == Path("-") else edited.saved_as(target, progress)
    if saved is None:
        click.echo(edited.text.encode(errors="replace"), nl=False)
    errors = [found.message for found in edited.errors]
    report(saved, edited.notes, [f"it has {counted(len(errors), 'error')}; the first: {errors[0]}"] if errors else [])
