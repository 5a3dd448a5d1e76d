"""Random ModelProtos that need not be valid: any field may be set, left out or odd, down to the bytes."""

import math
import random
import struct

import onnx
from google.protobuf.descriptor import FieldDescriptor

from onnx_lsp.text.spec import tensor_data, tensors, wire

_TEXTS = (
    *(b"", b"a", b"b", b"x_1", b"float", b"seq", b"inf", b"nan_x", b"a.b", b".", b"a..b", b"1st", b"[0]", b"/l.0/Add"),
    *(
        b'"',
        b"\\",
        b"a\nb",
        b"a\r\nb",
        b"\0",
        b"\xff\xfe",
        "é😀\u2028".encode(),
        b"# x",
        b"// x",
        b"} > )",
        b"=> (",
        b" ",
    ),
    *(
        b"Constant",
        b"value",
        b"sparse_value",
        b"$real",
        b"\n# onnx-lsp: dims = 1\n",
        b'# onnx-lsp: carry v1 node {"name": "n"}',
    ),
)
_FLOATS = (0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x7F800001, 0x7FC12345, 0x7F7FFFFF)
_INTEGERS = (0, 1, 2, 3, -1, 7, 200, (1 << 31) - 1, (1 << 63) - 1, -(1 << 63))
# In the order of AttributeProto.AttributeType.
_VALUE_FIELDS = (
    *("f", "i", "s", "t", "g", "floats", "ints", "strings", "tensors", "graphs"),
    *("sparse_tensor", "sparse_tensors", "tp", "type_protos"),
)
_DEEP = 6


def random_proto(seed):
    chance = random.Random(seed)
    graph = wire.sized(onnx.ModelProto.GRAPH_FIELD_NUMBER, b"")
    return onnx.ModelProto.FromString(graph + _message(onnx.ModelProto.DESCRIPTOR, chance, 0))


def random_tensor(chance, data_type, dims, *, raw):
    """Well-formed, with random bits."""
    tensor, elements = onnx.TensorProto(data_type=data_type, dims=dims), math.prod(dims)
    element = tensor_data.element_of(tensor)
    if element == "string":
        tensor.string_data.extend(chance.choice(_TEXTS) for _ in range(elements))
        return tensor
    data = bytearray(chance.randbytes(tensors.byte_size(element, elements)))
    if element in ("float", "complex64", "double", "complex128") and data:
        width = 4 if element in ("float", "complex64") else 8
        data[width - 4 : width] = struct.pack("<I", chance.choice(_FLOATS) | (0x00700000 if width == 8 else 0))
    if spare := -elements * tensors.bits_of(element) % 8:
        data[-1] &= 0xFF >> spare
    numbers = tensor_data.numbers_of_raw(bytes(data), element, elements)
    field = tensor.DESCRIPTOR.fields_by_name[tensor_data.typed_field(element)]
    if raw:
        tensor.raw_data = bytes(data)
    elif numbers.dtype.kind == "f":
        tensor.MergeFromString(wire.sized(field.number, bytes(data)))
    else:
        getattr(tensor, field.name).extend(numbers.tolist())
    return tensor


def canonical(model):
    """The bytes of a model with every tensor in one encoding."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in tensor_data.tensors_in(copy):
        if tensor.data_location == onnx.TensorProto.DEFAULT:
            tensor.ClearField("data_location")
        if not tensor.HasField("raw_data") and (raw := tensor_data.raw_of(tensor)) is not None:
            tensor.ClearField(tensor_data.typed_field(tensor_data.element_of(tensor)))
            tensor.raw_data = raw
        if not tensor.raw_data:
            tensor.ClearField("raw_data")
    return copy.SerializeToString()


def _message(descriptor, chance, depth):
    if descriptor.name == "TensorProto" and chance.random() < 0.8:
        dims = chance.choice(([], [0], [3], [2, 3], [5, 41], [1100]))
        tensor = random_tensor(chance, chance.randrange(1, 29), dims, raw=chance.random() < 0.5)
        return tensor.SerializeToString() + _field(descriptor.fields_by_name["name"], chance, depth)
    if descriptor.name == "SparseTensorProto" and chance.random() < 0.7:
        values = random_tensor(chance, chance.randrange(1, 29), [2], raw=True)
        values.name = chance.choice(("s", "a\nb", "x y"))
        indices = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [2], [1, 4])
        return onnx.helper.make_sparse_tensor(values, indices, chance.choice(([2, 3], [99, 99]))).SerializeToString()
    if descriptor.name == "AttributeProto" and chance.random() < 0.8:
        kind, name = chance.choice(list(enumerate(_VALUE_FIELDS, 1)))
        head = onnx.AttributeProto(type=kind).SerializeToString()
        return head + b"".join(_field(descriptor.fields_by_name[each], chance, depth) for each in ("name", name))
    share = 0.75 if depth < 3 else 0.5 if depth < _DEEP else 0.3
    parts = [_field(field, chance, depth) for field in descriptor.fields if chance.random() < share]
    return b"".join(parts) + wire.sized(1000, b"later") * (chance.random() < 0.05)


def _field(field, chance, depth):
    if field.message_type and depth >= _DEEP + 2 * ("Type" in field.full_name or "Shape" in field.full_name):
        return b""
    count = chance.randrange(3) if wire.is_repeated(field) else 1
    return b"".join(_value(field, chance, depth) for _ in range(count))


def _value(field, chance, depth):
    if field.message_type:
        return wire.sized(field.number, _message(field.message_type, chance, depth + 1))
    if field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES):
        return wire.sized(field.number, chance.choice(_TEXTS))
    if field.type == FieldDescriptor.TYPE_FLOAT:
        return wire.tag(field.number, wire.FIXED32) + struct.pack(
            "<I", chance.choice((*_FLOATS, chance.getrandbits(32)))
        )
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return wire.tag(field.number, wire.FIXED64) + chance.randbytes(8)
    return wire.tag(field.number, wire.VARINT) + wire.varint(chance.choice(_INTEGERS))
