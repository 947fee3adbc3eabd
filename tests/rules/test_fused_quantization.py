"""Scales along each axis of each operand, held against what onnxruntime's fusions make of them."""

import itertools
import platform

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxlint

IMAGE = (2, 4, 3, 3)
# The operator, its attributes, the shapes of its activations and of its weight, and the channels of its result.
LAYERS = {
    "conv": ("Conv", {}, [IMAGE], (6, 4, 1, 1), 6),
    "square conv": ("Conv", {}, [IMAGE], (4, 4, 1, 1), 4),
    "matmul": ("MatMul", {}, [(2, 4)], (4, 6), 6),
    "square matmul": ("MatMul", {}, [(2, 4)], (4, 4), 4),
    "batched matmul": ("MatMul", {}, [(2, 4, 3), (2, 3, 5)], None, 4),
    "gemm": ("Gemm", {}, [(2, 4)], (4, 6), 6),
    "turned gemm": ("Gemm", {"transB": 1}, [(2, 4)], (4, 4), 4),
    "add": ("Add", {}, [IMAGE, IMAGE], None, 4),
    "concat": ("Concat", {"axis": 0}, [IMAGE, IMAGE], None, 4),
    "pool": ("AveragePool", {"kernel_shape": [1, 1]}, [IMAGE], None, 4),
    **{name: (name, {}, [IMAGE], None, 4) for name in ("GlobalAveragePool", "Sigmoid", "Softmax", "Tanh")},
}


def quantized(layer, axes, dtype, *, requantizes, has_bias):
    """`axes` says along which axis an operand, by its position, or the result `y` has its scales."""
    op_type, attributes, shapes, weight, channels = LAYERS[layer]
    nodes, stored = [], {}

    def convert(kind, source, result, key, shape, codes=dtype, scale=None):
        count = (shape[axes[key]],) if key in axes else ()
        spread = np.geomspace(0.01, 0.3, count[0]) if count else 0.02
        stored[f"s{key}"] = np.float32(spread if scale is None else scale)
        stored[f"z{key}"] = np.zeros(stored[f"s{key}"].shape, codes)
        nodes.append(helper.make_node(kind, [source, f"s{key}", f"z{key}"], [result], axis=axes.get(key, 0)))

    for index, shape in enumerate(shapes):
        convert("QuantizeLinear", f"x{index}", f"q{index}", index, shape)
        convert("DequantizeLinear", f"q{index}", f"d{index}", index, shape)
    if weight:
        stored["w"] = np.full(weight, 3, np.int8)
        convert("DequantizeLinear", "w", "d1", 1, weight, np.int8)
    if has_bias:
        stored["b"] = np.zeros(channels, np.int32)
        scale = stored["s0"].flat[0] * stored["s1"]
        convert(
            "DequantizeLinear",
            "b",
            "d2",
            2,
            (),
            np.int32,
            np.resize(scale, channels) if scale.shape else scale,
        )
    operands = [f"d{index}" for index in range(len(shapes) + bool(weight) + has_bias)]
    nodes.append(helper.make_node(op_type, operands, ["real" if requantizes else "y"], **attributes))
    if requantizes:
        convert("QuantizeLinear", "real", "codes", "y", (0, channels))
        convert("DequantizeLinear", "codes", "y", "y", (0, channels))
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, shape) for i, shape in enumerate(shapes)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def result(model, level):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.graph_optimization_level = 4, level
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    return session.run(
        None, {item.name: random.random(item.shape, np.float32) for item in session.get_inputs()}
    )[0]


def fused_outcome(model):
    levels = onnxruntime.GraphOptimizationLevel
    expected = result(model, levels.ORT_DISABLE_ALL)
    try:
        fused = result(model, levels.ORT_ENABLE_ALL)
    except Exception:
        return "fails"
    return None if np.allclose(fused, expected, atol=0.05) else "gives wrong numbers"


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="other processors fuse otherwise")
@pytest.mark.parametrize("layer", LAYERS)
def test_it_says_what_the_fused_model_does(layer):
    op_type, _, shapes, weight, _ = LAYERS[layer]
    choices = [{}, {0: 1}, {"y": 1}, *([{1: 0}, {1: 1}] if weight or len(shapes) > 1 else [])]
    biases = (False, True) if op_type in ("Conv", "Gemm") else (False,)
    version = onnxruntime.__version__.rpartition(".")[0]
    wrong = []
    for axes, dtype, requantizes, has_bias in itertools.product(
        choices, (np.uint8, np.int8), (True, False), biases
    ):
        model = quantized(layer, axes, dtype, requantizes=requantizes, has_bias=has_bias)
        report = onnxlint.lint(
            model, select=["fused-quantization-axis"], target="cpu", runtime_version=version
        )
        said = [
            item.notes[0].removeprefix("the model ").partition(" on the CPU")[0] for item in report.findings
        ]
        if said != [outcome := fused_outcome(model)] * bool(outcome):
            wrong.append((axes, dtype.__name__, requantizes, has_bias, said, outcome))
    assert not wrong
