"""Holds settings that came with a model to its project. Whoever wrote them may be a stranger.

A path that leads out never gets into `Settings`, so no reader of a setting needs a check of its own.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.project.host import Host
from onnx_lsp.lint.project.run_results import is_module
from onnx_lsp.lint.project.settings import HOW_TO_TRUST, Configuration, Layer, Refusal, read_layer

_PATH_KEYS = ("reference", "sample", "schemas", "target")


def confined(configuration: Configuration, host: Host) -> Configuration:
    """Leaves out the paths that may not be read, and decides whether a reference's Python may run."""
    if configuration.trusts_all:
        return replace(configuration, may_run_python=True)
    settings, refusals, may_run_python = configuration.settings, list[Refusal](), False
    for key in _PATH_KEYS:
        if not (value := getattr(settings, key)):
            continue
        layer = _source_of(key, configuration)
        if layer.by_user:
            may_run_python |= key == "reference" and not layer.shared
            continue
        paths = [value] if isinstance(value, Path) else value
        causes = {
            path: cause for path in paths if isinstance(path, Path) and (cause := host.way_out(path, layer.folder))
        }
        if causes:
            refusals += (Refusal(key, layer, path, cause) for path, cause in causes.items())
            left: Any = None if isinstance(value, Path) else tuple(path for path in paths if path not in causes)
            settings = replace(settings, **{key: left})
    return replace(configuration, settings=settings, refusals=tuple(refusals), may_run_python=may_run_python)


def require_all_paths(configuration: Configuration) -> None:
    """Refuses a job that would quietly go without its reference, its sample or its schemas."""
    if configuration.refusals:
        raise OnnxLspError(str(configuration.refusals[0]))


def require_trust(configuration: Configuration) -> None:
    """Refuses a run that would lack one of its files, or that would run Python which the user did not ask for."""
    require_all_paths(configuration)
    if is_module(reference := configuration.settings.reference) and not configuration.may_run_python:
        origin = _source_of("reference", configuration).origin
        raise OnnxLspError(
            f"`reference` in {origin} is Python code, which is not run unless you name it, as in "
            f"`--reference {reference}`; {HOW_TO_TRUST}"
        )


def _source_of(key: str, configuration: Configuration) -> Layer:
    """Finds the layer whose value counts. A nearer one may have a value that could not be read."""
    return next(layer for layer in configuration.layers_with(key) if key in read_layer(layer)[0])
