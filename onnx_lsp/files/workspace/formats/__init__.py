"""The ways in which a model is stored, other than ONNX text."""
