"""VS Code's workbench and extension host, as code-server, in headless Chromium."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.parse

import psutil
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect, sync_playwright

from tests.editors import tools

PATIENCE_SECONDS = 120
ATTEMPT_MILLISECONDS = 5_000
CLICK_IF_SHOWN = "item => item.checkVisibility() && (item.click(), true)"
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "security.workspace.trust.banner": "never",
    "security.workspace.trust.startupPrompt": "never",
    "window.autoDetectColorScheme": True,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
}
FLAGS = ("telemetry", "update-check", "getting-started-override", "proxy")


def wait_until(found):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := found()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def browser():
    chromium, offline = tools.chromium(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, chromium_sandbox=not tools.IS_ROOT, args=[offline])


@contextlib.contextmanager
def workbench(home, package, settings=None, beside=()):
    """With the packaged extension, and with `onnx-lsp` on PATH as the script `home/bin/onnx-lsp`.

    `beside` are the folders of further extensions.
    """
    program = tools.code_server()
    tools.write_server_script(home / "bin" / "onnx-lsp")
    (home / "data" / "User").mkdir(parents=True)
    (home / "data" / "User" / "settings.json").write_text(json.dumps(SETTINGS | (settings or {})))
    environment = os.environ | {
        "EXTENSIONS_GALLERY": "{}",
        "PATH": os.pathsep.join((str(home / "bin"), str(program.parent), os.defpath)),
        "VSCODE_CLI": "1",  # or it takes PATH from a login shell
        "XDG_CONFIG_HOME": str(home),
        "XDG_DATA_HOME": str(home),
    }
    command = [program, "--user-data-dir", home / "data", "--extensions-dir", home / "extensions"]
    for folder in beside:
        shutil.copytree(folder, home / "extensions" / folder.name)
    tools.run(*command, "--install-extension", package, env=environment)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command += ["--bind-addr", address, "--auth", "none", "--ignore-last-opened", *(f"--disable-{f}" for f in FLAGS)]
    log = home / "code-server.log"
    with log.open("w") as output, browser() as launched:
        process = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        try:
            wait_until(lambda: "HTTP server listening" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield lambda folder, **options: Window(launched, address, folder, **options)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()


class Window:
    """One folder, not trusted at first, and what a user does in it."""

    def __init__(self, browser, address, folder, **options):
        self.folder = folder
        self.page = browser.new_page(**{"viewport": {"width": 1400, "height": 860}, **options})
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.goto(f"http://{address}/?{urllib.parse.urlencode({'folder': folder})}")
        self.keyboard, self.find = self.page.keyboard, self.page.locator
        self.editor = self.find(".editor-group-container.active .editor-instance")
        self.text = self.editor.locator(".view-lines").last
        self.errors = self.editor.locator(".squiggly-error")
        self.notifications = self.find(".notification-list-item-message")
        self.status = self.find(".statusbar-item", has_text="onnx-lsp")
        self.position = self.find("#status\\.editor\\.selection")
        self.graph = self.page.frame_locator("iframe.webview.ready").frame_locator("#active-frame")
        self.find(".explorer-folders-view .monaco-list-row").first.wait_for()

    def trust(self):
        self.command("Workspaces: Manage Workspace Trust")
        self.find(".workspace-trust-editor").get_by_role("button", name="Trust", exact=True).click()
        self.find(".workspace-trust-editor.trusted").wait_for()
        self.command("View: Close All Editors")

    def input_box(self, prompt=""):
        return self.find(".quick-input-widget:visible", has_text=prompt).locator(".quick-input-box input")

    def pick(self, typed, label, within=""):
        self.input_box(within).fill(typed)
        self._item(label).click()

    def _item(self, label):
        return self.find(".quick-input-list .label-name", has_text=re.compile(f"^{re.escape(label)}$")).first

    def _from_palette(self, typed, label):
        """The palette lists what there is when it opens, and closes when something takes the focus: so try again."""

        def attempt():
            self.keyboard.press("F1")
            with contextlib.suppress(PlaywrightTimeoutError):
                self.input_box().fill(typed, timeout=ATTEMPT_MILLISECONDS)
                if self._item(label).evaluate(CLICK_IF_SHOWN, timeout=ATTEMPT_MILLISECONDS):
                    return True
            return self.keyboard.press("Escape")

        wait_until(attempt)

    def command(self, title):
        self._from_palette(f">{title}", title)

    def answer(self, prompt, text):
        self.input_box(prompt).fill(text)
        self.keyboard.press("Enter")

    def choose_file(self, title, name):
        expect(self.input_box(title)).to_have_value(re.compile(re.escape(str(self.folder))))
        self.answer(title, str(self.folder / name))

    def open(self, name, text=None):
        if text is not None:
            (self.folder / name).write_text(text, "utf-8")
        self._from_palette(str(self.folder / name), name)
        self.find(f'.editor-group-container.active .monaco-editor.focused[data-uri$="/{name}"]').wait_for()

    def go_to(self, line, column):
        self.keyboard.press("Control+g")
        self.input_box().fill(f":{line}:{column}")
        self.find(".quick-input-list", has_text=re.compile(f"line {line}", re.IGNORECASE)).wait_for()
        self.keyboard.press("Enter")
        self.position.filter(has_text=f"Ln {line}, Col ").wait_for()

    def hover(self):
        self.command("Show or Focus Hover")
        return self.find(".monaco-hover:visible").first

    def refactor(self, title):
        self.command("Refactor...")
        self.find(".action-widget .monaco-list-row.action", has_text=title).first.dispatch_event("click")

    def reset(self):
        def attempt():
            self.keyboard.press("Escape")
            self.command("File: Save All Files")
            with contextlib.suppress(AssertionError):
                expect(self.find(".tab.dirty")).to_have_count(0, timeout=ATTEMPT_MILLISECONDS)
                self.command("View: Close All Editor Groups")
                expect(self.find(".tab")).to_have_count(0, timeout=ATTEMPT_MILLISECONDS)
                return True
            return False

        wait_until(attempt)
        self.command("Notifications: Clear All Notifications")
