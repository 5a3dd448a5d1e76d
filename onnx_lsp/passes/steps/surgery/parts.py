"""Makes a part ready to be joined to a model: a whole graph, whose opsets and functions agree with the model's."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.errors import OnnxLspError, UnsoundError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.carried_uses import ANNOTATIONS
from onnx_lsp.graph.model.dependencies import domains_of
from onnx_lsp.graph.model.handles import Model, ir_version, opsets_at
from onnx_lsp.graph.shapes.problems import fill_names
from onnx_lsp.graph.text_edits.comments import comments_in
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.pieces import Piece, imports_text, new_declaration
from onnx_lsp.passes.steps.expand.spelling import WRITTEN_AT
from onnx_lsp.passes.steps.inline import inline_functions
from onnx_lsp.passes.steps.opset import change_opset
from onnx_lsp.passes.steps.registry import Part
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.passes.steps.surgery.places import main_of
from onnx_lsp.text.proto import carried
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Source, Span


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
    import_standard_operators(own, edit.model)
    _require_sound(own.model, part.name)
    if own.model.carried_uses.in_training:
        raise OnnxLspError(f"{part.name} has training information, which would not hold for the joined model")
    types.retype(
        own,
        (
            each
            for each in types.typed_places(own.model.top_level[0])
            if not each[0].declarations(each[1])[each[2]].type
        ),
    )
    return own.commit()


def import_standard_operators(edit: Editor, other: Model) -> None:
    """A model that has only `ai.onnx.ml` gets the other side's opset of ONNX's own operators."""
    main = main_of(edit.model)
    if main.graph.header and "" not in opsets_at(main):
        edit.set_import(main, "", opsets_at(other.main).get("", WRITTEN_AT) if other.main else WRITTEN_AT)
        edit.commit()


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
    known, called = edit.model.functions, {node.callee for node in edit.model.nodes()}
    if any(
        _text_of(own.model, site) != _text_of(edit.model, known[callee]) if callee in known else callee in called
        for callee, site in own.model.functions.items()
    ):
        inline_functions(own)
        own.commit()
        edit.notes.append(f"the functions of {name} are inlined, since the model means others by their names")
    for callee in (node.callee for node in own.model.nodes()):
        if callee in known and callee not in own.model.functions:
            cause = f"`{callee}` is a function in the model, but not in {name}"
            raise OnnxLspError(f"{cause}; copy it there, or put `--inline-functions` first")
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


def take_comments(edit: Editor, part: Model, names: Mapping[str, str], *, is_before: bool) -> None:
    """Adds the part's annotations under the values' new names, and the remarks that came with no item. Commits."""
    model, main = edit.model, edit.model.top_level[0]
    present = {each.text for each in comments_in(model.source.text, Span(0, len(model.source.text)))}
    found = comments_in(part.source.text, Span(0, len(part.source.text)))
    lines = [each.text for each in found if each.kind == "remark" and each.text not in present]
    if added := [each.renamed(names) for each in part.carried_uses.annotations if each.site == part.main]:
        comments = (each for each in carried.carrying(model.tree, ANNOTATIONS) if each.kind == "graph")
        if ours := next((each for each in comments if each.site == main), None):
            patch = ours.patch | {ANNOTATIONS: [*ours.patch[ANNOTATIONS], *added]}
            edit.text.replace(ours.span, carried.payload(patch))
        else:
            lines.append(carried.comment("graph", {ANNOTATIONS: added}).strip())
    if lines:
        nodes = items_of(model.source, main, "nodes")
        edit.text.insert_after(nodes, -1 if is_before else nodes.count - 1, [Piece("", tuple(lines))])
    edit.commit()
