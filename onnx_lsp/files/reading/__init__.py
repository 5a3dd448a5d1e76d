"""A model as text for reading: short names, nodes by block, constants in place. It is no ONNX text."""
