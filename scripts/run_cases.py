"""Run the pickled models on standard input, each in a process of its own, and print a line of JSON for each.

It needs nothing but onnxruntime, so it runs against any release. Kernels may crash on a malformed node.
"""

import json
import os
import pickle
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.datasets import get_example

_SECONDS = 10


def _outcome(model: bytes, feed: dict[str, tuple[str, tuple[int, ...], bytes]], provider: str) -> Any:
    """The shapes of the outputs, or the runtime's error."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    arrays = {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in feed.items()}
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=0)
        return [getattr(result, "shape", None) for result in session.run(None, arrays)]
    except Exception as error:
        return str(error)


def main() -> None:
    # Starting the provider once spares each child the wait.
    _outcome(Path(get_example("sigmoid.onnx")).read_bytes(), {}, sys.argv[1])
    for model, feed in pickle.load(sys.stdin.buffer):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            signal.alarm(_SECONDS)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            os.write(writing, json.dumps(_outcome(model, feed, sys.argv[1])).encode())
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            print(pipe.read() or json.dumps("the runtime crashed"), flush=True)
        os.waitpid(child, 0)


if __name__ == "__main__":
    main()
