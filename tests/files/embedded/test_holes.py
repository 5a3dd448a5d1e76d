import random

import onnx
import pytest

from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.text.syntax.tokens import tokenize
from tests.files.embedded.support import check_host
from tests.random_models import random_model


def check_f_string(text):
    """`$` stands for a hole."""
    text = text.replace("{", "{{").replace("}", "}}").replace("$", "{hole['}']!r:>{width}}")
    return check_host("test.py", f'onnx.parser.parse_model(f"""\n{text}\n""")')


@pytest.mark.parametrize(
    "text",
    [
        '<ir_version: $, opset_import: ["" : $]> g (float x) => (float y) { y = «Reloo» (x) }',
        "$\ng (float x) => (float y) { y = «Reloo» (x) }\n$",
        "HEADER $ (float x) => (float y) { y = Neg («z») }",
        "HEADER g ($[2] x, $[3] w) => ($ y) { y = Add (x, «w») }",
        "HEADER g (float[2,$] x, int64[$] w) => (float[2,3,4] y) { y = Add (x, «w») }",
        "HEADER g (float x) => (float y) {\n a = $ (x)\n b, c = $.Op <k = 1> (a)\n y = Add (c, «z»)\n}",
        'HEADER g (float x) => (float y) {\n a = Gelu <approximate = "$"> (x)\n y = Add (a, «z»)\n}',
        "HEADER g (float x) => (float y) <float[2] w = {$}> {\n a = Concat <$> (w, $)\n y = «Reloo» (a)\n}",
        "HEADER g (float x$) => (float y) {\n $\n y = «Reloo» (given)\n}",
        "HEADER g (float x) => (float y) {\n a = Cast (x) $\n v$ = Neg (x)\n v$ = Abs (x)\n y = «Reloo» (v1)\n}",
        "HEADER g (float[$] x) => (float y) {  # $\n y = Add (x, «1»)\n}",
    ],
)
def test_a_fault_beside_a_hole_is_still_found(text):
    assert check_f_string(text)


@pytest.mark.parametrize("seed", range(8))
def test_no_hole_in_a_valid_model_causes_a_finding(seed):
    """A hole takes the place of part of a token, of some tokens, or of some lines."""
    model, chance = random_model(seed, 5), random.Random(seed)
    text = onnx.printer.to_text(model) if seed % 2 else as_document(model).text
    tokens = list(tokenize(text))
    for _ in range(20):
        holed = text
        for first in sorted(chance.sample(range(0, len(tokens) - 4, 4), chance.randint(1, 4)), reverse=True):
            start, end = tokens[first].start, tokens[first + chance.choice([0, 0, 0, 1, 2, 3])].end
            start += chance.random() < 0.2 and tokens[first].kind == "word" and len(tokens[first].text) > 1
            holed = f"{holed[:start]}${holed[end:]}"
        assert not check_f_string(holed)
        lines = text.split("\n")
        first = chance.randrange(len(lines))
        assert not check_f_string("\n".join([*lines[:first], "$", *lines[first + chance.randint(0, 3) :]]))
