"""Views of small texts, for a client that can do everything and for one that declares nothing."""

from lsprotocol import converters
from lsprotocol import types as lsp

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Edit, Span, apply_edits
from tests.support import analysis

MARKDOWN = ["markdown", "plaintext"]
RICH_CAPABILITIES = converters.get_converter().structure(
    {
        "textDocument": {
            "hover": {"contentFormat": MARKDOWN},
            "completion": {
                "completionItem": {"snippetSupport": True, "documentationFormat": MARKDOWN},
                "completionItemKind": {"valueSet": list(range(1, 26))},
            },
            "signatureHelp": {
                "signatureInformation": {
                    "documentationFormat": MARKDOWN,
                    "parameterInformation": {"labelOffsetSupport": True},
                }
            },
            "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
            "foldingRange": {"lineFoldingOnly": True},
            "publishDiagnostics": {"versionSupport": True, "relatedInformation": True},
            "rename": {"prepareSupport": True},
        }
    },
    lsp.ClientCapabilities,
)
RICH, PLAIN = Client(RICH_CAPABILITIES), Client()

MODEL = """\
# onnx-lsp: dims = { past = 2 }
<ir_version: 10, opset_import: ["" : 21, "local" : 1], doc_string: "Doc">
main (float[batch,"größe 😀"] x, float[past,"past + batch"] cache, bool flag, seq(float[batch]) s) => (float[batch,?] y)
<float16[2] half = {15360, 16384}, string word = {"}"}, float[4] far = ["location" : "w.bin"], float[batch,?] "/a/sum">
{
  ["/a/Add"] "/a/sum" = Add (x, x)
  "/a/b/wide" = Cast <to: int = 11> ("/a/sum")
  one = Constant <value = int64[1] {1}> ()
  left, , right = Split <axis = 0, num_outputs = 3> (x)  # onnx-lsp: ignore[unused-value]
  picked = If (flag) <
    then_branch = yes () => (float[batch,?] t) { t = Relu ("/a/sum") },
    else_branch = no () => (float[batch,?] e) {
      e = local.Scale <factor = 2.0> (x)
    }
  >
  y = local.Scale (picked)
}
<domain: "local", opset_import: ["" : 21]>
Scale <factor: float = 1.0> (x) => (out) {
  k = Constant <value_float: float = @factor> ()
  out = Mul (x, k)
}
"""


def view_of(text, client=RICH, path=None, **fields):
    return View(analysis(text, path), path=path, client=client, **fields)


def at(text, client=RICH, path=None):
    """The view of a text, and the position of the `$0` that was in it."""
    view = View(analyze_document(Document(text.replace("$0", ""), path)), path=path, client=client)
    return view, view.position(text.index("$0"))


def marked(text, before, client=RICH):
    """The same, with the cursor at the `|` of a piece of the text."""
    assert before.replace("|", "") in text
    return at(text.replace(before.replace("|", ""), before.replace("|", "$0"), 1), client)


def everything(view):
    return view.range(Span(0, len(view.snapshot.text)))


def text_in(view, range_):
    return view.span(range_).of(view.snapshot.text)


def edited(view, text_edits):
    return apply_edits(view.snapshot.text, [Edit(view.span(edit.range), edit.new_text) for edit in text_edits])
