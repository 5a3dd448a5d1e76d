"""The process in which onnxruntime is asked whether it loads a model. See `rules/target.py`."""

import os
import pickle
import sys


def main() -> None:
    import onnxruntime

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what native code prints must not reach the answers
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    answer = "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            model = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
            answer = ""
        except Exception as error:
            answer = str(error)


if __name__ == "__main__":
    main()
