"""The end of the process."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import psutil

from onnx_lsp.server.core import Server


def leave(server: Server) -> NoReturn:
    """At once: a thread in the middle of an analysis cannot be stopped, and has nothing to save."""
    for child in psutil.Process().children(recursive=True):
        try:
            child.kill()
        except psutil.Error:
            continue
    sys.stderr.flush()
    os._exit(0 if server.protocol.is_shut_down else 1)
