- id: onnx-lsp-check
  name: onnx-lsp check
  description: Report the faults in ONNX models.
  entry: onnx-lsp check --force-exclude
  language: python
  files: (?i)\.(onnx|onnxtxt|onnxtext|onnxjson)$
  require_serial: true
