"""The caches of the transformers library, which it does not register as containers."""

from __future__ import annotations

import copy
from typing import Any

_SIDES = {"decoder": "self_attention_cache", "encoder": "cross_attention_cache"}


def is_cache(value: Any) -> bool:
    known = {(cls.__module__, cls.__name__) for cls in type(value).__mro__}
    if ("transformers.cache_utils", "Cache") not in known:
        return False
    if _has_sides(value):
        return all(is_cache(getattr(value, side)) for side in _SIDES.values())
    return hasattr(value, "layers") and all(hasattr(layer, "keys") for layer in value.layers)


def _has_sides(cache: Any) -> bool:
    return all(hasattr(cache, side) for side in _SIDES.values())


def layers_of(cache: Any) -> list[dict[str, Any]]:
    """Nested as exports name them: `0.key`, or `0.decoder.key`."""
    if not _has_sides(cache):
        return [{"key": layer.keys, "value": layer.values} for layer in cache.layers]
    sides = {name: layers_of(getattr(cache, side)) for name, side in _SIDES.items()}
    count = max(map(len, sides.values()))
    return [{name: layers[at] for name, layers in sides.items() if at < len(layers)} for at in range(count)]


def with_layers(cache: Any, layers: list[dict[str, Any]]) -> Any:
    """A copy, since a module updates the cache that it is given."""
    cache = copy.copy(cache)
    if _has_sides(cache):
        for name, side in _SIDES.items():
            setattr(cache, side, with_layers(getattr(cache, side), [layer[name] for layer in layers if name in layer]))
        cache.is_updated = dict(cache.is_updated)
        return cache
    cache.layers = list(map(copy.copy, cache.layers))
    for layer, tensors in zip(cache.layers, layers, strict=True):
        # A sliding window counts its tokens apart, and that count must follow the length that is traced.
        counted = getattr(layer, "cumulative_length", None)
        if isinstance(counted, int) and counted and counted == layer.keys.shape[-2]:
            layer.cumulative_length = tensors["key"].shape[-2]
        layer.keys, layer.values = tensors["key"], tensors["value"]
    return cache
