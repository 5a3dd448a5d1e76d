"""`info --html` in a real browser."""

import onnx
import pytest
from playwright.sync_api import expect

from tests.editors import workbench
from tests.files.reading.networks import network
from tests.support import HEADER, cli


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

    def load(model):
        onnx.save(model, tmp_path / "m.onnx")
        assert cli("info", tmp_path / "m.onnx", "--html", tmp_path / "m.html").exit_code == 0
        page.goto((tmp_path / "m.html").as_uri())
        return page

    yield load
    page.close()
    assert (complaints, requests) == ([], [(tmp_path / "m.html").as_uri()])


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


def test_a_body_is_entered_and_left(page_of):
    branches = "then_branch = t () => (float a) { a = Sin (x) }, else_branch = e () => (float b) { b = Cos (x) }"
    page = page_of(onnx.parser.parse_model(f"{HEADER}g (bool c, float x) => (float y) {{ y = If (c) <{branches}> }}"))
    page.locator(".opens", has_text="else_branch").click()
    expect(page.locator(".box.node > .title")).to_have_text(["Cos"])
    page.locator("#path button").first.click()
    expect(page.locator(".box.node > .title")).to_have_text(["If"])


def test_names_stay_text(page_of):
    markup = "</script><img src=x onerror=f()>"
    model = onnx.parser.parse_model(f'{HEADER}"{markup}" (float "{markup}") => (float y) {{ y = Neg ("{markup}") }}')
    page = page_of(model)
    expect(page.locator(".box.input > .title")).to_have_text(markup)
    expect(page.locator("aside")).to_contain_text(markup)
    expect(page.locator("img")).to_have_count(0)
