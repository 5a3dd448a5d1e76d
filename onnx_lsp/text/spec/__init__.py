"""What ONNX defines: operators with their schemas, and tensors with their external data."""
