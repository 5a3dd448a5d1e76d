"""What attributes may hold, where schemas say it only in prose: string options, and element types."""

from __future__ import annotations

from onnx_lsp.text.spec.schemas import Schema

_RESULT_TYPES = ("to", "dtype", "output_dtype", "output_datatype", "output_type")
_PRECISIONS = ("stash_type", "softmax_precision", "precision")
_PADDED = "AveragePool Conv ConvInteger ConvTranspose LpPool MaxPool QLinearConv"
_SCORED = "LinearClassifier LinearRegressor SVMClassifier SVMRegressor TreeEnsembleClassifier TreeEnsembleRegressor"
_RECURRENT = "GRU LSTM RNN"
_ACTIVATIONS = "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus"
_COORDINATES = "half_pixel pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
_BRANCHES = "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ LEAF"
_BLOCK_BYTES = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36} | {"iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    | {"iq2_xxs": 66, "iq2_xs": 74, "iq3_xxs": 98, "iq1_s": 50, "iq3_s": 110, "iq2_s": 82}
    | {"iq4_xs": 136, "iq1_m": 56, "tq1_0": 54, "tq2_0": 66},
}
# For each format of DequantizePacked, the elements and the bytes of a block.
PACKED_BLOCKS = {f"gguf:{name}": (count, size) for count, sizes in _BLOCK_BYTES.items() for name, size in sizes.items()}

# Operators, attribute, the first version with these options, the options. Later rows replace earlier ones.
_ROWS = (
    (_PADDED, "auto_pad", 1, "NOTSET SAME_UPPER SAME_LOWER VALID"),
    ("BitShift", "direction", 1, "LEFT RIGHT"),
    ("Cast CastLike", "round_mode", 1, "up down nearest"),
    ("CausalConvWithState", "activation", 1, "none silu swish"),
    ("DepthToSpace SpaceToDepth", "mode", 1, "DCR CRD"),
    ("DequantizePacked", "format", 1, " ".join(PACKED_BLOCKS)),
    ("Gelu GeGLU", "approximate", 1, "none tanh"),
    ("GridSample", "mode", 1, "bilinear nearest bicubic"),
    ("GridSample", "mode", 20, "linear nearest cubic"),
    ("GridSample", "padding_mode", 1, "zeros border reflection"),
    (_RECURRENT, "direction", 1, "forward reverse bidirectional"),
    (_RECURRENT, "activations", 1, _ACTIVATIONS),
    ("ImageDecoder", "pixel_format", 1, "RGB BGR Grayscale"),
    ("LinearAttention", "update_rule", 1, "linear gated delta gated_delta"),
    ("Momentum", "mode", 1, "standard nesterov"),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "reduction", 1, "none sum mean"),
    ("Pad", "mode", 1, "constant reflect edge"),
    ("Pad", "mode", 19, "constant reflect edge wrap"),
    ("Upsample", "mode", 1, "nearest bilinear"),
    ("Resize Upsample", "mode", 7, "nearest linear"),
    ("Resize", "mode", 11, "nearest linear cubic"),
    ("Resize", "coordinate_transformation_mode", 11, f"{_COORDINATES} tf_half_pixel_for_nn"),
    ("Resize", "coordinate_transformation_mode", 13, _COORDINATES),
    ("Resize", "coordinate_transformation_mode", 19, f"{_COORDINATES} half_pixel_symmetric"),
    ("Resize", "nearest_mode", 1, "round_prefer_floor round_prefer_ceil floor ceil"),
    ("Resize", "keep_aspect_ratio_policy", 1, "stretch not_larger not_smaller"),
    ("RoiAlign", "mode", 1, "avg max"),
    ("RoiAlign", "coordinate_transformation_mode", 1, "half_pixel output_half_pixel"),
    ("ScatterElements ScatterND", "reduction", 1, "none add mul"),
    ("ScatterElements ScatterND", "reduction", 18, "none add mul max min"),
    ("ScatterElements ScatterND", "reduction", 29, "none add mul max min mean"),
    ("StringNormalizer", "case_change_action", 1, "LOWER UPPER NONE"),
    ("TensorScatter", "mode", 1, "linear circular"),
    ("TfIdfVectorizer", "mode", 1, "TF IDF TFIDF"),
    ("CastMap", "cast_to", 1, "TO_FLOAT TO_STRING TO_INT64"),
    ("CastMap", "map_form", 1, "DENSE SPARSE"),
    ("Normalizer", "norm", 1, "MAX L1 L2"),
    (_SCORED, "post_transform", 1, "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT"),
    ("SVMClassifier SVMRegressor", "kernel_type", 1, "LINEAR POLY RBF SIGMOID"),
    ("TreeEnsembleRegressor", "aggregate_function", 1, "AVERAGE SUM MIN MAX"),
    ("TreeEnsembleClassifier TreeEnsembleRegressor", "nodes_modes", 1, _BRANCHES),
)


def choices(schema: Schema, attribute: str) -> tuple[str, ...]:
    """The options of a string attribute at this version; empty if it is free text."""
    return next((options for since, options in reversed(_versions(schema, attribute)) if since <= schema.since), ())


def is_choice(schema: Schema, attribute: str, value: str) -> bool:
    options = choices(schema, attribute)
    return value.lower() in map(str.lower, options) if attribute == "activations" else value in options


def runs_anyway(schema: Schema, attribute: str, value: object) -> bool:
    """Whether runtimes pass over this wrong value, or take it from another version of the operator."""
    if attribute in _PRECISIONS or (attribute == "reduction" and schema.since < 29):
        return True
    if (schema.name, attribute) == ("RoiAlign", "coordinate_transformation_mode"):
        return True
    return schema.name in ("Pad", "Resize") and any(value in options for _, options in _versions(schema, attribute))


def is_element_type(schema: Schema, attribute: str) -> bool:
    """Whether the attribute's number stands for an element type."""
    known = schema.attributes.get(attribute)
    return attribute in _RESULT_TYPES + _PRECISIONS and known is not None and known.kind == "int"


def _versions(schema: Schema, attribute: str) -> list[tuple[int, tuple[str, ...]]]:
    return [] if schema.runtime_only else _OPTIONS.get((schema.name, attribute), [])


_OPTIONS: dict[tuple[str, str], list[tuple[int, tuple[str, ...]]]] = {}
for _operators, _attribute, _since, _options in _ROWS:
    for _operator in _operators.split():
        _OPTIONS.setdefault((_operator, _attribute), []).append((_since, tuple(_options.split())))
