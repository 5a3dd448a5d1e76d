"""Changes to ONNX text that keep its layout and its comments: commas, line breaks, headers and directives."""
