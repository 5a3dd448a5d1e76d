import collections
import dataclasses
import json

import ml_dtypes
import numpy as np
import optree
import pytest

import onnx_lsp
from onnx_lsp import OnnxLspError
from onnx_lsp.running.samples.feeding import feed, inputs_of
from onnx_lsp.running.samples.nesting import nested_by_name
from onnx_lsp.text.syntax.parser import parse
from tests.support import analysis, check

Pair = collections.namedtuple("Pair", "key value")
SIGNATURE = 'int64[batch,seq] ids, float[batch,past] "past.0.key", float[batch,past] past_0_value'
IDS, KEY, VALUE = np.array([[1, 2, 3]]), np.zeros((1, 2), "f4"), np.ones((1, 2), "f4")


@dataclasses.dataclass(frozen=True)
class Inputs:
    ids: object
    past: object
    mask: object = None


class Cache:
    def __init__(self, layers, label):
        self.layers, self.label = list(layers), label


optree.register_pytree_node(
    Cache, lambda cache: (cache.layers, cache.label), lambda label, layers: Cache(layers, label), namespace="onnx_lsp"
)


def fed(sample, signature=SIGNATURE, **dims):
    return feed(sample, inputs_of(parse(f"g ({signature}) => () {{}}").main, {}), dims)


def complaints(*arguments, **dims):
    return [misfit.message for misfit in fed(*arguments, **dims).misfits]


@pytest.mark.parametrize(
    "sample",
    [
        {"past": [{"value": VALUE, "key": KEY}], "ids": IDS, "mask": None, "extra": [None]},
        {"ids": [[1, 2, 3]], "past.0.key": [[0, 0]], "past_0": {"value": [[1.0, 1.0]]}},
        Inputs(IDS, (Pair(KEY, VALUE),)),
        Inputs(IDS.astype("i4"), Cache([Pair(KEY.astype("f8"), VALUE)], "cache")),
        (IDS, None, [{"z": KEY, "a": VALUE}]),
        [[[1, 2, 3]], [[0, 0]], [[1, 1]]],
    ],
)
def test_a_sample_feeds_the_flat_inputs(sample):
    feeds = fed(sample)
    assert (feeds.misfits, feeds.dims) == ([], {"batch": 1, "seq": 3, "past": 2})
    for name, wanted in (("ids", IDS), ("past.0.key", KEY), ("past_0_value", VALUE)):
        np.testing.assert_array_equal(feeds.values[name], wanted, strict=True)


def test_misfits_are_named_by_their_paths():
    assert complaints({"ids": [[1.5]], "past": [{"key": [0, 0], "valeu": VALUE}]}) == [
        "`ids` holds 1.5, but `ids` is int64[batch,seq]",
        "`past[0].key` is float[2], but `past.0.key` is float[batch,past]",
        "`past[0].valeu` feeds no input of the model; did you mean `past_0_value`?",
        "the sample has nothing for `past_0_value`, which is float[batch,past]",
    ]
    feeds = fed({"ids": IDS, "past": [Pair(KEY, np.ones((1, 4)))]})
    assert (feeds.misfits, [each.message for each in feeds.misnamed]) == (
        [],
        [
            "the sample's `past[0].value` is float[1,4], but `past_0_value` is float[batch,past], "
            "and `past` is 2 in `past[0].key`"
        ],
    )


@pytest.mark.parametrize(
    ("leaf", "type_", "words"),
    [
        ([[1, 2], [3]], "float[?,?]", "rows of different lengths"),
        ([300], "uint8[1]", "holds 300"),
        ([-1], "uint64[1]", "holds -1"),
        ([2], "bool[1]", "holds 2"),
        ([1e9], "float16[1]", "holds 1000000000"),
        (["a"], "float[1]", "is string[1]"),
        ({"a": 1}, "float", "is a dict"),
        (KEY, "seq(float[?])", "is no list"),
    ],
)
def test_a_leaf_that_would_change_is_refused(leaf, type_, words):
    (message,) = complaints({"x": leaf}, f"{type_} x")
    assert words in message


def test_sizes_in_expressions_and_sizes_that_are_bound():
    signature = 'float["past + seq"] mask, float[seq] ids, float[past] cache'
    assert complaints({"mask": [0] * 5, "ids": [0] * 2, "cache": [0] * 3}, signature) == []
    assert (
        "`past + seq` is 5" in fed({"mask": [0] * 4, "ids": [0] * 2, "cache": [0] * 3}, signature).misnamed[0].message
    )
    assert complaints({"x": [1, 2]}, "float[N] x", N=3) == [
        "`x` is float[2], but `x` is float[N], and `N` is 3 in `dims`"
    ]


def test_an_empty_cache_in_json_and_inputs_that_may_be_left_out():
    feeds = fed({"x": [[]]}, "float[1,past,4] x, optional(float) o, float d = {1}")
    assert (feeds.misfits, feeds.values["x"].shape, feeds.values["o"]) == ([], (1, 0, 4), None)
    assert "d" not in feeds.values


def test_a_sample_that_holds_itself_is_refused():
    sample = {}
    sample["x"] = sample
    with pytest.raises(OnnxLspError, match="holds itself"):
        fed(sample)


def described(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist())
    if isinstance(value, Cache | Inputs):
        return type(value), described(vars(value))
    if isinstance(value, dict):
        return type(value), [(key, described(item)) for key, item in value.items()]
    return (type(value), list(map(described, value))) if isinstance(value, list | tuple) else (type(value), value)


@pytest.mark.parametrize("suffix", [".json", ".npz"])
@pytest.mark.parametrize(
    "sample",
    [
        {"z": IDS, "a": None, 3: [KEY, (VALUE, [])], "file": [[1, 2]], "flag": True, "é": np.array(["ü"], object)},
        Inputs(IDS, Cache([Pair(KEY, np.zeros((2, 0, 3), "f2"))], ("label", 1))),
        (np.array([1.5, np.nan, -np.inf], ml_dtypes.bfloat16), np.array(2**63 + 1, "u8"), "text"),
        KEY,
    ],
)
def test_a_saved_sample_loads_back_the_same(tmp_path, sample, suffix):
    onnx_lsp.save_sample(sample, tmp_path / f"sample{suffix}")
    assert described(onnx_lsp.load_sample(tmp_path / f"sample{suffix}")) == described(sample)


def test_loading_imports_and_calls_nothing(tmp_path):
    for name in ("wave:Wave_read", "pathlib:Path", "builtins:print"):
        structure = {"kind": "dataclass", "class": name, "items": {"a": {"kind": "plain"}}}
        (tmp_path / "s.json").write_text(json.dumps({"a": 1, "$structure": structure}))
        assert onnx_lsp.load_sample(tmp_path / "s.json") == {"a": 1}
    np.savez(tmp_path / "s.npz", x=np.array([{}], object))
    with pytest.raises(OnnxLspError, match="pickled objects"):
        onnx_lsp.load_sample(tmp_path / "s.npz")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("s.json", b'{\n"x": [1,]}', "s.json:2:[89]: this is not JSON"),
        ("s.json", b"[" * 100_000, "nested too deep"),
        ("s.json", b'{"x": "gone.npy"}', "there is no file"),
        ("s.json", b'{"x": 1, "$structure": [1]}', "does not describe it"),
        ("s.npz", b"PK", "cannot be read"),
        ("s.npy", b"", "cannot be read"),
        ("s.pkl", b"", "a sample is a .json"),
    ],
    ids=range(7),
)
def test_a_bad_file_gets_a_message(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OnnxLspError, match=words):
        onnx_lsp.load_sample(tmp_path / name)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    with pytest.raises(OnnxLspError, match=r"`x\[0\]` is a object"):
        onnx_lsp.save_sample({"x": [object()]}, tmp_path / "s.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_the_sample_setting_binds_the_dimensions(tmp_path):
    np.save(tmp_path / "key.npy", KEY)
    (tmp_path / "s.json").write_text('\ufeff{"ids": [[1, 2, 3]],\r\n"past": [{"key": "key.npy"}]}', encoding="utf-8")
    snapshot = check(
        """
        # onnx-lsp: sample = "s.json"
        g (float[batch,seq] ids, float[batch,past] past_0_key, float[N] w) => (float[?,?] y, float[N] w) {
        #                                                               ^ bad-sample: nothing for `w`
          y = Concat <axis = 1> (ids, past_0_key)
        }
        """,
        tmp_path / "m.onnxtxt",
    )
    assert str(snapshot.inference.main.fact("y")) == "float[1,5]"


def test_a_missing_sample_is_reported_on_its_directive(tmp_path):
    text = '# onnx-lsp: sample = "s.npz"\ng (float[N] x) => (float[N] y) { y = Relu (x) }'
    (finding,) = analysis(text, tmp_path / "m.onnxtxt").findings
    assert (finding.code, finding.span.of(text)) == ("bad-sample", 'sample = "s.npz"')


def test_outputs_nest_as_their_names_spell():
    names = ["last_hidden", "present.0.key", "present.0.value", "state_0_0", "state_0_1", "add_3", "a", "a.b"]
    assert nested_by_name(zip(names, range(8), strict=True)) == {
        "last_hidden": 0,
        "present": [{"key": 1, "value": 2}],
        "state": [[3, 4]],
        "add_3": 5,
        "a": 6,
        "a.b": 7,
    }
