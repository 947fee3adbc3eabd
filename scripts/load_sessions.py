"""Load each model that standard input names, and print what became of it as a line of JSON.

    load_sessions.py cpu|cuda optimised|plain [run]

With `run`, each is also run once on zeros. This is the child of compare_with_runtime.py: the stand-in
libraries must be on the path before a process starts, and onnxruntime can crash one.
"""

import json
import sys
from typing import Any

import numpy as np
import onnxruntime

_TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}


def outcome(model: str | bytes, provider: str, optimised: bool, run: bool) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = ["CPUExecutionProvider"]
    if provider == "cuda":
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        providers.insert(0, "CUDAExecutionProvider")
    try:
        session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
        if run:
            session.run(
                None, {item.name: np.zeros(item.shape, _TYPES[item.type]) for item in session.get_inputs()}
            )
    except Exception as error:  # onnxruntime's errors share no narrower base.
        return {"error": str(error), "placed": {}}
    if session.get_providers() != providers:
        sys.exit("the CUDA provider did not start")
    groups = session.get_provider_graph_assignment_info() if provider == "cuda" else ()
    placed = {
        node.name: "cuda" if group.ep_name == providers[0] else "cpu"
        for group in groups
        for node in group.get_nodes()
    }
    return {"error": None, "placed": placed}


def main(provider: str, level: str, run: str = "") -> None:
    onnxruntime.set_default_logger_severity(4)
    for path in sys.stdin.read().splitlines():
        print(json.dumps(outcome(path, provider, level == "optimised", bool(run))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
