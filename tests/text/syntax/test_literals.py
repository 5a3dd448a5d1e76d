import random

import numpy as np
import onnx
import pytest

from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.bulk_numbers import count_if_plain

NUMBERS = {
    "float": ["0.5", "-12.25", "3e-05", "1.5E+10", "7", "2.", "-0.000123456789"],
    "int32": ["0", "-7", "12345678"],
    "int64": ["0", "-7", "1234567890123456"],
    "uint64": ["0", "1234567890123456"],
}
DAMAGE = [*".,-+e 5\nx", "", "e99", "e39", "9" * 12, "9" * 45, "0" * 130, " " * 130]


def onnx_count(data, element):
    try:
        tensor = onnx.parser.parse_graph(f"g () => () <{element} k = {{{data}}}> {{}}").initializer[0]
    except onnx.parser.ParseError:
        return None
    return len(tensor.float_data or tensor.int32_data or tensor.int64_data or tensor.uint64_data)


@pytest.mark.parametrize("element", NUMBERS)
def test_long_lists_are_judged_as_onnx_judges_them(element, monkeypatch):
    monkeypatch.setattr(literals, "_CHUNK", 700)
    chance = random.Random(0)
    for _ in range(600):
        count = chance.randint(1, 200)
        data = chance.choice([",", ", ", ",\n   "]).join(chance.choices(NUMBERS[element], k=count))
        assert count_if_plain(data, literals.storage_of(element)) == count
        at = chance.randrange(len(data) + 1)
        data = data[:at] + chance.choice(DAMAGE) + data[at + chance.randint(0, 1) :]
        expected, ours = onnx_count(data, element), literals.checked_count(data, element)
        assert (ours if isinstance(ours, int) else None) == expected, data
        assert count_if_plain(data, literals.storage_of(element)) in (None, expected), data


def test_a_float_is_rounded_once():
    just_above_a_tie = "1.00000005960464477539062500001"
    assert literals.read_numbers(just_above_a_tie, "float")[0] == np.nextafter(np.float32(1), np.float32(2))
    assert np.float32(float(just_above_a_tie)) == 1
