"""What the tree means to onnx: schemas, tensors and protobuf."""
