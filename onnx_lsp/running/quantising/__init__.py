"""The runs that `--int8` needs: of onnxruntime's quantiser, and of each model that the search tries."""
