"""`onnx-lsp edit`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import click

from onnx_lsp.cli.options import force_option, target_option, threshold_options, trust_option


class _Command(click.Command):
    """Every registered step is an option. Their order counts, which click would not keep."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from onnx_lsp.api.step_words import split_steps

        steps, rest = split_steps(args)
        left = super().parse_args(ctx, rest)
        ctx.params["steps"] = steps
        return left

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from onnx_lsp.passes.steps.registry import all_steps

        with formatter.section("Steps"):
            formatter.write_dl(
                (
                    " ".join([f"--{name} {step.argument.words}".strip(), *map("[--{} NODE...]".format, step.options)]),
                    f"{step.title}.",
                )
                for name, step in sorted(all_steps().items())
            )


@click.command("edit", cls=_Command, options_metavar="")
@click.argument("model", type=click.Path(path_type=Path, allow_dash=True), metavar="MODEL STEP... -o FILE")
@target_option
@click.option(
    "--sample",
    "samples",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Verify on this, or on each in this folder. Repeatable.",
)
@click.option("--no-verify", is_flag=True, help="Do not run each step against the model before it.")
@threshold_options
@force_option
@trust_option
def command(
    model: Path,
    target: Path,
    samples: tuple[Path, ...],
    no_verify: bool,
    force: bool,
    trust: bool,
    steps: list[tuple[str, list[str]]],
    **thresholds: dict[str, float],
) -> None:
    """Change a model in any format. The steps apply in the order given.

    FILE may be MODEL. If a step is refused, nothing is written and the status is 2.
    """
    from onnx_lsp.api.editing import edit_document
    from onnx_lsp.api.step_words import value_of
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import print_model, progress_bar, report
    from onnx_lsp.cli.run import monitored
    from onnx_lsp.files.workspace.saving import format_of_target
    from onnx_lsp.running.runtimes.worker_client import WorkerClient
    from onnx_lsp.text.syntax.spelling import counted

    if not steps:
        raise click.UsageError("Give a step, such as --fix.")
    if target != Path("-"):
        format_of_target(target)
    values, given = [(name, value_of(name, words)) for name, words in steps], [each.absolute() for each in samples]
    with monitored() as monitor, nullcontext() if no_verify else WorkerClient(monitor) as worker:
        document = files.read(model, force=force)
        edited = edit_document(
            document, values, force=force, worker=worker, samples=given, thresholds=thresholds, trust=trust
        )
    with progress_bar(f"Writing {target.name}") as progress:
        saved = None if target == Path("-") else edited.saved_as(target, progress)
    if saved is None:
        print_model(edited.text)
    errors = [found.message for found in edited.errors]
    report(saved, edited.notes, [f"it has {counted(len(errors), 'error')}; the first: {errors[0]}"] if errors else [])
