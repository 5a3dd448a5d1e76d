"""Seeded texts that use all of the syntax, and seeded damage to any text. The texts parse, but mean nothing."""

import re
from itertools import pairwise
from pathlib import Path

from onnx_lsp.text.syntax.text import Edit, Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

EXAMPLES = [path.read_text("utf-8") for path in sorted((Path(__file__).parent.parent / "examples").glob("*.onnxtxt"))]
_FLOATS = ["1", "-0", "2.5", "1.", "-1e-3", "3E+4", "inf", "-Infinity", "NaN", "1e-60", "16777217", "3.4028235e38"]
_FLOATS += ["1.00000005960464477539062500001", "0.1", "007"]
_TYPED = [*'"{}()<>[],=:.@?#\n\t-\\é😀/', "\r\n", "=>", "...", "//", " ", "x", "7", "1.5", "float", "float[2]", '""']
_TYPED += ["\n   t = Neg (x)\n", "<axis = 1>", "g () => (y) {", '\n<domain: "d">\nF (a) => (b) {}', "seq(", "{1, 2}"]
_PIECE = re.compile(r'"[^"\n]*"|\w+|\S')


class Writer:
    def __init__(self, chance):
        self.chance, self.pick = chance, chance.choice

    def join(self, *parts):
        gaps = [" "] * 12 + ["\n", "\t", "  ", "\r\n", ' # a "comment\n']
        return "".join(part + self.pick(gaps) for part in parts if part)

    def maybe(self, write, odds=0.4):
        return write() if self.chance.random() < odds else ""

    def several(self, write, least=1, most=3):
        return self.pick([", ", ",", " ,\n"]).join(write() for _ in range(self.chance.randint(least, most)))

    def string(self):
        return self.pick(['"a"', '""', '"/l.0/x:1"', r'"q\"\\\n"', '"größe 😀"', '"two\nlines"', '"# }>)"', '"N + 1"'])

    def word(self):
        return self.pick(["x", "y", "_t1", "Relu", "floaty", "information", "domain"])

    def name(self):
        return self.pick([self.word, self.word, self.string])()

    def integer(self):
        return self.pick(["0", "1", "-3", "42", "010", "2147483647"])

    def element(self):
        return self.pick(list(ELEMENT_TYPES))

    def tensor_type(self):
        dim = [self.integer, self.name, lambda: "?"]
        return self.element() + self.maybe(lambda: f"[{self.several(lambda: self.pick(dim)(), 0)}]", 0.8)

    def type(self):
        forms = [
            *[self.tensor_type] * 8,
            lambda: self.join(self.pick(["seq", "optional"]), "(", self.maybe(self.type, 0.9), ")"),
            lambda: self.join("map(", self.element(), ",", self.maybe(self.type, 0.9), ")"),
            lambda: f"sparse_tensor({self.tensor_type()})",
            lambda: f"opaque({self.pick(['', 'a.b', 'a.b, c', 'a,', self.string()])})",
        ]
        return self.pick(forms)()

    def tensor(self, name):
        element = self.pick([name for name in ELEMENT_TYPES if name != "undefined"] + ["float", "string"] * 4)
        if element == "string":
            value = self.string
        elif element in ("float", "double", "complex64", "complex128"):
            value = lambda: self.pick(_FLOATS)  # noqa: E731
        else:
            value = lambda: self.integer().lstrip("-" if element in ("uint32", "uint64") else "")  # noqa: E731
        data = self.join("{", self.several(value, 0), "}") if self.chance.random() < 0.8 else f"[{self.pairs()}]"
        return self.join(element + self.maybe(lambda: f"[{self.several(self.integer)}]"), name, "=", data)

    def pairs(self):
        return self.several(lambda: self.join(self.string(), ":", self.string()))

    def attribute(self, depth):
        values = {
            "int": self.integer,
            "float": lambda: self.pick(_FLOATS),
            "string": self.string,
            "tensor": lambda: self.tensor(self.maybe(self.word)),
            "type_proto": self.type,
            "graph": lambda: self.graph(self.word(), depth + 1),
        }
        kind = self.pick(list(values)[: 6 if depth < 2 else 5])
        if self.chance.random() < 0.1:
            return self.join(self.name(), self.maybe(lambda: f": {kind}"), "= @", self.name())
        if self.chance.random() < 0.3:
            return self.join(self.name(), f": {kind}s = [", self.several(values[kind], 0), "]")
        return self.join(self.name(), self.maybe(lambda: f": {kind}"), "=", values[kind]())

    def node(self, depth):
        def names(least):
            return self.several(lambda: self.maybe(self.name, 0.9), least)

        callee = self.maybe(lambda: "com.x.") + self.name() + self.maybe(lambda: f":{self.name()}", 0.1)
        attributes = self.maybe(lambda: f"<{self.several(lambda: self.attribute(depth))}>")
        call = [attributes, f"({names(0)})"][:: self.pick([1, -1])]
        return self.join(self.maybe(lambda: f"[{self.maybe(self.name, 0.9)}]"), names(1), "=", callee, *call)

    def nodes(self, depth):
        return self.join("{", *(self.node(depth) + "\n" for _ in range(self.chance.randint(0, 4))), "}")

    def declarations(self, initializers):
        def one():
            if initializers and self.chance.random() < 0.4:
                return self.tensor(self.name())
            return self.join(self.maybe(self.type, 0.8), self.name())

        return self.several(one, 0)

    def graph(self, name, depth=0, initializers=True):
        inputs, outputs = f"({self.declarations(initializers)})", f"({self.declarations(False)})"
        values = self.maybe(lambda: f"<{self.declarations(initializers)}>")
        return self.join(name, inputs, "=>", outputs, values, self.nodes(depth))

    def header(self, texts, others):
        imports = f"opset_import: [{self.several(lambda: self.join(self.string(), ':', self.integer()), 0)}]"
        entries = [imports, *others, *(f"{key}: {self.string()}" for key in texts if self.chance.random() < 0.5)]
        self.chance.shuffle(entries)
        return self.join("<", ", ".join(entries), ">")

    def function(self):
        attributes = self.maybe(lambda: f"<{self.several(lambda: self.pick([self.name(), self.attribute(2)]))}>")
        header = self.header(["domain", "overload", "doc_string"], [])
        return header + self.graph(self.join(self.name(), attributes), initializers=False)

    def model(self):
        others = ["ir_version: 10", "model_version: 3", f"metadata_props: [{self.maybe(self.pairs)}]"]
        header = self.header(["producer_name", "producer_version", "domain", "doc_string"], others)
        return header + self.graph(self.name()) + "".join(self.function() for _ in range(self.chance.randint(0, 2)))


def random_edits(text, chance, edit=None):
    """One to four edits that do not overlap, each in a piece of the text of its own."""
    cuts = sorted(chance.randint(0, len(text)) for _ in range(chance.randint(0, 3)))
    pieces = map(Span._make, pairwise([0, *cuts, len(text)]))
    return [Edit(piece, (edit or random_edit)(piece.of(text), chance)) for piece in pieces]


def random_edit(text, chance):
    """The text after one edit of a kind that typing, deleting or pasting makes."""
    at, lines = chance.randint(0, len(text)), text.splitlines(keepends=True) or [""]
    pieces = list(_PIECE.finditer(text))
    kind = chance.random()
    if kind < 0.35 or not pieces:
        return text[:at] + chance.choice(_TYPED) + text[at:]
    if kind < 0.55:
        return text[:at] + text[at + chance.choice([1, 1, 2, 5, 40]) :]
    if kind < 0.8:
        piece = chance.choice(pieces)
        return text[: piece.start()] + chance.choice(["", chance.choice(pieces)[0]]) + text[piece.end() :]
    line = lines.pop(chance.randrange(len(lines)))
    for _ in range(chance.randint(0, 2)):
        lines.insert(chance.randint(0, len(lines)), line)
    return "".join(lines)
