"""The server leans on parts of pygls that an upgrade may change without notice."""

import ast
from operator import attrgetter

import pytest
from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from tests.compatibility.doors import ROOT

# Of pygls's protocol object, each with what we take it to be before `initialize`.
RELIED_ON = {
    "_converter": lambda found: found.structure({"line": 1, "character": 2}, lsp.Position) == lsp.Position(1, 2),
    "_request_futures": lambda found: found == {},
    "_send_data": callable,
    "_shutdown": lambda found: found is False,
    "_workspace": lambda found: found is None,
    "fm.builtin_features": lambda found: {
        lsp.TEXT_DOCUMENT_DID_OPEN,
        lsp.TEXT_DOCUMENT_DID_CHANGE,
        lsp.TEXT_DOCUMENT_DID_CLOSE,
        lsp.WORKSPACE_EXECUTE_COMMAND,
    }.issubset(found),
    "fm.commands": lambda found: found == {},
}


@pytest.mark.parametrize("name", RELIED_ON)
def test_pygls_still_has(name):
    assert RELIED_ON[name](attrgetter(name)(LanguageServer("test", "0").protocol))


def test_the_list_is_that_of_the_server():
    """A private attribute that the server uses and never defines is another library's."""
    used, defined = set(), set()
    for path in (ROOT / "onnx_lsp" / "server").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                defined.add(node.name)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(".fm"):
                used.add(f"fm.{node.attr}")
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
    assert used - defined - {"_exit", "_replace", "_asdict", "_fields"} == set(RELIED_ON)  # those are Python's own
