"""Shared by the inference tests."""

import onnxruntime

from onnxlint.graph import load
from onnxlint.graph.text_formats import parse_syntax
from onnxlint.inference import Registry, Scenario, infer
from onnxlint.inference.ops import builtin_operators
from onnxlint.targets.onnxruntime.dialect import dialect_on
from scripts.load_sessions import outcome

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1, "com.microsoft": 1]>'
REGISTRY = Registry(builtin_operators(), dialect_on("cpu"))


def inferred(model, **scenario):
    """Infer a model, or a graph in ONNX's text format. No shape function may crash."""
    if isinstance(model, str):
        model = parse_syntax(model if model.lstrip().startswith("<") else HEADER + model)
    result = infer(load(model), REGISTRY, Scenario(**scenario))
    assert [gap.reason for gap in result.gaps if gap.kind == "crash"] == []
    return result


def faults(result):
    """The kinds of the violations that stop a model."""
    return [violation.kind for violation in result.violations if not violation.advisory]


def loads(model, optimised=True):
    """Whether onnxruntime opens a session for a model on the CPU."""
    return outcome(model.SerializeToString(), "cpu", optimised, run=False)["error"] is None


def runs(model, **feed):
    """Whether onnxruntime loads a model on the CPU, and runs it on these arrays."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        session.run(None, feed)
    except Exception:
        return False
    return True
