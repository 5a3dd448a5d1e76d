import dataclasses
import random

import pytest

from onnx_lsp.text.syntax.parser import layout_of, parse
from onnx_lsp.text.syntax.text import Source


@pytest.mark.parametrize(("encoding", "codec", "width"), [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)])
@pytest.mark.parametrize("length", [4095, 4096, 8192, 20_000])
def test_columns_of_a_long_line(encoding, codec, width, length):
    rng = random.Random(length)
    line = "".join(rng.choices("ab é語😀", k=length))
    source = Source(f"é\r\n{line}\r\nz")
    for index in {0, 4095, min(4096, length), length, *rng.sample(range(length), 50)}:
        column = len(line[:index].encode(codec)) // width
        assert source.position(3 + index, encoding) == (1, column)
        assert source.offset(1, column, encoding) == 3 + index
    assert source.offset(1, 10**6, encoding) == 3 + length


@pytest.mark.parametrize(
    "text", ['a,"b",  c=x.y.Foo  (p,q, "r,", s)  <k = 1, j = "x">', "[l]z =F<a=1>()", '["é"] q = G <a = [1,2]> (x)']
)
def test_the_quick_layout_is_the_parsed_one(text):
    quick, slow = parse(text).main.nodes[0], parse(text.replace(" ", "\t")).main.nodes[0]
    assert isinstance(quick.placement, str) and not isinstance(slow.placement, str)
    assert dataclasses.astuple(layout_of(quick)) == dataclasses.astuple(layout_of(slow))
