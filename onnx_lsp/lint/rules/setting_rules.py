"""Settings and `ignore` comments that cannot be used. `analysis/` reports them."""

from onnx_lsp.lint.findings.catalog import rule

rule(
    "bad-setting",
    "warning",
    """
    A setting has an unknown key or a value of the wrong kind.

    It is left out, and the other settings still apply. A directive holds one line of TOML, so strings need quotes.
    """,
    bad="# onnx-lsp: dim = { N = 2 }\ng (float[N] x) => (float[N] y) { y = Relu (x) }",
    good="# onnx-lsp: dims = { N = 2 }\ng (float[N] x) => (float[N] y) { y = Relu (x) }",
)

rule(
    "untrusted-path",
    "error",
    """
    A settings file or a directive names a file outside the project, or a model in a searched folder is a link to one.

    The file is not read, since a model from a stranger could otherwise show or compare your private files. Move it into
    the project, name it on the command line, or use `--trust`. In an editor, trust the workspace.
    """,
    bad='# onnx-lsp: reference = "../private.onnx"\ng (float[2] x) => (float[2] y) { y = Relu (x) }',
    good="g (float[2] x) => (float[2] y) { y = Relu (x) }",
)

rule(
    "unused-ignore",
    "hint",
    """
    An `ignore[…]` comment has nothing to ignore.

    The comment covers its own line or, if it stands alone, the next line of code.
    """,
    bad="g (float[2] x) => (float[2] y) { y = Relu (x) }  # onnx-lsp: ignore[unknown-operator]",
    good="g (float[2] x) => (float[2] y) { y = Reloo (x) }  # onnx-lsp: ignore[unknown-operator]",
)
