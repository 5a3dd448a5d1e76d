import re
import textwrap
from pathlib import Path

from onnx_lsp.api.checking import check_document
from onnx_lsp.files.embedded.hosts import HOST_LANGUAGES
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.text.syntax.text import Source

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
_MARKED = re.compile("«(.*?)»", re.DOTALL)


def check_host(name, text):
    """Assert that errors and warnings cover just what stands between « and », and return them."""
    text = textwrap.dedent(text).replace("HEADER", HEADER)
    source = Source(_MARKED.sub(r"\1", text))
    spans = [(mark.start() - 2 * i, mark.end() - 2 * i - 2) for i, mark in enumerate(_MARKED.finditer(text))]
    expected = [tuple(number + 1 for at in span for number in source.position(at)) for span in spans]
    found = [d for d in check_document(Document(source.text, Path(name)), ()) if d.severity != "hint"]
    places = [(d.line, d.column, d.location.end_line, d.location.end_column) for d in found]
    assert places == expected, "\n".join(map(str, [*found, text]))
    return found


def snippets(language, text):
    return list(HOST_LANGUAGES[language].snippets_in(text))
