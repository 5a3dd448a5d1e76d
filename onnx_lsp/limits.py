"""Limits on input. Past one, the work is refused with a message; docs/limits.md lists them."""

TEXT_BYTES = 1 << 30
HOST_BYTES = 16 << 20  # of a Python, C++ or Markdown file that is searched for ONNX text
VERIFIED_BYTES = 64 << 20  # of weights files whose checksums are checked in full on opening, and not by samples
NESTING = 100  # the same as onnx's parser
NUMBER_LENGTH = 1_000
SYNTAX_ERRORS = 1_000
FINDINGS = 1_000
RANK = 64
EXPANDED_NODES = 1_000_000
CALL_DEPTH = 64
KNOWN_ELEMENTS = 1_024
EXPRESSION_SIZE = 120
NATIVE_SECONDS = 5.0
RUN_SECONDS = 300.0  # of a run or an export, unless `timeout` says otherwise
SAMPLE_BYTES = 1 << 31
GRAPH_VIEW_NODES = 500
SEARCH_STEPS = 2_000_000  # of a search among symmetric nodes, or for a pattern
SEARCH_STEPS_PER_LINK = 40
ALIGNMENT_STEPS = 100_000
COMPLETIONS = 1_000
WORKSPACE_SYMBOLS = 256
INDEXED_BYTES = 64 << 20  # of a file that is not open, for workspace symbols
WHOLE_FILE_NODES = 20_000  # in one answer with hints, tokens, links or an outline
SPARSE_ELEMENTS = 1 << 32  # of a sparse tensor that is compared, counting its zeros
