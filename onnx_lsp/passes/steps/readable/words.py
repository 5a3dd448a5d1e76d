"""Short words from exporters' names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeVar

from onnx_lsp.text.syntax.tokens import is_identifier

Key = TypeVar("Key", bound=Hashable)
Path = tuple[str, ...]

_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_MADE_UP = re.compile(r"(?:_?val|_?v|n|node|tmp|[A-Z][A-Za-z]{2,})_?\d+(?:_\w+)?|node_\w+|\w+_output_\d+\w*|_\w*")


def is_made_up(name: str) -> bool:
    """Whether it says nothing, or says it at length."""
    return not is_identifier(name) or bool(_MADE_UP.fullmatch(name))


def is_chosen(name: str) -> bool:
    return not is_made_up(name) and not re.search(r"\d", name)


def snake(name: str) -> str:
    """`layer.0` gives `layer0`, and `LayerNorm` gives `layer_norm`."""
    joined = re.sub(r"(?<=[^\W\d])\.(?=\d)", "", _HUMP.sub("_", name.replace("MatMul", "Matmul")).lower())
    return "_".join(re.findall(r"[a-z0-9]+", joined))


def camel(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))


def stem(name: str) -> str:
    """Without the number that counts it."""
    return re.sub(r"(?:[._]?\d+)+$", "", name)


def shortest_ends(paths: Mapping[Key, Path], least: int = 1) -> dict[Key, str]:
    """For each path, as few of its last steps as tell it from the others, joined."""
    distinct = set(paths.values())
    ends = Counter(path[-length:] for path in distinct for length in range(1, len(path) + 1))

    def end(path: Path) -> str:
        tails = (path[-length:] for length in range(least, len(path)))
        return "_".join(next((tail for tail in tails if ends[tail] == 1 and tail[0][0].isalpha()), path))

    return {key: end(path) for key, path in paths.items()}
