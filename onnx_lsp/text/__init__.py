"""ONNX text and what it stands for: its syntax, the specification, and protobuf."""
