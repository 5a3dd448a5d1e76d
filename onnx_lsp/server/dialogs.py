"""Questions to the user. Our clients show real dialogs, and any other client gets standard messages with buttons."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import Choice
from onnx_lsp.server.core import Server
from onnx_lsp.server.uris import path_of

_BUTTONS = 30  # the most that a standard message gets


class Dialogs:
    """Each question gives None if the user dismisses it."""

    def __init__(self, server: Server, view: View) -> None:
        self._server, self._view = server, view

    async def pick(self, title: str, choices: Sequence[Choice]) -> str | None:
        if not choices:
            raise OnnxLspError(f"{title}: this model has nothing to choose from")
        if not self._server.client_has_dialogs:
            return await self._server.ask(title, lsp.MessageType.Info, [each.label for each in choices[:_BUTTONS]])
        return next(iter(await self._ask("pick", title, choices=[each._asdict() for each in choices]) or ()), None)

    async def pick_many(self, title: str, choices: Sequence[Choice], chosen: Collection[str] = ()) -> list[str] | None:
        if not (choices and self._server.client_has_dialogs):
            return [label] if (label := await self.pick(title, choices)) else None
        items = [each._asdict() | {"picked": each.label in chosen} for each in choices]
        labels = await self._ask("pickMany", title, choices=items)
        return None if labels is None else list(labels)

    async def text(self, title: str, suggested: str = "") -> str | None:
        if self._server.client_has_dialogs:
            return await self._ask("text", title, value=suggested) or None
        if not suggested:
            raise OnnxLspError(f"this editor cannot ask for a text ({title}); give the command a `value`")
        return await self.pick(title, [Choice(suggested)])

    async def file_to_read(self, title: str, likely: Sequence[Path]) -> Path | None:
        if self._server.client_has_dialogs:
            return _path(await self._ask("open", title))
        if not likely:
            raise OnnxLspError(f"{title}: there is no such file beside the model")
        name = await self.pick(title, [Choice(path.name) for path in likely])
        return next((path for path in likely if path.name == name), None)

    async def file_to_write(self, title: str, suggested: Path, *, may_replace: bool = True) -> Path | None:
        """A client that lets the user name a file also asks before that replaces one."""
        if self._server.client_has_dialogs:
            return _path(await self._ask("save", title, value=suggested.as_uri()))
        own = self._view.path if may_replace else None
        paths = {f"Save as {suggested.name}": suggested, **({f"Replace {own.name}": own} if own else {})}
        chosen = paths.get(await self._server.ask(title, lsp.MessageType.Info, list(paths)) or "")
        if chosen == suggested and os.path.lexists(suggested):
            raise OnnxLspError(f"{suggested.name} has appeared meanwhile, so it is not replaced")
        return chosen

    def tell(self, message: str, kind: lsp.MessageType, commands: Sequence[lsp.Command] = ()) -> None:
        """Shows a message with a button for each command, and does not wait for the user."""

        async def offer() -> None:
            title = await self._server.ask(message, kind, [each.title for each in commands])
            for chosen in (each for each in commands if each.title == title):
                await self._server.execute(lsp.ExecuteCommandParams(chosen.command, chosen.arguments))

        if commands:
            self._server.start(offer())
        else:
            self._server.show(message, kind)

    async def _ask(self, kind: str, title: str, **more: Any) -> Any:
        params = {"uri": self._view.uri, "kind": kind, "title": title, **more}
        answer = await self._server.protocol.send_request_async("onnx/ask", params)
        is_list = "choices" in more
        if answer is not None and not (are_texts(answer) if is_list else isinstance(answer, str)):
            raise OnnxLspError(f"{title}: the editor's answer is not {'a list of labels' if is_list else 'a text'}")
        return answer


def are_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _path(answer: object) -> Path | None:
    return path_of(answer) if isinstance(answer, str) else None
