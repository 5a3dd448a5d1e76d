"""Messages in and out of the process, so that every request gets an answer."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from enum import Enum, EnumType
from typing import TYPE_CHECKING, Any, BinaryIO

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, LanguageServerProtocol, default_converter

if TYPE_CHECKING:
    from cattrs import Converter

_log = logging.getLogger(__name__)
# pygls's own handlers of these keep documents in a store that splits lines wrongly, and leak a future for each edit.
_REPLACED = (
    lsp.TEXT_DOCUMENT_DID_OPEN,
    lsp.TEXT_DOCUMENT_DID_CHANGE,
    lsp.TEXT_DOCUMENT_DID_CLOSE,
    lsp.WORKSPACE_EXECUTE_COMMAND,
)


class Unparsable:
    """Stands for a message that is not JSON."""


def read_messages(stream: BinaryIO) -> Iterator[Any]:
    """Until the stream ends."""
    length = None
    while line := stream.readline(1 << 16):
        # A body that was longer than it said runs into the next header.
        _, found, value = line.lower().rpartition(b"content-length:")
        if found:
            length = int(value) if value.strip().isdigit() and len(value) < 14 else None
        elif not line.strip() and length is not None:
            yield _parse(stream, length)
            length = None


def _parse(stream: BinaryIO, length: int) -> Any:
    try:
        return json.loads(stream.read(length).decode("utf-8", "replace"))
    except (ValueError, RecursionError, MemoryError):
        return Unparsable()


def tolerant_converter() -> Converter:
    """LSP 3.17, "Enumerations": an unknown value is no failure, and is kept on a round trip. It stays a plain value."""

    def member(value: Any, enumeration: type[Enum]) -> Any:
        return next((each for each in enumeration if each.value == value), value)

    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    for enumeration in (each for each in lsp.ALL_TYPES_MAP.values() if isinstance(each, EnumType)):
        converter.register_structure_hook(enumeration, member)
        converter.register_unstructure_hook(enumeration, lambda each: getattr(each, "value", each))
    return converter


class Protocol(LanguageServerProtocol):
    """pygls leaves malformed requests, and those before `initialize` or after `shutdown`, unanswered."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for method in _REPLACED:
            del self.fm.builtin_features[method]

    @property
    def is_shut_down(self) -> bool:
        return self._shutdown

    def receive(self, data: Any) -> None:
        if isinstance(data, Unparsable):
            self._refuse(None, lsp.ErrorCodes.ParseError, "the message is not JSON")
        elif not isinstance(data, dict) or not isinstance(data.get("id"), int | str | None):
            self._refuse(None, lsp.ErrorCodes.InvalidRequest, "the message is not a JSON-RPC object")
        elif refusal := self._refusal(data):
            if "id" in data:
                self._refuse(data["id"], *refusal)
        else:
            self._dispatch(data)

    def _refusal(self, data: dict[str, Any]) -> tuple[lsp.ErrorCodes, str] | None:
        method = data.get("method")
        if "method" not in data and ("result" in data or "error" in data):
            return None
        if data.get("jsonrpc") != self.VERSION or not isinstance(method, str):
            return lsp.ErrorCodes.InvalidRequest, "the message is not a JSON-RPC 2.0 request"
        if self._workspace is None and method not in (lsp.INITIALIZE, lsp.EXIT):
            return lsp.ErrorCodes.ServerNotInitialized, "`initialize` must come first"
        if self._workspace is not None and method == lsp.INITIALIZE:
            return lsp.ErrorCodes.InvalidRequest, "the server is already initialized"
        if self._shutdown and method != lsp.EXIT:
            return lsp.ErrorCodes.InvalidRequest, "the server is shut down"
        if method.startswith("$/") and "id" in data:
            return lsp.ErrorCodes.MethodNotFound, f"there is no request `{method}`"
        types = lsp.METHOD_TO_TYPES.get(method)
        if types and (types[1] is not None) != ("id" in data):
            return lsp.ErrorCodes.InvalidRequest, f"`{method}` is a {'request' if types[1] else 'notification'}"
        return None

    def _dispatch(self, data: dict[str, Any]) -> None:
        method = data.get("method")
        message: Any
        if method and method not in lsp.METHOD_TO_TYPES:  # our own requests take plain dicts
            fields = {"method": method, "jsonrpc": self.VERSION, "params": data.get("params")}
            message = JsonRPCRequestMessage(id=data["id"], **fields) if "id" in data else JsonRPCNotification(**fields)
        else:
            try:
                message = self.structure_message(data)
            except JsonRpcException:
                if method and "id" in data:
                    self._refuse(data["id"], lsp.ErrorCodes.InvalidParams, f"invalid parameters for `{method}`")
                elif method is None and (future := self._request_futures.get(data.get("id", ""))):
                    future.set_exception(
                        JsonRpcException("the client's answer is malformed", lsp.ErrorCodes.InvalidParams)
                    )
                _log.warning("a malformed `%s` was dropped", method or "response")
                return
        self.handle_message(message)

    def _refuse(self, id_: int | str | None, code: lsp.ErrorCodes, message: str) -> None:
        self._send_data({"jsonrpc": self.VERSION, "id": id_, "error": {"code": int(code), "message": message}})
