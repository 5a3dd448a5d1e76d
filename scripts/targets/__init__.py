"""Makes the data in `onnx_lsp/targets/data`, and holds it against the real runtimes. See docs/targets.md."""
