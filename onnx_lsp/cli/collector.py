"""Rests Python's garbage collector during work that keeps nearly all that it builds."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        # These two move all objects to the oldest generation. Otherwise the next collection would walk them at once.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
