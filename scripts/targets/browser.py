"""A page of Chromium that has one build of onnxruntime-web, with WebGPU on a software adapter."""

from __future__ import annotations

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BUNDLES = {"onnxruntime-web-jsep": "ort.bundle.min.mjs", "onnxruntime-web-webgpu": "ort.webgpu.bundle.min.mjs"}
_FLAGS = [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# A shader or a pipeline that the device refuses does not always make the run throw.
_SET_UP = """async ([bundle, asking]) => {
  const errors = [], requestDevice = GPUAdapter.prototype.requestDevice;
  GPUAdapter.prototype.requestDevice = async function (...given) {
    const device = await requestDevice.apply(this, given);
    device.addEventListener("uncapturederror", (event) => errors.push(event.error.message));
    return device;
  };
  const ort = await import(bundle);
  const { answer } = await import(URL.createObjectURL(new Blob([asking], { type: "text/javascript" })));
  window.ask = async (request) => {
    const found = await answer(ort, request);
    return !found[0] && errors.length ? ["run", errors[0]] : found;
  };
}"""


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """Keeps the requests out of the worker's log, whose last line explains a crash."""


class Page:
    def __init__(self, name: str, package: Path) -> None:
        from playwright.sync_api import sync_playwright

        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=str(package / "dist")))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._address, self._bundle = f"http://127.0.0.1:{server.server_port}/", BUNDLES[name]
        chromium = os.environ.get("ONNX_LSP_TEST_CHROMIUM") or shutil.which("chromium")
        self._page = sync_playwright().start().chromium.launch(executable_path=chromium, args=_FLAGS).new_page()
        self._load()

    def _load(self) -> None:
        self._page.goto(self._address)
        asking = Path(__file__).with_name("asking.mjs").read_text("utf-8")
        self._page.evaluate(_SET_UP, [self._address + self._bundle, asking])

    def answer(self, request: dict[str, Any]) -> tuple[str, str]:
        stage, message = self._page.evaluate("(request) => ask(request)", request)
        if stage == "crash" or (stage == "run" and request["device"] != "cpu"):  # every later run would fail too
            self._load()
        return stage, message
