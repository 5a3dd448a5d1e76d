"""`onnx-lsp server`."""

import click


@click.command("server")
@click.option("--stdio", is_flag=True, expose_value=False, help="Talk over standard input and output (the default).")
@click.option("--clientProcessId", hidden=True, expose_value=False)  # some clients pass it; `initialize` has it too
def command() -> None:
    """Start the language server."""
    from onnx_lsp.server.main import serve

    raise SystemExit(serve())
