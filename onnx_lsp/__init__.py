"""A language server and linter for ONNX models."""
