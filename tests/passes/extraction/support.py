import textwrap

import numpy as np
import onnx

import onnx_lsp
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.passes.comparison.comparing import compare_models
from onnx_lsp.passes.comparison.options import Side
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Span
from tests.random_models import run


def clean(text):
    return textwrap.dedent(text).lstrip("\n")


def checked(text):
    """The model as onnx reads it, once onnx's full check and ours have passed it."""
    model = onnx.parser.parse_model(text)
    onnx.checker.check_model(model, full_check=True)
    assert [str(found) for found in onnx_lsp.check(text) if found.severity == "error"] == []
    return model


def cut(text, *arguments, **options):
    """A part that is valid, and whose text the tests can look into."""
    part = onnx_lsp.extract(clean(text), *arguments, **options)
    checked(part.text)
    assert part.problems == ()
    return part


def computed(text, **inputs):
    arrays = {name: np.array(value, None if isinstance(value, bool) else np.float32) for name, value in inputs.items()}
    return [result.tolist() for result in run(onnx.parser.parse_model(text), arrays)]


def selection(text):
    """The snapshot of a text, and the site and nodes between the two `$` that were in it."""
    text = clean(text)
    snapshot = analyze_document(Document(text.replace("$", "")))
    return snapshot, *selected_nodes(snapshot.tree, Span(text.index("$"), text.rindex("$") - (text.count("$") > 1)))


def isomorphic(first, second):
    return compare_models(Side(parse(first)), Side(parse(second))).isomorphic
