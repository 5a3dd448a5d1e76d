"""What onnx.parser refuses or misreads."""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnx_lsp import limits
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, replacement
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.proto.carried import COMMENT_START
from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.text import Span

_GOOD = "g (float[2] x) => (float[2] y) { y = Relu (x) }"
_NESTED = "seq(" * (limits.NESTING + 1) + "float" + ")" * (limits.NESTING + 1)
_ESCAPE = re.compile(r"\\([\s\S])")

rule(
    "syntax-error",
    "error",
    """
    The text does not follow ONNX's syntax.

    Reading resumes at the next node or declaration, and a half-typed node still defines its results.
    """,
    bad="g (float[2] x) => (float[2] y) { y = Relu (x }",
    good=_GOOD,
)
rule(
    "unreadable-file",
    "error",
    """
    The file holds no model that can be read.

    It is empty, cut short, not UTF-8, or of another kind than its name says. The message names the cause.
    """,
    bad="# nothing but a comment",
    good=_GOOD,
)
rule(
    "limit-exceeded",
    "error",
    """
    The input is past one of the stated limits.

    The limits lie above what real models need, and keep a broken or hostile file from using up time and memory.
    """,
    bad=f"g ({_NESTED} x) => (float[2] y) {{ y = Relu (x) }}",
    good=_GOOD,
)
rule(
    "slash-comment",
    "warning",
    """
    A comment starts with `//`.

    onnx-mlir's test files use these, but `onnx.parser` reads only `#` comments. It is reported once a file.
    """,
    bad=f"// rectify\n{_GOOD}",
    good=f"# rectify\n{_GOOD}",
)
rule(
    "byte-order-mark",
    "warning",
    """
    The file starts with a byte order mark.

    Some editors write this invisible character, and `onnx.parser` stops at it. Save the file as plain UTF-8.
    """,
    bad=f"{tokens.BYTE_ORDER_MARK}{_GOOD}",
    good=_GOOD,
)
rule(
    "misread-body-name",
    "warning",
    """
    A body has a name that `onnx.parser` takes for something else.

    A quoted name is read as a string, a type's name as a type, and `inf` or `nan` as a number. `onnx.printer`
    writes such names itself. A body's name has no effect on the result, so any plain word will do.
    """,
    bad="""
    g (bool c) => (bool y) {
      y = If (c) <then_branch = "on-true" () => (bool a) { a = Not (c) },
                  else_branch = other () => (bool b) { b = Not (c) }>
    }
    """,
    good="""
    g (bool c) => (bool y) {
      y = If (c) <then_branch = on_true () => (bool a) { a = Not (c) },
                  else_branch = other () => (bool b) { b = Not (c) }>
    }
    """,
)
rule(
    "string-escape",
    "warning",
    r"""
    A backslash in a string does not do what it does in other languages.

    It only keeps the next character as it is, so `\n` is the letter n. Write a line break as a real line break, and
    a backslash as `\\`.
    """,
    bad=r'g () => (string y) { y = Constant <value_string = "\d+"> () }',
    good=r'g () => (string y) { y = Constant <value_string = "\\d+"> () }',
)


@check
def syntax_problems(context: Context) -> Iterator[Finding]:
    slashes = []
    for span, message, code, suggestion in context.tree.problems:
        if code == "slash-comment":
            slashes.append((span, message))
        elif code == "byte-order-mark":
            yield Finding(
                code, span, message, fixes=(Fix.replacing("Remove the byte order mark", "", span, safe=True),)
            )
        elif code == "misread-body-name":
            name = "body_" + re.sub(r"\W+", "_", tokens.unquote(span.of(context.tree.text)), flags=re.ASCII).strip("_")
            yield Finding(code, span, message, fixes=(Fix.replacing(f"Rename to `{name}`", name, span, safe=True),))
        else:
            yield Finding(code, span, message, fixes=replacement(span, suggestion or None))
    if slashes:
        fix = Fix.replacing("Change all `//` comments to `#`", "#", *(span for span, _ in slashes), safe=True)
        yield Finding("slash-comment", *slashes[0], fixes=(fix,))


@check
def string_escapes(context: Context) -> Iterator[Finding]:
    text, position, found = context.tree.text, 0, 0
    while found <= limits.FINDINGS and (position := text.find("\\", position)) >= 0:
        if text[position + 1 : position + 2] in ('"', "\\"):
            position += 2
            continue
        line = context.source.line_span(context.source.line_of(position))
        # An export has a stack trace on each line.
        is_carried = text.find(COMMENT_START, line.start, position) >= 0
        for token in () if is_carried else tokens.tokenize(text, *line):
            escapes = _ESCAPE.finditer(token.text) if token.kind == "string" else ()
            if escape := next((escape for escape in escapes if escape[1] not in '"\\'), None):
                span, found = Span(*escape.span()).shifted(token.start), found + 1
                message = f"`{escape[0]}` is just `{escape[1]}` here; for a backslash write `\\\\`"
                fix = Fix.replacing("Keep the backslash", f"\\{escape[0]}", span)
                yield Finding("string-escape", span, message, fixes=(fix,))
        position = line.end + 1
