"""The process in which onnx's C++ inference runs. See `native.py`."""

import os
import pickle
import sys

import onnx


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what native code prints must not reach the answers
    answer: object = "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            node, version, types, data = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            answer = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            answer = str(error)


if __name__ == "__main__":
    main()
