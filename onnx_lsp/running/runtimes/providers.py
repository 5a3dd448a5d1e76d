"""Gives a session of onnxruntime its provider, and the libraries that the user named."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.runtimes.tasks import Engine
from onnx_lsp.text.syntax.spelling import listed

_CPU = "CPUExecutionProvider"


def short_name_of(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def _provider_named(name: str, available: list[str], whose: str) -> str:
    known = {short_name_of(each): each for each in available}
    if found := known.get(short_name_of(name)):
        return found
    raise OnnxLspError(
        f"{whose} has no provider `{name}`; it has {listed(sorted(known)) if known else 'none for this machine'}"
    )


@cache
def _devices_of(library: str, provider: str) -> list[Any]:
    """Registers a plugin provider, which a process can do only once, and returns the devices that it brings."""
    import onnxruntime

    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise OnnxLspError("the installed onnxruntime is too old for a plugin provider; upgrade it")
    built_in = {each.ep_name for each in onnxruntime.get_ep_devices()}
    try:
        onnxruntime.register_execution_provider_library(provider, library)
    except Exception as error:
        raise OnnxLspError(f"onnxruntime cannot load the provider in {library}: {error}") from None
    return [each for each in onnxruntime.get_ep_devices() if each.ep_name not in built_in]


def new_session(model: bytes, options: Any, engine: Engine) -> Any:
    import onnxruntime

    for library in engine.operator_libraries:
        try:
            options.register_custom_ops_library(library)
        except Exception as error:
            raise OnnxLspError(f"onnxruntime cannot load the operators in {library}: {error}") from None
    asked, given = engine.provider or _CPU, dict(engine.provider_options)
    if engine.provider_library:
        devices = {each.ep_name: each for each in reversed(_devices_of(engine.provider_library, asked))}
        provider, providers = _provider_named(asked, list(devices), Path(engine.provider_library).name), None
        options.add_provider_for_devices([devices[provider]], given)
    else:
        provider = _provider_named(asked, onnxruntime.get_available_providers(), "the installed onnxruntime")
        providers = list(({provider: given} | {_CPU: given if provider == _CPU else {}}).items())
    session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
    if provider not in session.get_providers():
        raise OnnxLspError(f"onnxruntime cannot start `{provider}`; are its libraries installed?")
    return session
