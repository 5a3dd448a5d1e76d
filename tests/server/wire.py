"""A server in a subprocess, and a client of plain JSON, so that no library adds, drops or refuses a field."""

import json
import queue
import subprocess
import sys
import threading

from onnx_lsp.server.transport import read_messages

URI = "untitled:model"
TEXT = "g (float[2] x) => (float[2] y) { y = Relu (x) }"
PUBLISH = "textDocument/publishDiagnostics"


class Wire:
    def __init__(self, prelude=""):
        script = f"{prelude}\nfrom onnx_lsp.cli.main import main\nmain()"
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([sys.executable, "-c", script, "server", "--stdio"], stdin=pipe, stdout=pipe)
        self.received = []
        self.replies = {"workspace/applyEdit": {"result": {"applied": True}}}  # to the server's requests; else null
        self._inbox = queue.Queue()
        threading.Thread(
            target=lambda: [*map(self._inbox.put, read_messages(self.process.stdout))], daemon=True
        ).start()

    def write(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def send(self, method, params=None, **more):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode())

    def receive(self, accept):
        while True:
            self.received.append(message := self._inbox.get(timeout=120))
            if "method" in message and "id" in message:
                reply = self.replies.get(message["method"], {"result": None})
                if isinstance(reply, list):  # one for each request in turn
                    reply = reply.pop(0) if reply else {"result": None}
                self.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())
            if accept(message):
                return message

    def answer(self, id_):
        return self.receive(lambda message: "method" not in message and message["id"] == id_)

    def ask(self, method, params=None):
        self.send(method, params, id=method)
        return self.answer(method)

    def result(self, method, params=None):
        answer = self.ask(method, params)
        assert "error" not in answer, (method, answer["error"])
        return answer["result"]

    def execute(self, command):
        return self.result("workspace/executeCommand", {key: command[key] for key in ("command", "arguments")})

    def sent(self, method):
        """The parameters of each such message from the server so far."""
        return [message.get("params") for message in self.received if message.get("method") == method]

    def initialize(self, **params):
        """The server's capabilities."""
        capabilities = self.result("initialize", {"capabilities": {}, **params})["capabilities"]
        self.send("initialized", {})
        return capabilities

    def open(self, uri, text, language="onnxtxt"):
        self.send(
            "textDocument/didOpen", {"textDocument": {"uri": uri, "languageId": language, "version": 0, "text": text}}
        )

    def diagnostics(self, uri, accept=lambda found: True):
        """The next that are published and that `accept` likes."""

        def is_wanted(message):
            params = message.get("method") == PUBLISH and message["params"]
            return params and params["uri"] == uri and accept(params["diagnostics"])

        return self.receive(is_wanted)["params"]["diagnostics"]

    def start(self, text=TEXT, **params):
        self.initialize(**params)
        self.open(URI, text)
        return self.diagnostics(URI)


def at(line, character, uri=URI):
    return {"textDocument": {"uri": uri}, "position": {"line": line, "character": character}}


def within(start, end, uri=URI):
    """`start` and `end` are (line, character)."""
    return {"textDocument": {"uri": uri}, "range": {"start": at(*start)["position"], "end": at(*end)["position"]}}
