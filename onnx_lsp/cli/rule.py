"""`onnx-lsp rule`."""

from __future__ import annotations

import sys

import click

from onnx_lsp.errors import OnnxLspError


@click.command("rule")
@click.argument("code", required=False)
@click.option("--markdown", is_flag=True, help="Write Markdown: with no CODE, the reference of all rules.")
def command(code: str | None, markdown: bool) -> None:
    """List the rules, or explain one."""
    from onnx_lsp.lint.rules import manual
    from onnx_lsp.text.syntax.spelling import did_you_mean

    rules = {rule.code: rule for rule in manual.rules_in_order()}
    if code is not None and code not in rules:
        raise OnnxLspError(f"there is no rule `{code}`{did_you_mean(code, rules) or '; `onnx-lsp rule` lists them'}")
    if markdown:
        sys.stdout.buffer.write((manual.explanation(rules[code]) if code else manual.rules_page()).encode())
    elif code and sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(manual.explanation(rules[code])))
    elif code:
        click.echo(manual.explanation(rules[code]), nl=False)
    else:
        width = max(map(len, rules))
        for rule in rules.values():
            click.echo(f"{rule.code:<{width}}  {rule.severity:<7}  {rule.summary}")
