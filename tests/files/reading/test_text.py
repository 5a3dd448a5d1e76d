"""The text for reading."""

import difflib
import os
import shlex
import shutil
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.files.workspace.models import model_of
from onnx_lsp.text.syntax.text import Span
from tests import random_models, random_protos
from tests.editors import tools
from tests.files.reading.networks import STYLES, breadth_first, network
from tests.support import HEADER, cli


@pytest.fixture
def show(tmp_path):
    def shown(model):
        onnx.save(model, tmp_path / "m.onnx")
        return cli("show", tmp_path / "m.onnx").stdout

    return shown


def changed(before, after):
    return [line for line in difflib.unified_diff(before.splitlines(), after.splitlines(), n=0) if line[0] in "+-"][2:]


@pytest.mark.parametrize("style", ["metadata", "paths"])
def test_a_layer_reads_as_its_module_does(style):
    text = ReadingSource(as_document(breadth_first(network(style))).text).shown.text
    heading = "  # /layers.1/attn (Attn)\n" if style == "metadata" else "  # /layers.1/attn\n"
    assert text.partition(heading)[2].partition("\n\n")[0].splitlines() == [
        "  query = MatMul (layers.0, float[8,8] weight)",
        "  mul = Mul (query, 0.5)",
        "  shape = Shape (query)",
        "  add = Add (mul, mask)",
        "  softmax = Softmax (add)",
        "  reshape = Reshape (softmax, shape)",
        "  out = MatMul (reshape, float[8,8] weight)",
    ]
    assert "carry" not in text


def with_a_relu(model):
    """After the first softmax."""
    at, node = next((at, node) for at, node in enumerate(model.graph.node) if node.op_type == "Reshape")
    model.graph.node.insert(at, onnx.helper.make_node("Relu", [node.input[0]], ["added"]))
    model.graph.node[at + 1].input[0] = "added"
    return model


def retrained(model):
    weight = model.graph.initializer[3]
    values = onnx.numpy_helper.to_array(weight).copy()
    values.flat[100] = np.nextafter(values.flat[100], np.float32(9))
    weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    return model


@pytest.mark.parametrize("style", STYLES)
def test_one_changed_weight_is_one_line(show, style):
    assert len(changed(show(network(style)), show(retrained(network(style))))) == 2


@pytest.mark.parametrize("style", ["metadata", "paths", "weights"])
def test_an_added_node_changes_its_line_and_its_readers(show, style):
    assert len(changed(show(network(style)), show(with_a_relu(network(style))))) == 3


def test_an_export_that_numbers_its_values_anew_reads_the_same(show):
    model = network("metadata")
    for node in model.graph.node:
        node.input[:], node.output[:] = (
            [name.replace("val_", "val_9") for name in names] for names in (node.input, node.output)
        )
    assert show(model) == show(network("metadata"))


def test_a_name_stays_text(show):
    model = onnx.parser.parse_model(HEADER + "g (float x) => (float y) { a = Neg (x) y = Abs (a) }")
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "\x1b[2J\u2028, b"
    model.graph.node[0].name, model.doc_string = "/\x07/n", "two\nlines"
    assert show(model).replace("\n", "").isprintable()


def scattered(seed):
    """A random model, whose nodes lie in random blocks."""
    model, random = random_models.random_model(seed, 30), np.random.default_rng(seed)
    for number, node in enumerate(model.graph.node):
        node.name = (
            "".join(f"/{step}" for step in random.choice(["a", "b.0", "b.1", "7"], random.integers(4)))
            + f"/{node.op_type}_{number % 3}"
        )
    return model


@pytest.mark.parametrize("seed", range(12))
def test_every_word_leads_back_to_its_own(seed):
    model = scattered(seed)
    document = as_document(model)
    source = ReadingSource(document.text)
    assert sorted(source.text.splitlines()) == sorted(document.text.splitlines())
    onnx.checker.check_model(model_of(replace(document, text=source.text), load_weights=True))
    for site in source.ordered.model.graphs():
        for index, node in enumerate(site.graph.nodes):
            if source.is_inlined(site.node_start(index)):
                continue
            operands = (site.operand_span(index, at) for at, name in enumerate(node.inputs) if name)
            for span in (site.operator_span(index), site.result_span(index, 0), *operands):
                start, end = source.positions(span)
                assert Span(source.offset(*start), source.offset(*end)) == span


@pytest.mark.parametrize("seed", range(12))
def test_under_one_heading_a_name_means_one_value(seed):
    source = ReadingSource(as_document(scattered(seed)).text)
    site, meanings = source.ordered.model.main, {}
    headings = [line if line.startswith("  # /") else "" for line in source.shown.text.splitlines()]
    for index, node in enumerate(site.graph.nodes):
        spans = [(name, site.operand_span(index, at)) for at, name in enumerate(node.inputs)]
        for name, span in (*spans, (node.outputs[0], site.result_span(index, 0))):
            if source.shows(span):
                heading = next(filter(None, reversed(headings[: source.position(span.start)[0]])), "  # /")
                assert meanings.setdefault((heading, source.shown_text(span)), name) == name


@pytest.mark.parametrize("seed", range(60))
def test_any_model_can_be_shown_with_all_its_findings_in_place(seed):
    document = as_document(random_protos.random_proto(seed))
    source = ReadingSource(document.text)
    for finding in analyze_document(document).findings:
        start, end = source.positions(source.ordered.moved(finding.span))
        assert start <= end < (source.shown.line_count, 0)


def test_nodes_that_are_out_of_order_stay_so():
    model = network("paths")
    model.graph.node.append(model.graph.node.pop(1))
    assert ReadingSource(text := as_document(model).text).text == text


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
@pytest.mark.parametrize("storage", ["plain", "lfs", "external data"])
def test_git_shows_a_changed_model_in_a_few_lines(tmp_path, storage):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": str(tmp_path / "none"), "GIT_CONFIG_NOSYSTEM": "1"}
    if storage == "lfs":
        folder = tools.from_conda("git-lfs", "3", "ONNX_LSP_TEST_GIT_LFS").parent
        environment["PATH"] = os.pathsep.join((str(folder), environment["PATH"]))

    def git(*words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return tools.run("git", *identity, *words, cwd=tmp_path, env=environment)

    def save(model):
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(
            model,
            tmp_path / "m.onnx",
            save_as_external_data=storage == "external data",
            location="m.data",
            size_threshold=0,
        )

    def changed_lines(*words):
        return [line for line in git(*words, "--", "m.onnx").splitlines() if line[:3] in ("+  ", "-  ")]

    git("init")
    git("config", "diff.onnx.textconv", shlex.join([sys.executable, "-m", "onnx_lsp", "show", "--git"]))  # for sh
    git("config", "diff.onnx.xfuncname", "^ *# (/.*)")
    if storage == "lfs":
        git("lfs", "install", "--local")
    (tmp_path / ".gitattributes").write_text(f"*.onnx {'filter=lfs merge=lfs ' * (storage == 'lfs')}diff=onnx -text\n")
    save(network("paths"))
    git("add", ".")
    git("commit", "-m", "first")
    save(with_a_relu(network("paths")))
    assert len(changed_lines("diff")) == 3
    assert "@@ /layers.0/attn" in git("diff")
    git("commit", "-am", "second")
    save(retrained(with_a_relu(network("paths"))))
    git("commit", "-am", "third")
    assert len(changed_lines("diff", "HEAD~2", "HEAD")) == (3 if storage == "external data" else 5)
    assert (int(git("cat-file", "-s", "HEAD:m.onnx")) < 200) == (storage == "lfs")


def test_for_git_a_pointer_is_a_text_too(tmp_path):
    (path := tmp_path / "m.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\n")
    assert (cli("show", path).exit_code, cli("show", "--git", path).exit_code) == (2, 0)


@pytest.mark.parametrize(
    ("nodes", "choices"),
    [
        ('["/relu/Relu"] a = Relu (x) ["/b/Relu"] b = Relu (a) %s ["/b/Add"] y = Add (n4, READ)', "ab"),
        ('["/x/Neg"] b = Neg (x) %s ["/b/Add"] y = Add (n4, READ)', "xb"),
        (
            '["/Neg"] b = Neg (x) %s y = If (c) <then_branch = t () => (float r) { ["/Neg"] i = Neg (b)'
            " r = Add (i, READ) },"
            " else_branch = e () => (float s) { s = Abs (n4) }>",
            "bi",
        ),
    ],
)
def test_reading_another_value_changes_the_text(show, nodes, choices):
    filler = " ".join(f'["/b/Sin_{n}"] n{n} = Sin ({f"n{n - 1}" if n else "b"})' for n in range(5))
    texts = (
        f"{HEADER}g (float x, bool c) => (float y) {{ {(nodes % filler).replace('READ', name)} }}" for name in choices
    )
    first, second = (show(onnx.parser.parse_model(text)) for text in texts)
    assert first != second
