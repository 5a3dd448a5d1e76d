"""The operators that only onnxruntime has.

A rule claims what onnxruntime's kernels refuse. With no CPU kernel to test against, only what the schema states.
"""

MICROSOFT = "com.microsoft"
