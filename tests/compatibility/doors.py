"""The command line and the server of whichever `onnx_lsp` is imported, reached as any user reaches them."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import onnx_lsp

ROOT = Path(onnx_lsp.__file__).resolve().parent.parent
PATIENCE_SECONDS = 300
_COMMAND = [sys.executable, "-m", "onnx_lsp"]


def _environment():
    return os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}


def command_line(folder, *arguments, status=0):
    """What it prints."""
    options = {"capture_output": True, "encoding": "utf-8", "timeout": PATIENCE_SECONDS}
    done = subprocess.run([*_COMMAND, *arguments], cwd=folder, env=_environment(), check=False, **options)
    assert done.returncode == status, f"{arguments}: {done.stderr}"
    return done.stdout


@contextlib.contextmanager
def server(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*_COMMAND, "server"], cwd=folder, env=_environment(), **pipes) as process:
        (watchdog := threading.Timer(PATIENCE_SECONDS, process.kill)).start()
        try:
            yield Client(process)
        finally:
            watchdog.cancel()
            process.kill()


class Client:
    """Plain JSON, so that no library adds or drops a field."""

    def __init__(self, process):
        self._process, self._requests = process, 0
        self.edits = []  # that the server asked for
        actions = {"codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}}}
        answer = self.request("initialize", capabilities={"workspace": {"applyEdit": True}, "textDocument": actions})
        self.capabilities = answer["capabilities"]
        self._send(method="initialized", params={})

    def open(self, path, text):
        document = {"uri": path.as_uri(), "languageId": "onnxtxt", "version": 0, "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": document})
        return {"uri": path.as_uri()}

    def execute(self, name, **argument):
        return self.request("workspace/executeCommand", command=f"onnx-lsp.{name}", arguments=[argument])

    def request(self, method, **params):
        self._requests += 1
        self._send(id=self._requests, method=method, params=params)
        while "method" in (message := self._receive()):
            if message["method"] == "workspace/applyEdit":
                self.edits.append(message["params"]["edit"])
                self._send(id=message["id"], result={"applied": True})
        assert "error" not in message, f"{method}: {message['error']}"
        return message["result"]

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _receive(self):
        headers = {}
        while line := self._process.stdout.readline().strip():
            name, _, value = line.lower().partition(b":")
            headers[name] = value
        assert headers, "the server has stopped"
        return json.loads(self._process.stdout.read(int(headers[b"content-length"])))
