"""Text to syntax tree. Imports no onnx."""
