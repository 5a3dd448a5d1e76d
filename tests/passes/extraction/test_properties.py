"""Over random models with bodies and functions, with onnx's checker and onnxruntime as the judges."""

import random

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.api.extracting import extract_cut
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.passes.extraction.cuts import cut_of_nodes, nodes_in_between
from onnx_lsp.passes.steps.occurrences import other_occurrences
from onnx_lsp.text.syntax.sites import top_level_sites
from tests.edits import transformed
from tests.passes.extraction.support import checked, isomorphic
from tests.random_models import feeds, random_model, run
from tests.support import analysis

SEEDS = range(15)


def text_of(seed, **options):
    """In onnx's layout or ours, with either line ending."""
    model = random_model(seed, **options)
    text = onnx.printer.to_text(model) if seed % 2 else as_document(model).text
    return text.replace("\n", "\r\n") if seed % 3 == 0 else text


def all_values(model):
    names = [name for node in model.graph.node for name in node.output]
    open_model = onnx.ModelProto.FromString(model.SerializeToString())
    del open_model.graph.output[:]
    open_model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return feeds(model) | dict(zip(names, run(open_model, feeds(model)), strict=True))


def assert_computes(part, values):
    results = run(checked(part.text), {name: values[name] for name in part.inputs})
    for name, result in zip(part.outputs, results, strict=True):
        np.testing.assert_array_equal(result, values[name])


def assert_same_results(before, after):
    model = onnx.parser.parse_model(before)
    np.testing.assert_array_equal(run(checked(after), feeds(model)), run(model, feeds(model)))


def some_nodes(tree, chance):
    """A convex selection, with gaps, in any graph."""
    site = chance.choice([site for top in top_level_sites(tree) for site in top.walk()])
    first = chance.randrange(len(site.graph.nodes))
    indexes = {first, *(i for i in range(first, min(first + 8, len(site.graph.nodes))) if chance.random() < 0.5)}
    return site, sorted({*indexes, *nodes_in_between(site, indexes)})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cut_computes_what_the_whole_did(seed):
    text, chance = text_of(seed, dead=True), random.Random(seed)
    values = all_values(onnx.parser.parse_model(text))
    names = list(values)
    assert_computes(onnx_lsp.extract(text, chance.sample(names, 3), chance.sample(names[len(names) // 2 :], 2)), values)
    snapshot = analysis(text)
    main = top_level_sites(snapshot.tree)[0]
    first = chance.randrange(len(main.graph.nodes))
    cut = cut_of_nodes(snapshot.model.nodes_of(main, range(first, min(first + 8, len(main.graph.nodes)))))
    assert_computes(extract_cut(snapshot, cut, None), values)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cut_in_any_body_or_function_is_valid(seed):
    snapshot, chance = analysis(text_of(seed)), random.Random(seed)
    for _ in range(3):
        part = extract_cut(snapshot, cut_of_nodes(snapshot.model.nodes_of(*some_nodes(snapshot.tree, chance))), None)
        checked(part.text)
        assert part.problems == ()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cut_of_a_whole_function_computes_what_its_call_did(seed):
    model = random_model(seed, 30)
    values, text = all_values(model), onnx.printer.to_text(model)
    call = next(node for node in model.graph.node if node.domain)
    function = next(function for function in model.functions if function.name == call.op_type)
    inner = zip((*function.input, *function.output), (*call.input, *call.output), strict=True)
    assert_computes(onnx_lsp.extract(text, function.input, function.output), {a: values[b] for a, b in inner})


@pytest.mark.parametrize("seed", SEEDS)
def test_extract_then_inline_is_isomorphic_to_the_start(seed):
    start = analysis(text_of(seed))
    middle = analysis(transformed(start, "outline", start.model.nodes_of(*some_nodes(start.tree, random.Random(seed)))))
    assert_same_results(start.text, middle.text)
    function = top_level_sites(middle.tree)[-1]
    end = transformed(middle, "inline", list(middle.model.nodes(function.graph.callee)))
    checked(end)
    assert isomorphic(end, start.text)


def test_replacing_every_occurrence_changes_no_result():
    replaced = 0
    for seed in SEEDS:
        start, chance = analysis(text_of(seed, steps=30)), random.Random(seed)
        site, (first, *_) = some_nodes(start.tree, chance)
        indexes = range(first, min(first + chance.randint(1, 3), len(site.graph.nodes)))
        others = other_occurrences(editor_of(start), nodes := start.model.nodes_of(site, indexes))
        assert_same_results(start.text, transformed(start, "outline-all" if others else "outline", nodes))
        replaced += len(others)
    assert replaced > len(SEEDS)


@pytest.mark.parametrize("seed", SEEDS)
def test_inlining_every_function_changes_no_result(seed):
    start = text = text_of(seed)
    while (snapshot := analysis(text)).tree.functions:
        function = random.Random(seed).choice(top_level_sites(snapshot.tree)[1:])
        text = transformed(snapshot, "inline", list(snapshot.model.nodes(function.graph.callee)))
    assert_same_results(start, text)
