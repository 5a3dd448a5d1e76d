"""ONNX text inside Python, C++ and Markdown. The host is read, never run."""
