"""The public API in which a team writes its own lints and rewrites. `onnx_lsp.plugin` exports it."""
