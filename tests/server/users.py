"""Someone who changes a model in an editor, for the tests of steps."""

from pathlib import Path

from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits
from tests.server.wire import at, within
from tests.support import HEADER

CAPABILITIES = {
    "workspace": {"applyEdit": True},
    "window": {"showDocument": {"support": True}, "workDoneProgress": True},
    "textDocument": {
        "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}},
        "publishDiagnostics": {"codeDescriptionSupport": True},
    },
}
ASK, BUTTONS, MESSAGE = "onnx/ask", "window/showMessageRequest", "window/showMessage"
RELU = HEADER + "g (float[N,2] x) => (float[N,2] y) {\n  t = Identity (x)\n  y = Relu (t)\n}\n"
WAITING = """
import time, pathlib
from onnx_lsp.api import proving
prove = proving.Prover.prove
def waiting(*arguments):
    time.sleep(0.5)
    while not pathlib.Path("go on").exists():
        time.sleep(0.02)
    return prove(*arguments)
proving.Prover.prove = waiting
"""


class User:
    """One open model, in a client of ours, or with `dialogs=False` in any other."""

    def __init__(self, wire, name, text=None, *, dialogs=True):
        self.wire, self.path, self.version = wire, Path(name).absolute(), 0
        self.uri, options = self.path.as_uri(), {"readingText": True, "dialogs": dialogs}
        wire.initialize(capabilities=CAPABILITIES, rootUri=Path.cwd().as_uri(), initializationOptions=options)
        if text:
            self.path.write_text(text)
        is_binary = name.endswith(".onnx")
        self.text = wire.result("onnx/readingText", {"uri": self.uri})["text"] if is_binary else self.path.read_text()
        wire.open(self.uri, self.text)

    def will_answer(self, *answers, method=ASK):
        self.wire.replies[method] = [{"result": each} for each in answers]

    def do(self, name, **argument):
        return self.run({"command": f"onnx-lsp.{name}", "arguments": [{"uri": self.uri, **argument}]})

    def run(self, command):
        """Executes a command, and applies its edits as an editor would."""
        known = len(self.wire.sent("workspace/applyEdit"))
        answer = self.wire.execute(command)
        for params in self.wire.sent("workspace/applyEdit")[known:]:
            self.apply(params["edit"])
        return answer

    def apply(self, edit):
        source = Source(self.text)
        offsets = lambda range_: (source.offset(*range_[end].values(), "utf-16") for end in ("start", "end"))  # noqa: E731
        self.type(
            apply_edits(self.text, [Edit(Span(*offsets(e["range"])), e["newText"]) for e in edit["changes"][self.uri]])
        )

    def type(self, text):
        self.text, self.version = text, self.version + 1
        document = {"uri": self.uri, "version": self.version}
        self.wire.send("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def line_of(self, part):
        return self.text[: self.text.index(part)].count("\n")

    def actions_at(self, part):
        place = self.line_of(part), self.text.splitlines()[self.line_of(part)].index(part)
        return {each["title"]: each for each in self.wire.result("onnx/actions", within(place, place, self.uri))}

    def begin(self, **argument):
        """Starts a step in a server that is WAITING, and returns the token of its progress."""
        command = {"command": "onnx-lsp.edit", "arguments": [{"uri": self.uri, **argument}]}
        self.wire.send("workspace/executeCommand", command, id="step")
        found = self.wire.receive(lambda m: m.get("method") == "$/progress" and m["params"]["value"].get("cancellable"))
        return found["params"]["token"]

    def finish(self):
        self.wire.result("onnx/dimensions", at(0, 0, self.uri))  # by its answer, the server has seen all typing
        Path("go on").touch()
        return self.wire.answer("step")["result"]

    def last(self, method):
        self.wire.result("onnx/dimensions", at(0, 0, self.uri))  # by its answer, all earlier messages have come
        return self.wire.sent(method)[-1]

    def verdicts(self):
        found = self.wire.result("onnx/verdicts", at(0, 0, self.uri))
        return {each["command"]["title"]: each["command"] for each in found}

    def errors(self):
        found = self.wire.result("textDocument/codeLens", at(0, 0, self.uri)) and self.last(
            "textDocument/publishDiagnostics"
        )
        assert found["uri"] == self.uri
        return [each["code"] for each in found["diagnostics"] if each["severity"] == 1]
