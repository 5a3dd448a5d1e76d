"""Shows the user a web page that the server has made."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path

import platformdirs

from onnx_lsp.files.workspace.safe_writes import write_text
from onnx_lsp.server.core import Server


def cached_file(name: str, text: str) -> Path:
    """Writes a file that is only there to be looked at."""
    path = platformdirs.user_cache_path("onnx-lsp", appauthor=False, ensure_exists=True) / name
    write_text(path, text)
    return path


async def show_page(server: Server, title: str, make: Callable[[], str]) -> str:
    """Returns the URI of the page's file. A client that has no place of its own for pages opens it in a browser."""
    page = await asyncio.to_thread(make)
    path = await asyncio.to_thread(cached_file, f"{title[:200]}.html", page)
    if server.client_shows_pages:
        server.protocol.notify("onnx/showPage", {"title": title, "html": page})
    elif not server.show_document(path.as_uri(), is_external=True):
        server.show(f"The page is in {path}.")
    return path.as_uri()
