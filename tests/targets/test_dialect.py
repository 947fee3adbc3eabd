"""Shape functions state the specification, and onnxruntime's dialect makes them say what it does."""

import numpy as np
import onnxruntime
import pytest

from onnxlint.engine.examples import build_model
from onnxlint.graph import load
from onnxlint.inference import Registry, infer
from onnxlint.inference.ops import builtin_operators
from onnxlint.inference.registry import Dialect
from tests.inference.support import REGISTRY, loads

SPECIFICATION = Registry(builtin_operators(), Dialect())
FAILS = "fails"


def outcome(model, registry):
    inference = infer(load(model), registry)
    return (
        FAILS if any(not item.advisory for item in inference.violations) else inference.main.results[0].shape
    )


def observed(model):
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        return session.run(None, {i.name: np.ones(i.shape, np.float32) for i in session.get_inputs()})[
            0
        ].shape
    except Exception:
        return FAILS


@pytest.mark.parametrize(
    ("text", "specified"),
    [
        ("(float[2, 1] x, float[2, 3] s) => (y) { y = PRelu(x, s) }", FAILS),
        ("(float[2] x, float[1] low) => (y) { y = Clip(x, low) }", FAILS),
        ("(float[2, 3] x) => (y) { y = ReduceMax <keepdims = 2> (x) }", (1, 1)),
        ("(float[1, 1, 8] x) => (y) { y = MaxPool <kernel_shape = [2], pads = [2, 2]> (x) }", (1, 1, 11)),
        (
            """(float[1, 1, 8] x, float[1, 1, 3] w) => (y)
            { y = Conv <auto_pad = "SAME_UPPER", dilations = [2]> (x, w) }""",
            (1, 1, 8),
        ),
        (
            """(float[4] x) => (y) <int64[1] a = {2}, int64[1] b = {2147483647}, int64[1] c = {-1}>
            { y = Slice(x, a, b, , c) }""",
            (0,),
        ),
    ],
)
def test_a_departure_changes_the_answer_to_the_runtime_s(text, specified):
    model = build_model(f"g {text}")
    assert outcome(model, SPECIFICATION) == specified
    assert outcome(model, REGISTRY) == observed(model) != specified


@pytest.mark.parametrize(
    "node",
    [
        "a = MatMul(x, x)",
        "a = Reshape(x, five)",
        "s = Neg(minus) a = Reshape(x, s)",
        "a = Unsqueeze(x, five)",
    ],
)
def test_the_loader_refuses_a_node_in_a_branch_exactly_when_the_runtime_does(node):
    model = build_model(f"""
        g (float[2, 3] x, bool c) => (y) <int64[1] five = {{5}}, int64[1] minus = {{-5}}> {{
            y = If(c) <then_branch = then () => (a) {{ {node} }}, else_branch = else () => (b) {{ b = Neg(x) }}>
        }}""")
    inference = infer(load(model), REGISTRY)
    assert inference.loader.refuses(inference.violations[0].step.node) != loads(model, optimised=False)
