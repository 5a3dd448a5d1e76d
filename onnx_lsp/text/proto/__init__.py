"""From ONNX text to protobuf, and back."""
