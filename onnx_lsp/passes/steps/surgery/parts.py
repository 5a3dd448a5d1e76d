"""Makes a part ready to be joined to a model: a whole graph, whose opsets and functions agree with the model's."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.errors import OnnxLspError, UnsoundError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.dependencies import domains_of
from onnx_lsp.graph.model.handles import Model, ir_version, opsets_at
from onnx_lsp.graph.shapes.problems import fill_names
from onnx_lsp.graph.text_edits.pieces import imports_text, new_declaration
from onnx_lsp.passes.steps.inline import inline_functions
from onnx_lsp.passes.steps.opset import change_opset
from onnx_lsp.passes.steps.registry import Part
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Source


def as_a_model(edit: Editor, part: Part, input_types: Mapping[str, str]) -> Model:
    """Returns the part with a header. Bare nodes get the given inputs, and what nothing reads becomes their outputs."""
    main, tree = edit.model.top_level[0], part.model.tree
    if tree.kind == "function" or not tree.graphs:
        raise OnnxLspError(f"{part.name} holds no graph and no nodes")
    text, graph = part.model.source.text.lstrip("\ufeff"), tree.graphs[0]
    if tree.kind == "nodes":
        read = {name for node in graph.nodes for name in node.reads}
        inputs = (new_declaration(type_, name).code for name, type_ in input_types.items())
        outputs = (new_declaration(None, name).code for name in graph.producers if name and name not in read)
        text = f"part ({', '.join(inputs)}) => ({', '.join(outputs)}) {{\n{text}\n}}"
    if not graph.header:
        opsets = dict.fromkeys(domains_of(node.callee for node in part.model.nodes()), 1) | dict(opsets_at(main))
        text = f"<ir_version: {max(ir_version(main) or 0, 4)}, opset_import: {imports_text(opsets)}>\n{text}"
    own = edit.trial(Model(Source(text), parse(text), edit.model.environment))
    _require_sound(own.model, part.name)
    types.retype(
        own,
        (
            each
            for each in types.typed_places(own.model.top_level[0])
            if not each[0].declarations(each[1])[each[2]].type
        ),
    )
    return own.commit()


def _require_sound(model: Model, name: str) -> None:
    try:
        require_sound(model)
    except UnsoundError as error:
        scope = model.inference.main
        pairs = zip(scope.graph.nodes, scope.outcomes, strict=True) if scope else ()
        faults = (
            f"{n.operation.callee}: {fill_names(p.message, n.inputs)}"
            for n, o in pairs
            for p in o.problems
            if p.is_error
        )
        raise OnnxLspError(f"{name} cannot be joined: {next(faults, error)}") from None


def with_common_opsets(edit: Editor, part: Model, name: str) -> Editor:
    """Returns an editor of the part. The model keeps its opset, unless the part cannot be carried down to that."""
    ours, theirs = opsets_at(edit.model.top_level[0]), opsets_at(part.top_level[0])
    own = edit.trial(part)
    if ours[""] != theirs[""]:
        try:
            change_opset(own, ours[""])
            own.finish()
            edit.side_changes.append((part, own.model))
        except OnnxLspError as error:
            if ours[""] > theirs[""]:
                raise OnnxLspError(f"{name} has opset {theirs['']} and the model {ours['']}, and it {error}") from None
            own, before = edit.trial(part), edit.model
            change_opset(edit, theirs[""])
            edit.side_changes.append((before, edit.commit()))
            edit.notes.append(f"the model now has opset {theirs['']}, which {name} needs")
    if any(
        _text_of(part, site) != _text_of(edit.model, edit.model.functions[callee])
        for callee, site in own.model.functions.items()
        if callee in edit.model.functions
    ):
        inline_functions(own)
        own.commit()
        edit.notes.append(f"the functions of {name} are inlined, since the model has others by their names")
    for callee in (node.callee for node in own.model.nodes()):
        versions = ours.get(callee.domain), theirs.get(callee.domain)
        found = [schemas.find(callee.domain, callee.name, version) for version in versions]
        if (
            callee.domain
            and None not in versions
            and versions[0] != versions[1]
            and (found[0] is not found[1] or not found[0])
        ):
            raise OnnxLspError(
                f"`{callee}` has opset {versions[1]} in {name}, but the model has {versions[0]} of that domain"
            )
    return own


def _text_of(model: Model, function: Site) -> str:
    return model.source.text[function.origin : function.origin + function.graph.length].strip()


def take_functions(edit: Editor, part: Model) -> None:
    """Adds the part's functions and its other domains."""
    main, known = edit.model.top_level[0], edit.model.functions
    for callee, site in reversed(part.functions.items()):
        if callee not in known:
            edit.add_function(_text_of(part, site))
    used = domains_of(node.callee for node in part.nodes())
    for domain, version in opsets_at(part.top_level[0]).items():
        if domain in used and domain not in opsets_at(main):
            edit.set_import(main, domain, version)
