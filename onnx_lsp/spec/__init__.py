"""What ONNX defines: operators with their schemas and traits, and tensors with their external data."""
