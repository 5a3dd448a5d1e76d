"""The step that changes the opset."""
