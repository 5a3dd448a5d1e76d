"""The operators of ai.onnx.ml that prepare features and labels."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.registry import operator

ML = "ai.onnx.ml"
_LIST_TYPES = {"ints": "int64", "floats": "float", "strings": "string"}
_OTHER_LABEL = {"string": "int64", "int64": "string"}


def column(node: Call, name: str) -> tuple[str, Dim]:
    """The element type and the length of an attribute that is a list, or a tensor of rank 1."""
    value = node.attribute(name, ())
    if not isinstance(value, Fact):
        return _LIST_TYPES.get(node.schema.attributes[name].kind, ""), len(value)
    if value.shape is None or len(value.shape) != 1:
        node.fail(f"`{name}` must have rank 1, but is {value}", name, code="attribute-value")
    return value.element, value.shape[0]


def require_parallel(node: Call, *names: str) -> None:
    """Those of the attributes that are given must have one length."""
    given = [name for name in names if name in node.schema.attributes and node.has_attribute(name)]
    lengths = [column(node, name)[1] for name in given]
    for name, length in zip(given, lengths, strict=True):
        message = f"`{given[0]}` has {show(lengths[0])} entries, but `{name}` has {show(length)}"
        node.require(Condition("equal", lengths[0], length), message, given[0], name, code="attribute-value")


def require_type_of_input(node: Call, name: str) -> None:
    element = column(node, name)[0]
    if element and node.fact(0).element not in ("", element):
        node.fail(f"`{name}` holds {element} values, but {node.describe(0)}", name, 0, code="type-mismatch")


@operator("ArrayFeatureExtractor", domain=ML)
def extract(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    operands.require_indices(node, 1, shape[-1], f"the last axis of {node.name(0)}", negative=False)
    indices = node.maybe_shape(1)
    return *(shape[:-1] or (1,)), UNKNOWN if indices is None else dims.product(indices)


@operator("Binarizer", domain=ML)
def binarizer(node: Call) -> Shape:
    return node.shape(0)


@operator("Normalizer", domain=ML)
def normalizer(node: Call) -> Shape:
    return operands.shape_of_rank(node, 0, 1, 2)


@operator("Imputer", domain=ML)
def imputer(node: Call) -> Shape:
    operands.exactly_one(node, "imputed_value_floats", "imputed_value_int64s")
    return operands.shape_of_rank(node, 0, 1)


@operator("Scaler", domain=ML)
def scaler(node: Call) -> Shape:
    operands.filled(node, "offset")
    require_parallel(node, "scale", "offset")
    shape, count = operands.shape_of_rank(node, 0, 1), len(operands.filled(node, "scale"))
    message = f"`scale` has {count} entries, but {node.describe(0)}"
    node.require(Condition("one-or-equal", count, shape[:2][-1]), message, 0, "scale")
    return shape


@operator("CastMap", domain=ML)
def cast_map(node: Call) -> Fact:
    length = operands.at_least(node, "max_map", 1) if node.attribute("map_form") == "SPARSE" else node.fresh()
    return tensor((1, length), element=node.attribute("cast_to").removeprefix("TO_").lower())


@operator("CategoryMapper", domain=ML)
def category_mapper(node: Call) -> Fact:
    operands.filled(node, "cats_strings")
    operands.filled(node, "cats_int64s")
    require_parallel(node, "cats_strings", "cats_int64s")
    return tensor(node.maybe_shape(0), element=_OTHER_LABEL.get(node.fact(0).element, ""))


@operator("LabelEncoder", domain=ML)
def label_encoder(node: Call) -> Fact:
    if node.version < 2:
        return tensor(node.maybe_shape(0), element=_OTHER_LABEL.get(node.fact(0).element, ""))
    forms = ("strings", "int64s", "floats", "tensor")
    keys, values = (operands.exactly_one(node, *(f"{side}_{form}" for form in forms)) for side in ("keys", "values"))
    require_type_of_input(node, keys)
    require_parallel(node, keys, values)
    element = column(node, values)[0]
    if node.has_attribute("default_tensor") and column(node, "default_tensor") != (element, 1):
        node.fail(f"`default_tensor` must be {element}[1]", values, "default_tensor", code="attribute-value")
    return tensor(node.maybe_shape(0), element=element)


@operator("DictVectorizer", domain=ML)
def dict_vectorizer(node: Call) -> Fact:
    words = node.attribute(operands.exactly_one(node, "string_vocabulary", "int64_vocabulary"))
    values = node.fact(0).inner
    return tensor((1, len(words)), element=values.element if values else "")


@operator("FeatureVectorizer", domain=ML)
def feature_vectorizer(node: Call) -> Shape:
    widths = operands.filled(node, "inputdimensions")
    operands.require_length(node, widths, len(node.inputs), "inputdimensions", "one for each operand")
    operands.require_least(node, widths, 0, "inputdimensions")
    operands.require_all_given(node)
    rows: Dim = UNKNOWN
    for operand in range(len(node.inputs)):
        if shape := node.maybe_shape(operand):
            rows = node.require_equal(rows, shape[0] if len(shape) > 1 else 1, "numbers of rows", operand)
    return rows, sum(widths)


@operator("OneHotEncoder", domain=ML)
def one_hot_encoder(node: Call) -> Shape:
    categories = node.attribute(operands.exactly_one(node, "cats_strings", "cats_int64s"))
    return *node.shape(0), len(categories)


@operator("ZipMap", domain=ML)
def zip_map(node: Call) -> Fact:
    name = operands.exactly_one(node, "classlabels_strings", "classlabels_int64s")
    key, count = column(node, name)
    rows: Dim = UNKNOWN
    if node.maybe_shape(0) is not None:
        shape = operands.shape_of_rank(node, 0, 1, 2)
        operands.require_shape(node, 0, (*shape[:-1], count), f"a score for each of `{name}`")
        rows = dims.product(shape[:-1])
    return Fact("seq", inner=Fact("map", key, inner=tensor((), element="float")), length=rows)
