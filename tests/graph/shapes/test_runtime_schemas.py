"""onnxruntime's operators are known with an older onnxruntime, and with none."""

import json
import sys

import onnxruntime
import pytest

from onnx_lsp.text.spec import schemas
from tests.support import check, types

RECORD = json.loads(schemas.RUNTIME_RECORD.read_bytes())


@pytest.fixture
def fresh(monkeypatch):
    schemas._runtime.cache_clear()
    yield monkeypatch
    schemas._runtime.cache_clear()


def test_the_record_is_what_its_release_has(fresh):
    release, installed = schemas.installed_runtime()
    if release != RECORD["release"]:
        pytest.skip("the record is of another release")
    fresh.setitem(sys.modules, "onnxruntime", None)
    theirs = {(schema.domain, schema.name, schema.since): schemas.record(schema) for schema in installed}
    for row in RECORD["operators"]:
        (ours,) = (s for s in schemas._runtime()[row["domain"]][row["name"]] if s.since == row["since"])
        assert schemas.record(ours) == theirs[row["domain"], row["name"], row["since"]]


def test_without_onnxruntime_its_operators_in_the_default_domain_get_a_warning(fresh):
    fresh.setitem(sys.modules, "onnxruntime", None)
    text = """
        <ir_version: 10, opset_import: ["" : 14, "com.microsoft" : 1]>
        g (float[N,4] x, float[4] w) => (float[?,?] y) {
          a = SimplifiedLayerNormalization (x, w)
          #   ^ runtime-operator: `SimplifiedLayerNormalization`, `LayerNormalization`, `MemcpyToHost`
          b = LayerNormalization (a, w)
          c = MemcpyToHost (b)
          y = com.microsoft.BiasGelu (c, w)
        }
    """
    check(text)
    assert types(text)["y"] == "float[N,4]"


def test_an_older_onnxruntime_gives_only_the_prose(fresh):
    fresh.setattr(onnxruntime, "__version__", "1.22.0")
    schema = schemas.find("com.microsoft", "GroupQueryAttention", 1)
    assert isinstance(schema, schemas._Recorded)
    assert schema.inputs[11].name == "head_sink"
    assert all((schema.doc, schema.inputs[0].description, schema.attributes["num_heads"].description))
