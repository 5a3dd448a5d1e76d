"""What the format's own words mean, for hover and completion."""

from __future__ import annotations

from onnx_lsp.text.spec import tensors
from onnx_lsp.text.syntax import tokens

HEADER_KEYS = {
    "ir_version": "The version of the ONNX file format.",
    "opset_import": 'The version of each operator domain in use. The default domain is "".',
    "producer_name": "The tool that made the model.",
    "producer_version": "The version of the tool that made the model.",
    "domain": "The namespace of the model, or the domain that a function is called by.",
    "model_version": "The model's own version number.",
    "doc_string": "A description for people.",
    "metadata_props": "Any further keys and values, all strings.",
    "overload": "Tells apart functions of one domain and name. A call spells it after a colon.",
}
_CONSTRUCTORS = {
    "seq": "A sequence of values of one type.",
    "map": "A map from integers or strings to values of one type.",
    "optional": "A value that may be absent.",
    "sparse_tensor": "A tensor that stores only its non-zero elements.",
    "opaque": "A type that only some runtime knows, by its domain and name.",
}


def describe_type(word: str) -> str:
    if word not in tokens.ELEMENT_TYPES:
        return _CONSTRUCTORS.get(word, "")
    bits = tensors.bits_of(word)
    text = f"Element type {tokens.ELEMENT_TYPES[word]}" + (f", {bits} bits." if bits else ".")
    if "float" in word and word != "float":
        text += " Values are written as bit patterns."
    if bits in (2, 4):
        text += f" Each number in a literal packs {8 // bits} elements."
    return text
