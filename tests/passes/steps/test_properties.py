"""Every registered step, on random models with a remark in every place that can hold one."""

import os
import random
import re
from collections import Counter
from pathlib import Path

import onnx
import pytest

import onnx_lsp
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.graph.text_edits.pieces import new_declaration
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.targets.own_target import target_in
from onnx_lsp.text.spec.schemas import operator_names
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES, tokenize
from tests.edits import snapshot_of, transformed
from tests.passes.extraction.support import checked
from tests.passes.extraction.test_properties import all_values
from tests.random_models import feeds, random_model, run
from tests.support import assert_close

SEEDS = range(8 * int(os.environ.get("ONNX_LSP_FUZZ", "1")))
INLINING = ("inline", "inline-functions", "dynamic", "float16", "target")
LACKING = ({"If", "Loop"}, {"Identity", "LeakyRelu", "Neg", "Relu", "Softmax"})
OF_OTHER_RESULTS = {"append", "int8", "prepend", "retype", "set"}  # their own tests hold them against numpy
SETTING = '# onnx-lsp: target = "onnx"'


def commented(seed, bodies=True):
    """Between any two tokens, in onnx's layout or ours, with either line ending."""
    model, chance = random_model(seed, steps=16, dead=True, bodies=bodies), random.Random(seed)
    text = onnx.printer.to_text(model) if seed % 2 else as_document(model).text
    ends = [token.end for token in tokenize(text) if token.kind != "comment" and token.text not in "-@"]
    for number, end in enumerate(sorted(chance.sample(ends, len(ends) // (6, 30)[seed % 4 > 1]), reverse=True)):
        comment = SETTING if number % 20 == 7 else f"# remark {number}."
        if "#" not in text[end:].partition("\n")[0]:
            text = f"{text[:end]}{chance.choice([' ', chr(10)])}{comment}\n{text[end:].removeprefix(chr(10))}"
    return model, text.replace("\n", "\r\n") if seed % 3 == 0 else text


def with_weights_as_inputs(text, model):
    edit = editor_of(snapshot_of(text))
    for weight in model.graph.initializer:
        type_ = f"{ELEMENT_NAMES[weight.data_type]}{list(weight.dims) or ''}"
        edit.declare(edit.model.main, "inputs", new_declaration(type_, weight.name))
    return edit.commit().source.text


def arguments_for(step, snapshot, chance):
    """Those that the editor would offer at some places, which any step has, and a step with none."""
    if step.name == "replace":
        return [
            ("y = Add (a, b)", "t = Identity (b) y = Add (t, a)"),
            ("y = LeakyRelu <...> (x)", "t = Identity (x) y = LeakyRelu <...> (t)"),
            ("y = Concat <axis = @k> (a, b)", "t = Concat <axis = @k> (a, b) y = Identity (t)"),
        ]
    if step.name == "expand":
        return [[choice.label] for choice in step.choices(snapshot.model)]
    if step.name == "target":
        return [
            target_in(f"operators = {sorted(set(operator_names('')) - lacking)}", Path("chip.toml"))
            for lacking in LACKING
        ]
    if step.name == "metadata":
        return [{"author": "x"}]
    if step.name == "rename":
        inner = [name for name in snapshot.tree.main.producers if name not in snapshot.tree.main.outputs.by_name]
        return [{name: f"new {at}" for at, name in enumerate(inner) if name} | {"N": "rows"}]
    if step.name == "ir-version":
        return [8, 9]
    model, length = snapshot.model, len(snapshot.text)
    nodes = [node.span for node in model.nodes()]
    places = [Span(at, at) for at in range(min(length, model.main.graph.nodes.span.start))]
    places += [
        Span(first.start, last.end) for first, last in zip(nodes, nodes[1:] + nodes[-1:], strict=True) if first <= last
    ] + nodes
    offered = {
        offer.title + str(place.start if "node" in offer.title else ""): offer.argument
        for place in places
        for offer in step.offers(model, place)
        if offer.argument != onnx.defs.onnx_opset_version()  # onnxruntime lags behind onnx
    }
    return chance.sample(list(offered.values()), min(3, len(offered))) if step.takes else [None]


@pytest.mark.parametrize("name", sorted(all_steps().keys() - OF_OTHER_RESULTS))
def test_comments_survive_and_the_results_are_the_same(name):
    changed = 0
    for seed in SEEDS:
        model, text = commented(seed, bodies=name != "dynamic")
        if name in ("strip-types", "refresh-types"):
            text = transformed(text, "declare-types").replace("[N,", "[?,").replace("[?,", "[N,", 1)
        if name == "dynamic":
            text = transformed(text, "dim", {"N": 1})
        if name == "freeze-weights":
            text = with_weights_as_inputs(text, model)
        snapshot, rows = snapshot_of(text), 1 if name in ("dim", "dynamic") else 3
        for argument in arguments_for(all_steps()[name], snapshot, random.Random(seed)):
            try:
                after = transformed(snapshot, name, argument)
            except onnx_lsp.OnnxLspError as error:
                assert "would put an error" not in str(error) and "overlap" not in str(error).replace(
                    "overlap a replaced", ""
                ), seed
                continue
            changed += after != text
            before, now = (Counter(re.findall(r"# remark \d+\.", each)) for each in (text, after))
            assert before == now or (name in INLINING and before <= now), seed
            assert after.count(SETTING) == text.count(SETTING), seed
            assert ("\r\n" in text) == ("\n" not in after.replace("\r\n", "")), seed
            result, given = checked(after), feeds(model, rows=rows)
            wanted = (
                all_values(model)
                if name in ("outputs", "add-outputs")
                else dict(zip(names(model.graph.output), run(model, given), strict=True))
            )
            got = run(result, {key: given[key] for key in names(result.graph.input)})
            for value, key in zip(got, names(result.graph.output), strict=True):
                slack = 0.02 if all_steps()[name].promise == "close" else 1e-5 * (name in ("expand", "target"))
                assert_close(value, wanted[key], slack, slack, err_msg=str(seed))
    assert changed


def names(values):
    return [value.name for value in values]
