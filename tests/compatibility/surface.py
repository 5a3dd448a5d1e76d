"""The public surface, as pairs of an owner and a word. A later release may add pairs, and may take none away."""

import inspect
import json
import re
from collections.abc import Mapping

import onnx

import onnx_lsp
import onnx_lsp.plugin
import onnx_lsp.testing
from onnx_lsp.passes.steps.registry import all_steps
from tests.compatibility.doors import ROOT, command_line, server

MODEL = """\
<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
g (float[N,M] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}> {
  h = MatMul (x, w)
  a = Relu (h)
  y = local.F (a)
}
<domain: "local", opset_import: ["" : 21]>
F (p) => (q) { q = Neg (p) }
"""
TEXTS = {
    "model.onnxtxt": MODEL,
    "other.onnxtxt": MODEL.replace("Relu", "Tanh"),
    "faulty.onnxtxt": MODEL.replace("[N,M]", "[N,3]"),
}
PATTERN = "b = Relu (a)"


def observed(part, folder):
    """The words of each owner."""
    for name, text in TEXTS.items():
        (folder / name).write_text(text, "utf-8")
    words = {}
    for owner, word in PARTS[part](folder):
        words.setdefault(owner, set()).add(word)
    return words


def _of(owner, words):
    return ((owner, word) for word in words)


def _parameters(owner, function):
    """`name=` can be given by name, `0:name` by position; `name?` is optional; `needs<=2`: the first two will do."""
    parameters, needed = inspect.signature(function).parameters.values(), 0
    for index, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield owner, "*" if each.kind == each.VAR_POSITIONAL else "**"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield owner, f"{index}:{each.name}"
        if each.kind != each.POSITIONAL_ONLY:
            yield owner, f"{each.name}="
        if each.default is each.empty:
            needed = index + 1
        else:
            yield owner, f"{each.name}?"
    yield from _of(owner, (f"needs<={count}" for count in range(needed, len(parameters) + 1)))


def _attributes(owner, value):
    """A class that has no public name goes by the way that it was reached."""
    kind = type(value)
    if kind in (onnx_lsp.plugin.Node, onnx_lsp.plugin.Value):  # they lead to each other without end
        yield from _of(kind.__name__, (name for name in dir(kind) if not name.startswith("_")))
        return
    if kind.__module__.startswith("onnx_lsp"):
        owner = next((name for name in onnx_lsp.__all__ if getattr(onnx_lsp, name) is kind), owner)
        if isinstance(value, tuple):
            yield from _of(owner, (f"{index}:{name}" for index, name in enumerate(value._fields)))
        for name in dir(value):
            if not name.startswith("_"):
                yield owner, name
                if inspect.ismethod(member := getattr(value, name)):
                    yield from _parameters(f"{owner}.{name}()", member)
                else:
                    yield from _attributes(f"{owner}.{name}", member)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _attributes(owner, item)


def _fields(owner, value):
    for item in value if isinstance(value, list) else ():
        yield from _fields(f"{owner}[]", item)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield owner, key
        yield from _fields(f"{owner}.{key}", item)


def python(folder):
    for module in (onnx_lsp, onnx_lsp.plugin, onnx_lsp.testing):
        for name in module.__all__:
            yield module.__name__, name
            if inspect.isfunction(member := getattr(module, name)):
                yield from _parameters(f"{module.__name__}.{name}()", member)
    model, other, faulty = (folder / name for name in TEXTS)
    results = {
        "check": onnx_lsp.check(faulty),
        "compare": onnx_lsp.compare(model, other),
        "edit": onnx_lsp.edit(model, opset=22),
        "extract": onnx_lsp.extract(model, outputs=["a"]),
        "find": onnx_lsp.find(PATTERN, model),
        "infer_input_info": onnx_lsp.infer_input_info(lambda: None),
        "infer_shapes": onnx_lsp.infer_shapes(model),
        "info": onnx_lsp.info(model),
        "run": onnx_lsp.run(model, reference=other),
    }
    for name, result in results.items():
        yield from _attributes(f"result of {name}", result)


def commands(folder):
    def flags(owner, usage):
        for names in re.findall(r"^  (-\S+(?: \S+)*)", usage, re.MULTILINE):
            yield from _of(owner, found := re.findall(r"(?<!\S)--?[\w-]+", names))
            for choices in re.findall(r"\[([\w|-]+)\]", names):
                yield from _of(f"{owner} {found[-1]}", choices.split("|"))

    usage = command_line(folder, "--help")
    yield from flags("onnx-lsp", usage)
    for name in re.findall(r"^  (\w+)", usage.partition("Commands:")[2], re.MULTILINE):
        yield "onnx-lsp", name
        yield from flags(name, command_line(folder, name, "--help"))


def json_fields(folder):
    for status, name, *arguments in (
        (1, "check", "faulty.onnxtxt"),
        (0, "shapes", "model.onnxtxt"),
        (0, "info", "model.onnxtxt"),
        (1, "compare", "model.onnxtxt", "other.onnxtxt"),
        (0, "find", PATTERN, "model.onnxtxt"),
        (1, "run", "model.onnxtxt", "--reference", "other.onnxtxt", "--values"),
    ):
        yield from _fields(name, json.loads(command_line(folder, name, *arguments, "--format", "json", status=status)))


def rules(folder):
    return _of("codes", re.findall(r"^[\w-]+", command_line(folder, "rule"), re.MULTILINE))


def protocol(folder):
    onnx.save(onnx.parser.parse_model(MODEL), binary := folder / "binary.onnx")
    with server(folder) as client:
        yield from _of("commands", client.capabilities["executeCommandProvider"]["commands"])
        yield from _of("code action kinds", client.capabilities["codeActionProvider"]["codeActionKinds"])
        yield from _of("providers", (name for name in client.capabilities if name.endswith("Provider")))

        directive = client.open(folder / "directive.onnxtxt", f"# onnx-lsp: \n{MODEL}")
        offers = client.request("textDocument/completion", textDocument=directive, position=_at(0, 12))
        # A directive takes no `exclude`. The stored settings file guards that key.
        labels = (item["label"] for item in offers["items"])
        yield from _of("setting keys", filter(re.compile(r"[\w-]+").fullmatch, labels))

        document = client.open(folder / "open.onnxtxt", f'# onnx-lsp: reference = "other.onnxtxt"\n{MODEL}')
        # The protocol cannot list these, so a new request is added here.
        for method, params in {
            "onnx/alignedReference": {"textDocument": document},
            "onnx/dimensions": {"textDocument": document},
            "onnx/modelText": {"uri": binary.as_uri()},
            "onnx/overview": {"textDocument": document, "position": _at(3, 2)},
            "onnx/readingText": {"uri": binary.as_uri()},
            "onnx/searchGraph": {"textDocument": document, "position": _at(3, 2), "query": "Relu"},
        }.items():
            yield from _fields(method, client.request(method, **params))
        for name in ("compare", "run"):
            yield from _fields(f"onnx-lsp.{name}", client.execute(name, **document))


def _at(line, character):
    return {"line": line, "character": character}


def editors(_):
    manifest = json.loads((ROOT / "vscode-client" / "package.json").read_text("utf-8"))["contributes"]
    yield from _of("VS Code commands", (each["command"] for each in manifest["commands"]))
    yield from _of("VS Code settings", (name for group in manifest["configuration"] for name in group["properties"]))
    plugin = (ROOT / "nvim-client" / "plugin" / "onnx_lsp.lua").read_text("utf-8")
    yield from _of("Neovim commands", re.findall(r'^command\("(\w+)"', plugin, re.MULTILINE))
    yield from _of("Neovim commands", ("Onnx" + name.title().replace("-", "") for name in all_steps()))


PARTS = {part.__name__: part for part in (python, commands, json_fields, rules, protocol, editors)}
