"""The packaged extension in the real workbench, with a real server. The tests share one window where they can."""

import json
import re
import sys
import zipfile
from xml.etree import ElementTree

import onnx
import pytest
from playwright.sync_api import expect

import onnx_lsp
from onnx_lsp.files.workspace.ownership import bytes_on_disk
from tests.editors import models, tools
from tests.editors.workbench import wait_until, workbench
from tests.files.reading.networks import SOURCE_LINE, network

FOCUS = ".box.focus > .title"


@pytest.fixture(scope="module")
def package():
    return tools.package()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("workbench")


@pytest.fixture(scope="module")
def open_window(home, package):
    with workbench(home, package) as opener:
        yield opener


@pytest.fixture(scope="module")
def shared_window(open_window, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "reference.onnxtxt").write_text(models.REFERENCE)
    window = open_window(folder)
    window.trust()
    return window


@pytest.fixture
def window(shared_window, tmp_path):
    yield shared_window
    shared_window.page.screenshot(path=tmp_path / "end.png")
    shared_window.reset()


def test_a_fault_appears_and_clears_and_hover_shows_a_shape(window):
    window.open("typing.onnxtxt", models.MODEL)
    expect(window.status.locator(".codicon-check")).to_be_visible()
    window.go_to(4, 17)
    window.keyboard.type("u")
    expect(window.errors).to_have_count(1)
    window.keyboard.press("Backspace")
    expect(window.errors).to_have_count(0)
    window.go_to(4, 20)
    expect(window.hover()).to_contain_text("float[batch,3]")


def test_rename_works_after_an_emoji(window):
    window.open("emoji.onnxtxt", models.EMOJI)
    expect(window.text).to_contain_text("float[batch,3] = Relu")
    window.go_to(4, 28)
    window.keyboard.press("F2")
    expect(window.find(".rename-input")).to_have_value("hidden")
    window.find(".rename-input").fill("product")
    window.keyboard.press("Enter")
    expect(window.text).not_to_contain_text("hidden")
    window.keyboard.press("Control+s")
    renamed = models.EMOJI.replace("hidden", "product")
    wait_until(lambda: (window.folder / "emoji.onnxtxt").read_text("utf-8") == renamed)


def test_extraction_creates_a_valid_file(window):
    window.open("whole.onnxtxt", models.MODEL)
    window.go_to(3, 1)
    window.keyboard.press("Shift+ArrowDown")
    window.keyboard.press("Shift+End")
    window.command("ONNX: Extract into a New Model")
    expect(window.notifications).to_contain_text(["Extracted whole_part.onnxtxt"])
    assert models.operators_of(window.folder / "whole_part.onnxtxt") == ["MatMul", "Relu"]


def test_comparison_marks_the_changed_node_in_text_diff_and_graph(window):
    window.open("compared.onnxtxt", models.MODEL)
    window.command("ONNX: Compare with Reference")
    window.choose_file("Choose the reference", "reference.onnxtxt")
    reference = window.find(".monaco-diff-editor .editor.original")
    expect(reference).to_contain_text("active = Tanh (hidden)")
    expect(reference.locator(".line-delete")).to_have_count(1)
    expect(window.errors).to_have_count(1)
    window.command("ONNX: Show Graph")
    expect(window.graph.locator(".box.difference > .title")).to_have_text(["Relu"])


@pytest.mark.parametrize("name", ["numbers.onnxtxt", "numbers.onnx"])
def test_comparing_numbers_asks_for_a_reference_and_shows_the_verdict_first(window, name):
    onnx.save(onnx.parser.parse_model(models.MODEL), window.folder / name)
    window.open(name)
    window.command("ONNX: Compare Numbers with Reference")
    window.choose_file("Choose the reference", "reference.onnxtxt")
    expect(window.graph.locator(".verdict.differs")).to_contain_text("y is off by up to")
    expect(window.graph.locator(".circumstances")).to_contain_text(re.compile("reference.onnxtxt.* seed"))
    expect(window.graph.locator(".suspects .node")).to_have_text(["Tanh t1"])
    expect(window.graph.locator(FOCUS)).to_have_text(["Relu"])
    expect(window.text).to_contain_text("100%")


def test_dimensions_are_bound_and_the_model_runs(window):
    window.open("bound.onnxtxt", models.MODEL)
    window.command("ONNX: Bind Dimensions…")
    window.pick("batch", "batch", within="Bind dimensions")
    window.answer("The size of batch", "7")
    expect(window.find(".quick-input-list")).to_contain_text("= 7")
    window.keyboard.press("Escape")
    expect(window.text).to_contain_text("float[7,3] = MatMul")
    window.command("ONNX: Run Model")
    expect(window.notifications).to_contain_text(["Ran "])
    window.go_to(4, 5)
    expect(window.hover()).to_contain_text("mean")
    window.keyboard.press("Escape")
    window.command("ONNX: Write sizes in place of dimension names…")
    window.input_box("Write sizes").press("Enter")
    window.answer("The size of batch", "7")
    expect(window.text).to_contain_text("float[7,4] x")
    window.command("ONNX: Change the opset…")
    window.pick("22", "22")
    expect(window.text).to_contain_text('"" : 22')


def test_occurrences_of_the_selection_are_listed(window):
    window.open("repeating.onnxtxt", models.REPEATING)
    expect(window.text).to_contain_text("float[batch,3] = Relu")
    window.go_to(4, 1)
    window.keyboard.press("Shift+End")
    window.command("Source Action...")
    window.find(".action-widget .monaco-list-row.action", has_text="Find").dispatch_event("click")
    expect(window.find(".peekview-widget .ref-tree")).to_contain_text("y = Relu")


def test_a_binary_model_opens_as_text(window):
    path = window.folder / "binary.onnx"
    models.write_binary(path)
    window.open("binary.onnx")
    expect(window.text).to_contain_text("float[batch,48] = Relu")
    expect(window.find(".tab")).to_have_count(1)
    models.write_binary(path, "Tanh")
    expect(window.text).to_contain_text("float[batch,48] = Tanh")

    window.find(".view-line span span", has_text="Tanh").click()
    expect(window.hover()).to_contain_text("hyperbolic")
    window.keyboard.press("Escape")
    window.command("ONNX: Extract into a New Model")
    window.pick("everything", "Extract everything that `active` needs into a new model", within="Extract")
    expect(window.notifications).to_contain_text(["Extracted binary_part.onnxtxt"])
    assert models.operators_of(window.folder / "binary_part.onnxtxt") == ["MatMul", "Tanh"]
    expect(window.find(".tab.active")).to_contain_text("binary_part.onnxtxt")

    window.open("binary.onnx")
    window.command("ONNX: Make an Editable Copy")
    expect(window.find(".tab.active")).to_contain_text("binary.onnxtxt")
    window.command("ONNX: Save as .onnx…")
    window.choose_file("Save as", "saved.onnx")
    wait_until((window.folder / "saved.onnx").exists)
    weight = onnx.load(window.folder / "saved.onnx").graph.initializer[0]
    assert (onnx.numpy_helper.to_array(weight) == models.WEIGHT).all()


def test_a_binary_model_that_cannot_be_read_shows_the_cause(window):
    path = window.folder / "pointer.onnx"
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    window.open("pointer.onnx")
    expect(window.text).to_contain_text(re.compile(r"LFS\spointer"))
    models.write_binary(path)
    expect(window.text).to_contain_text("float[batch,48] = Relu")
    path.write_bytes(path.read_bytes()[:5000])
    expect(window.text).to_contain_text("truncated")
    expect(window.errors).not_to_have_count(0)


def test_a_verdict_on_a_binary_model_goes_when_another_is_copied_over_it(window):
    path = window.folder / "replaced.onnx"
    models.write_binary(path)
    models.write_binary(window.folder / "original.onnx")
    window.open("replaced.onnx")
    window.command("ONNX: Compare Numbers with Reference")
    window.choose_file("Choose the reference", "original.onnx")
    expect(window.graph.locator(".verdict.agrees")).to_be_visible()
    models.write_binary(path, weight=-models.WEIGHT)
    expect(window.graph.locator(".verdict")).to_have_count(0)
    expect(window.editor.locator(".codelens-decoration")).not_to_contain_text("agree")
    window.command("ONNX: Compare Numbers with Reference")
    expect(window.graph.locator(".verdict.differs")).to_be_visible()


def test_a_binary_model_outlives_a_slow_copy_and_a_deletion(window):
    path = window.folder / "fleeting.onnx"
    models.write_binary(path)
    whole, run = path.read_bytes(), window.find('.editor-actions [aria-label^="Run Model"]').first
    window.open("fleeting.onnx")
    window.command("ONNX: Show Graph")
    for damage, cause in ((lambda: path.write_bytes(whole[:5000]), "truncated"), (path.unlink, r"is\sgone")):
        expect(window.graph.locator("#count")).to_have_text("3 nodes")
        damage()
        expect(window.text).to_contain_text(re.compile(cause))
        expect(window.graph.locator("#notice")).to_contain_text(re.compile(cause))
        expect(window.graph.locator(".box")).to_have_count(0)
        expect(window.editor.locator(".codelens-decoration", has_text="Run")).to_have_count(0)
        expect(run).to_be_disabled()
        path.write_bytes(whole)
        expect(window.text).to_contain_text("float[batch,48] = Relu")
        expect(window.errors).to_have_count(0)
        expect(run).to_be_enabled()


def test_save_as_writes_the_format_of_the_name(window):
    models.write_binary(window.folder / "named.onnx")
    window.open("named.onnxtxt", models.MODEL)
    window.command("ONNX: Save as .onnx…")
    expect(window.input_box("Save as")).to_have_value(re.compile(r"named_2\.onnx$"))
    window.keyboard.press("Escape")
    window.command("File: Save As...")
    window.choose_file("Save as", "other.onnx")
    expect(window.find(".tab.active")).to_contain_text("other.onnx")
    assert models.operators_of(window.folder / "other.onnx") == ["MatMul", "Relu", "Softmax"]

    window.command("File: New Untitled Text File")
    expect(window.find(".tab.active")).to_contain_text("Untitled")
    window.keyboard.insert_text('<ir_version: 10, opset_import: ["" : 21]> g (float x) => (float y) { y = Neg (x) }')
    window.keyboard.press("Control+s")
    window.choose_file("Save As", "fresh.onnx")
    expect(window.notifications).to_contain_text(["Saved fresh.onnx"])
    assert models.operators_of(window.folder / "fresh.onnx") == ["Neg"]


def test_the_graph_view_and_the_cursor_follow_each_other(window):
    markup = "<img src=x onerror=f()>"
    window.open("drawn.onnxtxt", models.MODEL.replace("active", f'"{markup}"'))
    window.command("ONNX: Show Graph")
    graph = window.graph
    expect(graph.locator(".box.node > .title")).to_have_text(["MatMul", "Relu", "Softmax"])
    expect(graph.locator(".edge-label > text")).to_contain_text(["float[batch,4]", "float[4,3]", "float[batch,3]"])
    expect(graph.locator(".box.node > .name")).to_have_text(["hidden", markup, "y"])

    window.go_to(3, 5)
    expect(graph.locator(FOCUS)).to_have_text("MatMul")
    graph.locator(".box.node", has_text="Softmax").dblclick()
    expect(window.position).to_have_text("Ln 5, Col 8")
    expect(graph.locator(FOCUS)).to_have_text("Softmax")
    window.keyboard.type("X")
    expect(graph.locator(".box.error > .title")).to_have_text(["XSoftmax"])

    before = graph.locator("#viewport").get_attribute("transform")
    graph.locator("#zoom-in").click()
    expect(graph.locator("#viewport")).not_to_have_attribute("transform", before)
    graph.locator("#export").click()
    window.choose_file("Save as", "picture.svg")
    path = window.folder / "picture.svg"
    texts = ElementTree.fromstring(wait_until(lambda: path.exists() and path.read_bytes())).findall(".//{*}text")
    assert {"MatMul", markup} <= {text.text for text in texts}
    assert all(text.get("fill").startswith("rgb") for text in texts)


def test_the_graph_view_of_a_long_model_moves_with_the_cursor(window):
    nodes = "".join(f"v{index + 1} = Relu (v{index})\n" for index in range(2_000))
    window.open("long.onnxtxt", f"long (float[N] v0) => (float[N] v2000) {{\n{nodes}}}\n")
    window.command("ONNX: Show Graph")
    expect(window.graph.locator("#count")).to_have_text("2,000 nodes")
    expect(window.graph.locator(".box.block > .title").first).to_have_text("steps 1 to 240")
    window.go_to(1501, 1)
    expect(window.graph.locator(".box.focus > .name")).to_have_text("v1500")
    expect(window.graph.locator(".box.focus")).to_be_in_viewport()


def test_the_blocks_of_a_large_graph_catch_up_with_an_edit(window):
    nodes = "".join(f'"/block{n // 6000}/v{n}" = Neg (x)\n' for n in range(12_000))
    window.open(
        "large.onnxtxt", f'g (float x) => (float y) {{\n"/new/a" = Sin (x)\n"/xnew/b" = Cos (x)\n{nodes}y = Abs (x)\n}}'
    )
    window.command("ONNX: Show Graph")
    expect(window.graph.locator("#count")).to_have_text("12,003 nodes")
    window.go_to(3, 3)
    window.keyboard.press("Delete")
    expect(window.graph.locator('[data-id="block:new"]')).to_be_attached()


def test_an_export_reads_by_blocks_and_leads_to_its_real_names_and_its_source(window):
    onnx.save(network("metadata"), window.folder / "export.onnx")
    (window.folder / "net.py").write_text("pass\n" * 9)
    window.open("export.onnx")
    expect(window.text).to_contain_text("softmax: float[batch,seq,8] = Softmax (add)")
    window.command("ONNX: Show Graph")
    expect(window.graph.locator(".box.block > .title")).to_contain_text(["layers.0-3"])
    window.find(".view-line span span", has_text="Softmax").first.click()
    expect(window.graph.locator(FOCUS)).to_have_text("Softmax")
    window.command("ONNX: Toggle Real Names")
    expect(window.text).to_contain_text("[n5] val_5")
    window.command("ONNX: Open Python Source")
    expect(window.find(".tab.active").first).to_contain_text("net.py")
    expect(window.position).to_contain_text(f"Ln {SOURCE_LINE},")


def test_the_diff_and_the_graph_follow_a_click_a_rename_a_reload_and_the_references_end(open_window, tmp_path):
    (tmp_path / "r.onnxtxt").write_text(models.REFERENCE)
    (tmp_path / "a.onnxtxt").write_text(f'# onnx-lsp: reference = "r.onnxtxt"\n{models.MODEL}')
    window = open_window(tmp_path)
    tabs, reference = window.find(".tab"), window.find(".monaco-diff-editor .editor.original")
    window.open("a.onnxtxt")
    window.command("ONNX: Compare with Reference")
    expect(reference).to_contain_text("Tanh")
    window.command("ONNX: Show Graph")
    window.graph.locator(".box.node", has_text="Softmax").click()
    expect(window.graph.locator(FOCUS)).to_have_text("Softmax")
    expect(tabs.last).to_contain_text("Graph of a.onnxtxt")

    window.find(".explorer-folders-view .monaco-list-row", has_text="a.onnxtxt").click(button="right")
    window.find(".monaco-menu .action-label", has_text="Rename").hover()
    window.keyboard.press("Enter")
    window.find(".explorer-folders-view input").fill("b.onnxtxt")
    window.keyboard.press("Enter")
    expect(tabs.filter(has_text="↔ b.onnxtxt")).to_have_count(1)
    expect(tabs.filter(has_text="a.onnxtxt")).to_have_count(0)

    window.command("Developer: Reload Window")
    window.page.wait_for_event("load")
    expect(reference).to_contain_text("Tanh")
    expect(window.graph.locator(".box.difference > .title")).to_have_text(["Relu"])

    window.find(".monaco-diff-editor .editor.modified .view-line").first.click()
    window.command("ONNX: Clear Reference")
    expect(tabs.filter(has_text="↔")).to_have_count(0)
    expect(window.graph.locator(".box.difference")).to_have_count(0)
    window.page.close()


def test_onnx_text_in_python_is_checked(window):
    window.open("holder.py", models.PYTHON)
    expect(window.errors).to_have_count(1)
    window.go_to(6, 15)
    expect(window.hover()).to_contain_text("(float[4,3], float[4,3])")


def test_settings_reach_the_server(window):
    window.open("hinted.onnxtxt", models.MODEL.replace("Relu", "Reloo"))
    expect(window.errors).to_have_count(1)
    (window.folder / ".vscode").mkdir()
    settings = window.folder / ".vscode" / "settings.json"
    settings.write_text(json.dumps({"onnx-lsp.ignore": ["unknown-operator"], "onnx-lsp.dims": {"batch": 5}}))
    expect(window.text).to_contain_text("float[5,3] = MatMul")
    expect(window.errors).to_have_count(0)
    settings.unlink()
    expect(window.errors).to_have_count(1)


def test_a_refused_action_gives_its_reason_alone(window):
    window.open("recursive.onnxtxt", models.RECURSIVE)
    expect(window.errors).not_to_have_count(0)
    window.go_to(4, 5)
    window.refactor("Inline this call")
    expect(window.notifications).to_have_text(['`local."[a] (command:b)"` calls itself'])


def test_an_action_from_the_menu_runs_its_command_after_its_edit(window):
    window.open("menu.onnxtxt", models.MODEL)
    expect(window.text).to_contain_text("float[batch,3] = Relu")
    window.go_to(4, 5)
    window.refactor("Extract everything")
    expect(window.notifications).to_contain_text(["Extracted menu_part.onnxtxt"])


def test_a_refused_rename_gives_its_reason_as_text(window):
    window.open("taken.onnxtxt", models.MODEL.replace("active", '"[a](command:b)"'))
    expect(window.text).to_contain_text("float[batch,3] = Relu")
    window.go_to(3, 5)
    window.keyboard.press("F2")
    expect(window.find(".rename-input")).to_have_value("hidden")
    window.find(".rename-input").fill("[a](command:b)")
    window.keyboard.press("Enter")
    expect(window.notifications).to_have_text(["`[a] (command:b)` is already in use on line 4"])


def test_formatting_says_which_syntax_error_stops_it(window):
    window.open("unformatted.onnxtxt", models.MODEL.replace("(hidden)", "(hidden =)"))
    expect(window.errors).not_to_have_count(0)
    window.command("Format Document")
    expect(window.notifications).to_have_text([re.compile(r"^nothing was formatted: .* syntax error on line 4: ")])


def test_an_empty_file_has_no_error(window):
    window.open("new.onnxtxt", "")
    problems = window.find("#status\\.problems")
    window.keyboard.type("=")
    expect(problems).not_to_have_attribute("aria-label", re.compile("No Problems"))
    window.keyboard.press("Backspace")
    expect(problems).to_have_attribute("aria-label", re.compile("No Problems"))


@pytest.mark.parametrize("result", ["y", "z"])
def test_enter_after_the_name_of_an_output_breaks_the_line(window, result):
    window.open(f"{result}.onnxtxt", f"g (float[N,4] x) => (\n\n) {{\n  {result} = Neg (x)\n  y_old = Abs (x)\n}}\n")
    expect(window.text).to_contain_text("float[N,4] = Abs")
    window.go_to(2, 1)
    window.keyboard.insert_text("float[N,4] ")
    window.keyboard.type("y")
    expect(window.find(".suggest-widget.visible")).to_contain_text("y_old")
    window.keyboard.press("Enter")
    expect(window.position).to_contain_text("Ln 3, ")
    expect(window.text.locator(".view-line", has_text=re.compile(r"^float\[N,4\]\sy$"))).to_have_count(1)


@pytest.mark.parametrize("place", ["hover", "problems"])
def test_the_code_of_a_finding_leads_to_its_rule_alone(window, place):
    window.open(f"{place}.onnxtxt", models.MODEL.replace("Relu", "Reloo"))
    expect(window.errors).to_have_count(1)
    window.go_to(4, 15)
    if place == "hover":
        window.hover().locator("a.code-link").click()
    else:
        window.command("Problems: Focus on Problems View")
        window.find(".markers-panel a", has_text="unknown-operator").click()
        window.command("View: Toggle Panel Visibility")
    expect(window.graph.locator("h2")).to_have_text(["unknown-operator"])
    expect(window.graph.locator("pre")).to_have_count(2)
    expect(window.find("#status\\.problems")).to_have_attribute("aria-label", re.compile(r"^Errors: 1$"))


def test_sizes_from_a_settings_file_are_named_and_not_copied(window):
    (settings := window.folder / "onnx-lsp.toml").write_text("dims = { seq = 2, width = 3 }")
    window.open("shared.onnxtxt", models.THREE_DIMENSIONS)
    window.command("ONNX: Bind Dimensions…")
    expect(window.find(".quick-input-list")).to_contain_text("= 2, from onnx-lsp.toml")
    window.pick("seq", "seq", within="Bind dimensions")
    window.answer("The size of seq", "")
    expect(window.notifications).to_contain_text(["`seq` still has a size from onnx-lsp.toml"])
    window.pick("batch", "batch", within="Bind dimensions")
    window.answer("The size of batch", "7")
    expect(window.text).to_contain_text("dims = { batch = 7 }")
    settings.unlink()


def test_a_missing_server_is_explained_and_an_untrusted_workspace_names_none(open_window, home, tmp_path):
    tools.write_server_script(tmp_path / "env" / "onnx-lsp")
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode" / "settings.json").write_text('{"onnx-lsp.server.path": "${workspaceFolder}/env/onnx-lsp"}')
    (home / "bin" / "onnx-lsp").unlink()
    window = open_window(tmp_path)
    try:
        window.open("holder.py", models.PYTHON)
        expect(window.status.locator(".codicon-warning")).to_be_visible()
        expect(window.notifications).to_have_count(0)
        window.open("model.onnxtxt", models.MODEL.replace("Relu", "Reloo"))
        expect(window.notifications).to_contain_text([re.compile(r'not found.*pip install ".*server"')])
        window.trust()
        window.open("model.onnxtxt")
        expect(window.errors).to_have_count(1)
    finally:
        window.page.close()
        tools.write_server_script(home / "bin" / "onnx-lsp")


def test_installing_in_restricted_mode_leads_to_trust(open_window, home, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(models.MODEL)
    (home / "bin" / "onnx-lsp").unlink()
    window = open_window(tmp_path)
    try:
        window.open("model.onnxtxt")
        toasts = window.find(".notifications-toasts")
        toasts.get_by_role("button", name="Install", exact=True).click()
        toasts.get_by_role("button", name="Manage Workspace Trust").click()
        window.find(".workspace-trust-editor").get_by_role("button", name="Trust", exact=True).click()
        expect(window.find(".workspace-trust-editor.trusted")).to_be_visible()
        expect(toasts.get_by_role("button", name="Install", exact=True)).to_be_visible()
    finally:
        window.page.close()
        tools.write_server_script(home / "bin" / "onnx-lsp")


def test_the_source_in_the_package_installs(package, tmp_path):
    with zipfile.ZipFile(package) as archive:
        archive.extractall(tmp_path)
    source, target = tmp_path / "extension" / "dist" / "server", tmp_path / "site"
    tools.run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, source)
    assert (target / "onnx_lsp" / "server" / "main.py").exists()


def take_step(window, title, name):
    """Takes a step on the active binary model, and returns the message about it."""
    window.command("Notifications: Clear All Notifications")
    window.command(f"ONNX: {title}")
    window.choose_file("Save the result as", name)
    expect(window.find(".tab.active", has_text=f"↔ {name}")).to_be_visible()
    return window.notifications.filter(has_text=f"saved as {name}")


def test_a_binary_model_is_simplified_halved_and_made_readable_with_proof(window):
    size = models.write_layers(window.folder / "layers.onnx").stat().st_size
    window.open("layers.onnx")
    expect(take_step(window, "Simplify the model", "simple.onnx")).to_contain_text("gives the same results on")
    expect(window.find(".monaco-diff-editor .line-delete").first).to_be_attached()
    halved = take_step(window, "Compute in float16 where that is safe", "half.onnx")
    expect(halved).to_contain_text("gives close results on")
    readable = take_step(window, "Make the model readable, with a function for repeated layers", "final.onnxtxt")
    expect(readable).to_contain_text("--readable gives the same results")
    models.assert_is_the_chain_of_steps(window.folder / "layers.onnx", window.folder / "final.onnxtxt")
    assert (window.folder / "layers.onnx").stat().st_size == size


def test_a_binary_model_is_quantised_on_a_folder_of_samples(window):
    models.write_samples(models.write_layers(window.folder / "floats.onnx"), window.folder / "real")
    window.open("floats.onnx")
    window.command("ONNX: Quantise to int8, as far as a threshold allows")
    window.pick("real", "real/")
    window.answer("signal-to-noise", "25")
    window.choose_file("Save the result as", "codes.onnx")
    expect(window.notifications.filter(has_text="saved as codes.onnx")).to_contain_text("held-back sample")
    assert (window.folder / "codes.onnx").stat().st_size < 0.4 * (window.folder / "floats.onnx").stat().st_size


def test_a_binary_model_is_cut_down_and_its_input_renamed(window):
    models.write_failing(window.folder / "failing.onnx")
    window.open("failing.onnx")
    window.text.get_by_text("x", exact=True).last.click()
    window.keyboard.press("F2")
    window.answer("The new name of x", "audio")
    window.choose_file("Save the result as", "renamed.onnx")
    expect(window.notifications.filter(has_text="saved as renamed.onnx")).to_be_visible()
    assert onnx.load(window.folder / "renamed.onnx").graph.input[0].name == "audio"
    window.command("ONNX: Cut a Failing Model Down for a Bug Report…")
    window.pick("onnxruntime", "onnxruntime")
    window.choose_file("Save the small model as", "small.onnxtxt")
    expect(window.find(".tab.active", has_text="small.onnxtxt")).to_be_visible()
    assert [node.op_type for node in onnx.load(window.folder / "small.onnxtxt").graph.node] == ["Sqrt"]


def test_a_step_on_an_editable_copy_is_one_undo_and_leaves_a_whole_model(window):
    models.write_layers(window.folder / "copied.onnx")
    window.open("copied.onnx")
    window.command("ONNX: Make an Editable Copy")
    expect(window.find(".tab.active", has_text="copied.onnxtxt")).to_be_visible()
    text = (path := window.folder / "copied.onnxtxt").read_text("utf-8")
    window.command("ONNX: Compute in float16 where that is safe")
    expect(window.find(".tab.active", has_text="↔ copied.onnxtxt")).to_be_visible()
    window.command("File: Save")
    wait_until(lambda: path.read_text("utf-8") != text)
    assert bytes_on_disk(path) < 0.52 * (window.folder / "copied.onnx").stat().st_size
    window.command("Undo")
    window.command("File: Save")
    wait_until(lambda: path.read_text("utf-8") == text)
    assert onnx_lsp.compare(path, window.folder / "copied.onnx").isomorphic


def test_a_layer_is_changed_from_the_text_and_from_the_graph(window):
    models.write_layers(window.folder / "blocks.onnx")
    window.open("blocks.onnx")
    window.text.get_by_text("Tanh", exact=True).first.click()
    window.keyboard.press("Control+.")
    window.pick("Extract the block", "Extract the block `layer.0` into a new model")
    expect(window.find(".tab.active", has_text="blocks_part.onnxtxt")).to_be_visible()
    window.open("blocks.onnx")
    window.command("ONNX: Show Graph")
    window.graph.locator(".box.block").first.click(button="right")
    window.graph.get_by_role("menuitem", name="Simplify the block `layer.0-2`").click()
    window.choose_file("Save the result as", "blocks_simple.onnx")
    expect(window.notifications.filter(has_text="18 → 15 nodes")).to_be_visible()
    window.page.get_by_role("button", name="Show in the Graph").click()
    expect(window.find(".tab.active", has_text="before and after")).to_be_visible()
    pages = window.find("iframe.webview.ready")
    expect(pages).to_have_count(2)
    removed = pages.last.content_frame.frame_locator("#active-frame").locator(".box.removed > .title")
    expect(removed).to_have_text(["Identity"] * 3)


def test_the_graph_of_a_binary_model_has_a_panel_and_find_forgets_another_model(window):
    onnx.save(network("paths"), window.folder / "panel.onnx")
    window.open("panel.onnx")
    window.command("ONNX: Show Graph")
    graph, details = window.graph, window.graph.locator("#details")
    expect(graph.locator(".box.block").first).to_be_visible()
    graph.locator("#search").fill("/layers.1/mlp/up/MatMul")
    graph.locator(".match").first.click()
    expect(details.get_by_label("Operands")).to_contain_text("layers.1.mlp.up.weight")
    expect(details.get_by_label("Results")).to_contain_text("Relu /layers.1/mlp/Relu_output_0")
    details.get_by_text("Show the values").click()
    expect(details.locator(".histogram rect")).to_have_count(40)
    graph.locator(".box.focus").focus()
    for key in ("ArrowDown", "ArrowDown"):
        window.keyboard.press(key)
    expect(graph.locator(FOCUS)).to_have_text("Relu")
    expect(graph.locator(".edge.lit")).to_have_attribute("data-value", "/layers.1/mlp/up/MatMul_output_0")
    graph.locator("#search").fill("/layers.3/attn/Shape")
    graph.locator(".match", has_text="/layers.3/attn/Shape").click()
    expect(graph.locator(FOCUS)).to_have_text("Shape")
    window.find(".tab", has_text="panel.onnx").first.click()
    window.command("ONNX: Run Model")
    expect(details.get_by_label("Results")).to_contain_text("In the last run: int64[3] {")
    window.open("next.onnxtxt", models.MODEL)
    expect(graph.locator("#count")).to_have_text("3 nodes")
    expect(graph.locator("#matches > *")).to_have_count(0)


def test_the_targets_verdict_is_in_the_status_bar(window):
    models.write_layers(window.folder / "shipped.onnx", 4)
    window.open("shipped.onnx")
    window.command("ONNX: Choose Targets…")
    window.pick("openvino", "openvino")
    window.keyboard.press("Enter")
    expect(window.find(".statusbar-item", has_text="Supported by openvino")).to_be_visible()


def test_each_operator_of_an_editable_copy_is_in_view_beside_the_graph(window):
    models.write_layers(window.folder / "wide.onnx", 4)
    window.page.set_viewport_size({"width": 1600, "height": 860})
    window.open("wide.onnx")
    window.command("ONNX: Make an Editable Copy")
    expect(window.find(".tab.active", has_text="wide.onnxtxt")).to_be_visible()
    window.command("ONNX: Show Graph")
    expect(window.graph.locator(".box.block").first).to_be_visible()
    expect(window.text).to_contain_text("float[batch,4]")
    operators, edge = window.text.get_by_text("Tanh", exact=True), window.editor.bounding_box()
    wait_until(
        lambda: all(
            sum(map(each.bounding_box().get, ("x", "width"))) < edge["x"] + edge["width"] for each in operators.all()
        )
    )
    assert operators.count() == 3


def test_restarting_the_server_under_load_shows_no_error(window):
    models.write_layers(window.folder / "restarted.onnx", 4)
    window.open("restarted.onnx")
    window.command("ONNX: Show Graph")
    for _ in range(6):
        window.command("ONNX: Restart Server")
        expect(window.status.locator(".codicon-check")).to_be_visible()
    expect(window.graph.locator(".box.block").first).to_be_visible()
    expect(window.notifications).to_have_count(0)


def test_the_walkthrough_leads_to_a_step(window):
    models.write_layers(window.folder / "first.onnx", 4)
    window.open("first.onnx")
    window.command("Welcome: Open Walkthrough...")
    window.pick("ONNX", "Get started with ONNX")
    window.page.get_by_text("Simplify it", exact=True).first.click()
    window.page.get_by_role("button", name="Simplify the model").click()
    window.choose_file("Save the result as", "first_simple.onnx")
    expect(window.notifications.filter(has_text="18 → 15 nodes")).to_be_visible()
