"""The real runtimes, for the tests that hold the data against them."""

import subprocess

from onnx_lsp.targets.catalog import target_named
from scripts.targets.runtimes import Runtime
from tests.editors import tools


def real_runtime(name, release=None):
    if target_named(name).gpu:
        tools.chromium()
    try:
        return Runtime(name, release or target_named(name).release)
    except (OSError, subprocess.CalledProcessError) as error:
        return tools.unavailable(f"{name} could not be installed: {error}")
