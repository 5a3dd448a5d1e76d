"""A bare client that edits one document in a real server."""

import json
import subprocess
import sys
import time

import psutil

from onnx_lsp.server.transport import read_messages
from onnx_lsp.text.syntax.text import Edit, Source, Span


class Editor:
    def __init__(self) -> None:
        command = [sys.executable, "-m", "onnx_lsp", "server"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._messages = read_messages(self._process.stdout)
        self._id = self._version = 0
        self.source, self.uri = Source(""), ""
        self.request("initialize", {"capabilities": {"textDocument": {"publishDiagnostics": {"versionSupport": True}}}})
        self._send("initialized", {})
        self.open("untitled:warm-up", "g (float[2] x) => (float[2] y) { y = Add (x, z) }")
        self.hover(38)

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        with self._process:
            self._process.kill()

    @property
    def megabytes(self) -> float:
        return psutil.Process(self._process.pid).memory_info().rss / 1e6

    def _send(self, method: str, params: dict, **more) -> float:
        """Returns the time at which the message began to leave."""
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        start = time.perf_counter()
        self._process.stdin.writelines([b"Content-Length: %d\r\n\r\n" % len(body), body])
        self._process.stdin.flush()
        return start

    def request(self, method: str, params: dict):
        self._id += 1
        self._send(method, params, id=self._id)
        return next(m for m in self._messages if m.get("id") == self._id and "method" not in m)["result"]

    def _await_diagnostics(self, start: float, accept) -> float:
        for message in self._messages:
            params = message.get("params", {})
            is_current = (params.get("uri"), params.get("version")) == (self.uri, self._version)
            if is_current and accept(params["diagnostics"]):
                return time.perf_counter() - start
        raise RuntimeError("the server ended")

    def open(self, uri: str, text: str, accept=lambda found: True) -> float:
        """The seconds until diagnostics that `accept` likes."""
        self.source, self.uri, self._version = Source(text), uri, 0
        item = {"uri": uri, "languageId": "onnxtxt", "version": 0, "text": text}
        return self._await_diagnostics(self._send("textDocument/didOpen", {"textDocument": item}), accept)

    def _position(self, offset: int) -> dict:
        return dict(zip(("line", "character"), self.source.position(offset), strict=True))

    def edit(self, span: Span, text: str, accept=lambda found: True) -> float:
        return self.edit_all([Edit(span, text)], accept)

    def edit_all(self, edits: list[Edit], accept) -> float:
        """In one message, and the last first, as editors send the edits of several cursors."""
        changes = [
            {"range": {"start": self._position(span.start), "end": self._position(span.end)}, "text": text}
            for span, text in sorted(edits, reverse=True)
        ]
        self.source, self._version = self.source.edited(edits), self._version + 1
        params = {"textDocument": {"uri": self.uri, "version": self._version}, "contentChanges": changes}
        return self._await_diagnostics(self._send("textDocument/didChange", params), accept)

    def hover(self, offset: int) -> float:
        params = {"textDocument": {"uri": self.uri}, "position": self._position(offset)}
        start = time.perf_counter()
        if not self.request("textDocument/hover", params):
            raise RuntimeError("no hover")
        return time.perf_counter() - start


def has(code: str, count: int = 1):
    return lambda found: sum(diagnostic["code"] == code for diagnostic in found) >= count


def lacks(code: str):
    return lambda found: not has(code)(found)
