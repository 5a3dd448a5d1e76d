"""The model's dimension names, and the settings that an editor's own controls change."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes.conditions import essential
from onnx_lsp.graph.shapes.declared import place_name
from onnx_lsp.graph.shapes.expressions import Symbol, lone_atom
from onnx_lsp.graph.shapes.places import unnamed_places
from onnx_lsp.ide.view import View
from onnx_lsp.lint.project.settings import Layer, read_layer


def dimensions(view: View) -> list[dict[str, Any]]:
    """In the order of the inputs. An expression of other names is no dimension of its own."""
    inference = view.snapshot.model.inference
    if inference.main is None:
        return []
    # Only its place names an axis whose size is `?` or the like.
    graph, symbols = inference.main.graph, dict[str, Symbol]()
    unnamed = set(unnamed_places(graph))
    for given in graph.inputs:
        type_ = given.type
        while type_:
            for axis, name in enumerate(type_.dims or ()):
                symbol = lone_atom(inference.evaluator.names.dim(name))
                if isinstance(symbol, Symbol) and symbol.name == name:
                    symbols[symbol.name] = symbol
                elif (place := place_name(given.name, axis)) in unnamed:
                    symbols[place] = Symbol(place, "anonymous")
            type_ = type_.inner
    conditions = [condition for condition in essential(inference.main.conditions) if condition.is_nameable]
    origins = shared_sizes(view.snapshot.configuration.layers)
    return [
        {
            "name": name,
            "value": view.snapshot.settings.dims.get(name),
            "origin": origins.get(name),
            "conditions": list(dict.fromkeys(str(c) for c in conditions if symbol in c.symbols)),
        }
        for name, symbol in symbols.items()
    ]


def shared_sizes(layers: Iterable[Layer]) -> dict[str, str]:
    """Where each size comes from that is not the document's own. The layers are farthest first."""
    nearest = {name: layer for layer in layers for name in read_layer(layer)[0].get("dims", ())}
    return {name: layer.origin for name, layer in nearest.items() if layer.shared}


def checked(key: str, value: Any) -> Any:
    if complaints := read_layer(Layer({key: value}, None, "the command"))[1]:
        raise OnnxLspError(str(complaints[0]))
    return value


def reference_text(path: str, folder: Path | None) -> str:
    """Relative to the model's folder and with forward slashes, so that the directive works on any machine."""
    if folder is None or not Path(path).is_absolute():
        return path.replace(os.sep, "/")
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return Path(path).as_posix()
