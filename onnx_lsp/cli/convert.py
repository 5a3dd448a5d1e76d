"""`onnx-lsp convert`."""

from __future__ import annotations

from pathlib import Path

import click

from onnx_lsp.cli.options import force_option


@click.command("convert")
@click.argument("source", type=click.Path(path_type=Path, allow_dash=True), metavar="IN")
@click.argument("target", type=click.Path(path_type=Path, allow_dash=True), metavar="OUT")
@click.option("--external-data", is_flag=True, help="Put large weights in OUT.data, even if they fit in OUT.")
@force_option
def command(source: Path, target: Path, external_data: bool, force: bool) -> None:
    """Convert a model between text, binary, protobuf text and JSON.

    The suffix of OUT picks the format: .onnxtxt, .onnx, .textproto or .json. With `-` for OUT, the text is printed.
    It reads its large weights from the files of IN.
    """
    from onnx_lsp.cli import files
    from onnx_lsp.cli.output_files import print_model, progress_bar, report
    from onnx_lsp.files.workspace.detaching import detached
    from onnx_lsp.files.workspace.saving import format_of_target, save_document
    from onnx_lsp.files.workspace.tidying import tidied
    from onnx_lsp.text.syntax.spelling import printable

    if target == Path("-"):
        document = tidied(files.read(source, force=force), keeps_literals=True)
        print_model(detached(document.text, document.weights_or_folder()).text)
        return
    is_text = format_of_target(target) == "text"
    with progress_bar(f"Writing {printable(target.name)}") as progress:
        document = files.read(source, force=force)
        document = tidied(document) if is_text or external_data else document
        saved = save_document(document, target, progress=progress, external_data=external_data)
    report(saved)
