"""The end of the process."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from onnx_lsp.processes import kill_children
from onnx_lsp.server.core import Server


def leave(server: Server) -> NoReturn:
    """At once: a thread in the middle of an analysis cannot be stopped, and has nothing to save."""
    kill_children(os.getpid())
    sys.stderr.flush()
    os._exit(0 if server.protocol.is_shut_down else 1)
