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


def _outcome(
    model: bytes, feed: dict[str, tuple[str, tuple[int, ...], bytes]], shared: dict[str, str], provider: str
) -> Any:
    """The shapes of the outputs, or the runtime's error."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    arrays = {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in feed.items()}
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=0)
        if shared:
            return _run_in_place(session, arrays, shared, "cuda" if provider.startswith("CUDA") else "cpu")
        return [getattr(result, "shape", None) for result in session.run(None, arrays)]
    except Exception as error:
        return str(error)


def _run_in_place(session: Any, arrays: dict[str, Any], shared: dict[str, str], device: str) -> Any:
    """Run with each output in `shared` bound to the buffer of its input, as a cache is."""
    binding, from_numpy = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
    values = {
        name: from_numpy(array.copy(), device if name in shared.values() else "cpu")
        for name, array in arrays.items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        if shared.get(output.name) in values:
            binding.bind_ortvalue_output(output.name, values[shared[output.name]])
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return [result.shape() for result in binding.get_outputs()]


def main() -> None:
    # Starting the provider once spares each child the wait.
    _outcome(Path(get_example("sigmoid.onnx")).read_bytes(), {}, {}, sys.argv[1])
    for model, feed, shared in pickle.load(sys.stdin.buffer):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            signal.alarm(_SECONDS)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            os.write(writing, json.dumps(_outcome(model, feed, shared, sys.argv[1])).encode())
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            print(pipe.read() or json.dumps("the runtime crashed"), flush=True)
        os.waitpid(child, 0)


if __name__ == "__main__":
    main()
