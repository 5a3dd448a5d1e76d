"""`info --html` and `compare --html` in a real browser."""

import json
import pickle
import re

import onnx
import pytest
from playwright.sync_api import expect

import onnx_lsp
from onnx_lsp.ide.graph_view.overview import overview
from onnx_lsp.ide.graph_view.page import _bundled
from onnx_lsp.ide.graph_view.search import search
from tests.editors import workbench
from tests.files.reading.networks import network
from tests.files.reading.test_graph import data_of, levels_of
from tests.files.reading.test_text import scattered
from tests.support import HEADER, cli

TWO_BLOCKS = """g (float[2] x) => (float[2] y) {
  "/encoder/Abs" = Abs (x)
  "/encoder/Neg" = Neg ("/encoder/Abs")
  "/encoder/Sin" = Sin (x)
  "/decoder/Add" = Add ("/encoder/Abs", "/encoder/Neg")
  ["/decoder/Mul"] y = Mul ("/decoder/Add", "/encoder/Sin")
}"""
LINES = """edges => edges.map((edge) => {
  const [path, boxes] = [edge.querySelector(".line"), [...document.querySelectorAll(".box")]];
  const [source, target] = ["source", "target"].map((end) => boxes.find((box) => box.dataset.id === edge.dataset[end]));
  const holds = (box, { x, y }, margin) => {
    const [{ e, f }, { width, height }] = [box.transform.baseVal[0].matrix, box.querySelector(".outline").getBBox()];
    return x > e - margin && x < e + width + margin && y > f - margin && y < f + height + margin;
  };
  const points = Array.from({ length: 61 }, (_, step) => path.getPointAtLength((path.getTotalLength() * step) / 60));
  const faults = [
    path.getAttribute("d").lastIndexOf("M") > 0 && "it is broken",
    !holds(source, points[0], 1) && "it starts elsewhere",
    !holds(target, points[60], 1) && "it ends elsewhere",
    boxes.some((box) => !box.matches(".open") && points.some((point) => holds(box, point, -1))) && "it crosses a box",
  ];
  const [from, to] = [source, target].map((box) => box.querySelector(".title").textContent);
  return { value: edge.dataset.value, source: from, target: to, faults: faults.filter(Boolean) };
})"""


@pytest.fixture(scope="module")
def browser():
    with workbench.browser() as launched:
        yield launched


@pytest.fixture
def page_of(browser, tmp_path):
    page, complaints, requests = browser.new_page(), [], []
    page.on("pageerror", complaints.append)
    page.on("console", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def load(model, *flags, reference=None):
        for name, each in (("m", model), ("old", reference or model)):
            onnx.save(
                onnx.parser.parse_model(HEADER + each) if isinstance(each, str) else each, tmp_path / f"{name}.onnx"
            )
        command = (
            ("compare", tmp_path / "m.onnx", tmp_path / "old.onnx") if reference else ("info", tmp_path / "m.onnx")
        )
        assert cli(*command, "--html", tmp_path / "m.html", *flags).exit_code == bool(reference)
        page.goto((tmp_path / "m.html").as_uri())
        expect(page.locator(".box").first).to_be_attached()
        return page

    yield load
    page.close()
    assert (complaints, requests) == ([], [(tmp_path / "m.html").as_uri()])


def box(page, title):
    return page.locator(".box", has=page.locator(".title", has_text=re.compile(f"^{re.escape(title)}$")))


def find(page, query):
    page.fill("#search", query)
    page.press("#search", "Enter")


def lines(page, selector=".edge"):
    """Returns each line's value and the titles at its ends, and checks that it runs unbroken between them."""
    drawn = page.locator(selector).evaluate_all(LINES)
    assert [line for line in drawn if line["faults"]] == []
    return sorted((line["value"], line["source"], line["target"]) for line in drawn)


def test_each_value_is_one_line_through_open_blocks(page_of):
    page = page_of(TWO_BLOCKS)
    values = [f"/encoder/{name}" for name in ("Abs", "Neg", "Sin")]
    assert lines(page, '.edge[data-value^="/encoder"]') == [(value, "encoder", "decoder") for value in values]
    for title in ("encoder", "decoder"):
        box(page, title).click()
    expect(page.locator(".box.open")).to_have_count(2)
    assert lines(page, '.edge[data-value^="/encoder"]') == [
        ("/encoder/Abs", "Abs", "Add"),
        ("/encoder/Abs", "Abs", "Neg"),
        ("/encoder/Neg", "Neg", "Add"),
        ("/encoder/Sin", "Sin", "Mul"),
    ]
    page.locator(".edge-label", has_text="/encoder/Abs").click()
    assert lines(page, ".edge.lit") == [("/encoder/Abs", "Abs", "Add"), ("/encoder/Abs", "Abs", "Neg")]
    expect(page.get_by_label("Read by").locator("b")).to_have_text(["Neg", "Add"])


@pytest.mark.parametrize("seed", range(4))
def test_with_all_open_every_operand_has_its_line_and_no_line_crosses_a_box(page_of, seed):
    page = page_of(model := scattered(seed) if seed else network("paths"))
    page.click("#unfold")
    while (closed := page.locator('[aria-expanded="false"]')).count():
        closed.evaluate_all("boxes => boxes.forEach((box) => box.dispatchEvent(new MouseEvent('click')))")
    graph, drawn = model.graph, {(value, target.rpartition(".")[2]) for value, _, target in lines(page)}
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output if name}
    plain = [node for node in graph.node if not any(each.HasField("g") for each in node.attribute)]
    assert drawn >= {(name, node.op_type) for node in plain for name in node.input if name in computed}


def test_keys_walk_from_an_input_to_an_output(page_of):
    page, passed = page_of(TWO_BLOCKS), []
    page.focus("#canvas")
    for key in ("Down", "Down", "Down", "Down", "Down", "Right", "Down", "Down", "Down", "Down", "Up", "Up"):
        page.keyboard.press(f"Arrow{key}")
        page.evaluate("new Promise(requestAnimationFrame)")
        passed.append(page.inner_text("#details h2"))
    assert passed == ["x", "x", "Abs", "/encoder/Abs", "Neg", "Add", "/decoder/Add", "Mul", "y", "y", "y", "Mul"]
    expect(box(page, "Mul")).to_be_focused()


def test_folded_arithmetic_keeps_its_dependency_and_unfolds(page_of):
    page = page_of("""g (float[N] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
      kept = NonZero (x)
      shape = Shape (kept)
      limit = Gather (shape, one)
      y = Range (zero, limit, one)
    }""")
    assert lines(page, ".edge.of-size") == [("kept", "NonZero", "Range")]
    box(page, "Range").click(button="right")
    page.get_by_role("menuitem", name="Unfold the shape arithmetic").click()
    expect(page.locator(".box.folded > .title")).to_have_text(["Shape", "Gather"])
    assert ("limit", "Gather", "Range") in lines(page) and not lines(page, ".edge.of-size")


def test_the_panel_has_all_of_a_node_and_reset_clears_it(page_of):
    weights = f"float[2,4,3] weight = {{{', '.join(map(str, range(24)))}}}, float[4] bias = {{1, 2, 3, 4}}"
    attributes = "dilations = [2], kernel_shape = [3], output_padding = [1], pads = [1, 1], strides = [2]"
    graph = (
        f"g (float[1,2,8] x) => (float[1,4,?] y) <{weights}> {{ y = ConvTranspose <{attributes}> (x, weight, bias) }}"
    )
    page = page_of(graph, "--weights")
    expect(page.locator(".box.node .row")).to_contain_text(["W: float[2,4,3] weight", "B: float[4] {1"])
    expect(page.locator(".box.node > .stripe.product")).to_have_count(1)
    page.locator(".box.node").click()
    details = page.locator("#details")
    expect(details.get_by_label("Operands").locator(".role")).to_have_text(["X", "W", "B"])
    expect(details.get_by_label("Attributes")).to_contain_text(re.compile(r"strides\[2\].*group1 \(default\)"))
    expect(details.get_by_label("Results")).to_contain_text("output y")
    expect(details.get_by_label("Documentation")).to_contain_text("The convolution transpose operator")
    details.get_by_text("Show the values").click()
    expect(details.locator(".summary")).to_contain_text("min 0, max 23, mean 11.5")
    expect(details.locator(".values tr").last).to_have_text("[1,3,0]212223")
    page.click("#reset")
    expect(details.locator("h2")).to_have_text("m.onnx")


def test_a_page_holds_no_weights_unless_it_is_asked_to(page_of):
    page = page_of(network("paths"))
    find(page, "embed.weight")
    page.get_by_text("Show the values").click()
    expect(page.locator(".weight")).to_contain_text("--weights")


@pytest.mark.parametrize(
    "query", ["ids", "head.weight", "/layers.1/attn/Shape", "/layers.2/attn/Constant", "mlp*up", "op:Mul", "Mul > Add"]
)
def test_a_page_finds_what_an_editor_does(page_of, query):
    page, wanted = page_of(network("paths")), search(levels_of(network("paths")), query)
    find(page, query)
    expect(page.locator("#matches .match")).to_have_count(len(wanted))
    assert sorted(page.locator("#matches .match").all_inner_texts()) == sorted(
        f"{m['title']} {m['detail']}" for m in wanted
    )
    expect(page.locator(".box:is(.focus, .lit)").first).to_be_in_viewport()


def test_find_says_when_there_are_more(page_of):
    page = page_of(network("paths", 12))
    find(page, "op:MatMul")
    expect(page.locator("#matches .match")).to_have_count(49)
    find(page, "_output_0")
    expect(page.locator("#matches .match")).to_have_count(50)
    page.get_by_text("These are the first 50").click()
    expect(page.locator("#matches p")).to_have_text("157 matches")


def test_it_fits_a_phone(page_of):
    page = page_of(network("paths", 49))
    page.set_viewport_size({"width": 320, "height": 640})
    expect(page.locator("#count")).to_have_text("639 nodes")
    assert page.locator("#count").evaluate("count => count.scrollWidth <= count.clientWidth")
    assert page.locator("#search").bounding_box()["width"] >= 120
    for part in (*page.locator("header button").all(), page.locator("#details"), page.locator("#canvas")):
        expect(part).to_be_in_viewport(ratio=0.99)


def test_a_target_marks_its_nodes_and_the_header_lists_them(page_of):
    graph = "g (double[1,1,8] x, double[1,1,1] w) => (double[1,1,8] y) { t = Conv (x, w) y = Conv (t, w) }"
    page = page_of(graph, "--target", "onnxruntime")
    expect(page.locator(".box.target")).to_have_count(2)
    page.locator("#marks .target").click()
    expect(page.locator("#matches .match")).to_have_text(["Conv t", "Conv y"])
    expect(page.locator("#details .finding")).to_contain_text("onnxruntime")


def test_two_models_open_on_the_blocks_that_differ(page_of):
    model = network("paths")
    nodes = {node.name: node for node in model.graph.node}
    nodes["/layers.1/mlp/down/MatMul"].input[0] = nodes["/layers.1/mlp/Relu"].input[0]
    model.graph.node.remove(nodes["/layers.1/mlp/Relu"])
    model.graph.node[-1].output[0] = "logits"
    model.graph.node.append(onnx.helper.make_node("Tanh", ["logits"], ["y"]))
    model.graph.initializer[0].raw_data = bytes(4) + model.graph.initializer[0].raw_data[4:]
    page = page_of(model, reference=network("paths"))
    expect(page.locator(".box.removed > .title")).to_have_text(["Relu"])
    expect(page.locator(".box.added > .title")).to_have_text(["Tanh"])
    expect(page.locator(".row.changed")).to_have_text(["data: float[50,8] weight"])
    opened = page.locator(".box.open").evaluate_all("boxes => boxes.map((box) => box.dataset.id)")
    assert opened == ["series:layers.0", "block:layers.1", "block:layers.1/mlp"]
    assert ("/layers.1/mlp/Relu_output_0", "Relu", "MatMul") in lines(page, ".edge.of-former")
    expect(page.locator("#details")).to_contain_text("3 differences from old.onnx")


def test_blocks_open_in_place_and_a_search_leads_into_them(page_of):
    page = page_of(network("metadata"))
    blocks = page.locator(".box.block > .title")
    expect(blocks).to_have_text(["layers.0-3  \N{MULTIPLICATION SIGN}4"])
    page.locator(".box.block").click()
    expect(blocks).to_have_count(5)
    page.fill("#search", "layers.2 relu")
    page.keyboard.press("Enter")
    expect(page.locator(".box.focus > .title")).to_have_text("Relu")
    expect(page.locator(".box.focus")).to_be_in_viewport()
    expect(page.locator("#details")).to_contain_text("net.py:7")
    page.select_option("#colours", "cost")
    expect(page.locator('[data-id="block:layers.0"] > .share')).to_have_text("25%")
    places = [box.bounding_box() for box in page.locator(".box:not(.open) > .outline").all()]
    for at, one in enumerate(places):
        for other in places[:at]:
            assert any(
                a[p] + a[s] <= b[p]
                for a, b in ((one, other), (other, one))
                for p, s in (("x", "width"), ("y", "height"))
            )


def test_a_value_runs_into_bodies_and_out_of_them(page_of):
    branches = "then_branch = t () => (float a) { a = Sin (x) }, else_branch = e () => (float a) { a = Cos (x) }"
    page = page_of(f"g (bool c, float x) => (float y) {{ y = If (c) <{branches}> }}")
    assert [line[1:] for line in lines(page)] == [
        *(("c", "If (y)"), ("Sin", "a"), ("Cos", "a")),
        *(("x", "Cos"), ("x", "Sin"), ("a", "y"), ("a", "y")),
    ]
    page.locator(".handle").click()
    expect(page.locator(".box.node > .title")).to_have_text(["If"])
    assert lines(page) == [("c", "c", "If"), ("x", "x", "If"), ("y", "If", "y")]
    page.locator(".opens", has_text="else_branch").click()
    expect(page.locator(".box.node > .title")).to_have_text(["If (y)", "Sin", "Cos"])


def test_a_function_is_entered_and_left(page_of):
    function = '<domain: "", opset_import: ["" : 21]> Twice (v) => (w) { w = Add (v, v) }'
    page = page_of(f"g (float x) => (float y) {{ y = Twice (x) }} {function}")
    page.locator(".opens").click()
    expect(page.locator(".box.node > .title")).to_have_text(["Add"])
    page.locator("#path button").first.click()
    expect(page.locator(".box.node > .title")).to_have_text(["Twice"])


def test_names_of_javascripts_own_are_names_like_any(page_of):
    page = page_of("g (float __proto__) => (float toString) { toString = constructor (__proto__) }")
    page.locator(".box.node").click()
    expect(page.locator("#details .entry > div > .link")).to_have_text(["__proto__", "toString"])
    assert [value for value, *_ in lines(page)] == ["__proto__", "toString"]


def test_names_stay_text(page_of):
    markup = "</script><img src=x onerror=f()>"
    model = onnx.parser.parse_model(f'{HEADER}"{markup}" (float "{markup}") => (float y) {{ y = Neg ("{markup}") }}')
    page = page_of(model)
    expect(page.locator(".box.input > .title")).to_have_text(markup)
    expect(page.locator("aside")).to_contain_text(markup)
    find(page, "img")
    for place in ("#matches", "#details h2"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator("img")).to_have_count(0)


def test_a_notebook_shows_the_summary_and_the_graph(browser):
    result = onnx_lsp.info(HEADER + TWO_BLOCKS.replace("(float[2] x)", '(float[2] x, float "</pre><b>")'))
    page, complaints = browser.new_page(), []
    page.on("pageerror", complaints.append)
    page.set_content(result._repr_html_())
    expect(page.locator("pre")).to_contain_text("</pre><b>")
    page.frame_locator("iframe").locator(".box").first.click()
    assert (complaints, pickle.loads(pickle.dumps(result)).nodes) == ([], 5)
    page.close()


@pytest.mark.parametrize("flags", [(), ("--weights",)])
def test_weights_in_attributes_and_short_weights_are_in_a_page_only_on_request(page_of, tmp_path, flags):
    values = ", ".join(["0.8125"] * 20)
    page_of(
        f"""g (float[1,20] x) => (y, k, z) <float[20] bias = {{{values}}}> {{
          y = ai.onnx.ml.LinearRegressor <coefficients = [{values}]> (x)
          k = Constant <value = float[20] {{{values}}}> ()
          z = Add (x, bias)
        }}""",
        *flags,
    )
    assert ("0.8125" in str(data_of((tmp_path / "m.html").read_text()))) == bool(flags)


@pytest.mark.parametrize(("flags", "text"), [((), "--weights"), (("--weights",), "It is empty.")])
def test_a_weight_may_be_empty_and_have_a_name_of_javascripts_own(page_of, flags, text):
    page = page_of("g (float[1] x) => (y) <double[0,99] constructor = {}> { y = Custom (x, constructor) }", *flags)
    find(page, "constructor")
    page.get_by_text("Show the values").click()
    expect(page.locator(".weight")).to_contain_text(text)


def test_an_operator_that_feeds_its_body_in_its_own_way_keeps_its_lines(page_of):
    page = page_of("g (float x) => (float y) { y = Search <decoder = d (float p) => (float q) { q = Abs (p) }> (x) }")
    assert sorted(line[1:] for line in lines(page)) == [
        *(("Abs", "q"), ("Search (y)", "y"), ("p", "Abs"), ("x", "Search (y)"))
    ]


@pytest.mark.parametrize("name", ["a > b", "y = f (x)", "op:one", "idle"])
def test_find_takes_a_name_that_looks_like_a_pattern_or_that_nothing_reads(page_of, name):
    model = """g (float x) => (float y) <float idle = {1}> {
      "a > b" = Abs (x)  "y = f (x)" = Neg ("a > b")  "op:one" = Sin ("y = f (x)")  y = Cos ("op:one") }"""
    page, first = page_of(model), search(levels_of(HEADER + model), name)[0]
    find(page, name)
    assert first["detail"] == name
    expect(page.locator("#matches .match")).to_have_text([f"{first['title']} {name}"])
    expect(page.locator("#details h2")).to_have_text(name if name == "idle" else first["title"])


def test_find_leads_into_a_function_and_back(page_of):
    function = '<domain: "", opset_import: ["" : 21]> Twice (v) => (w) { w = Add (v, v) }'
    page = page_of(f"g (float x) => (float y) {{ t = Add (x, x) y = Twice (t) }} {function}")
    find(page, "op:Add")
    expect(page.locator("#matches .match")).to_have_text(["Add t", "Add w in function Twice"])
    for path, name in ((["g", "Twice"], "w"), (["g"], "t")):
        page.press("#search", "Enter")
        expect(page.locator("#path button")).to_have_text(path)
        expect(page.locator(".box.focus > .name")).to_have_text(name)


@pytest.mark.parametrize("causes", [["cursor", "content"], ["content", "cursor"]])
def test_a_request_that_overtakes_another_shows_what_both_were_for(browser, causes):
    first = overview(levels_of(HEADER + "g (float x) => (float y) { y = Abs (x) }"), None)
    text = json.dumps(first, default=lambda _: None)
    renewed = json.dumps(json.loads(text.replace("Abs", "Neg")) | {"focus": ["node:0"]})
    script = """
      let answer = first;
      const view = new GraphView(document.body, { overview: async () => JSON.parse(answer) });
      await view.update("document");
      answer = renewed;
      await Promise.all(causes.map((cause) => view.update(cause)));"""
    with browser.new_page() as page:
        page.evaluate(
            f"async ([first, renewed, causes]) => {{ {_bundled('view', set())} {script} }}", [text, renewed, causes]
        )
        assert page.locator(".box.focus > .title").all_text_contents() == ["Neg"]
