"""Intervals against onnxruntime. ONNXLINT_SEEDS sets how many random graphs are tried."""

import math
import os
import random

import numpy as np
import onnx
import onnxruntime
import pytest

from onnxlint.dataflow.constants import Constants
from onnxlint.dataflow.intervals import UNBOUNDED, Intervals
from onnxlint.engine.examples import build_model
from tests.dataflow.test_flow import chain, flow_of
from tests.versions import judged_by_the_target

SEEDS = int(os.environ.get("ONNXLINT_SEEDS", 150))
CONSTANTS = """<float zero = {0}, float two = {2}, float tenth = {0.1}, float ten = {10}, float low = {-3},
    float huge = {1e5}, float[4] row = {-2, 0.5, 1, 7}, float[4] each = {0.01, 0.1, 1, 4}, float fine = {0.02},
    uint8 z = {0}, uint8 mid = {100}, int8[4] zs = {-128, 0, 3, 127}, int16 wide = {5},
    int64[1] one = {1}, int64[1] first = {0}, int64[1] four = {4}, int64[4] pads = {0, 1, 0, -1},
    int64[4] picks = {0, 0, 3, 1}, int64[2] square = {4, 4}, int64[4] image = {1, 1, 4, 4},
    float[4] roi = {-1, -1, 2, 2}, int64[2] small = {2, 3}>"""
UNARY = """Abs Atan Ceil Cos Erf Exp Floor Gelu HardSigmoid HardSwish Hardmax Identity LeakyRelu Log LogSoftmax
    LpNormalization Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Softmax Softplus Softsign Sqrt Tanh Transpose
    Trilu""".split()
CODES = "$p = QuantizeLinear($a, tenth, mid) $q = QuantizeLinear($b, fine, z)"
BACK = "$y = DequantizeLinear($r, fine, mid)"
IMAGE = "$i = Reshape($a, image) $j = {} $y = Reshape($j, square)"
# Each makes the float[4, 4] `$y` of the like tensors `$a` and `$b`, and of a constant `$k`.
LAYERS = [
    *(f"$y = {name}($a)" for name in UNARY),
    *(f"$y = {name}($a, {other})" for name in "Add Sub Mul Div Min Max".split() for other in ("$b", "$k")),
    *(f"$y = {name}($a, $b, $k)" for name in "Sum Mean Min Max".split()),
    *(
        f"$r = Reduce{name}($a, one) $y = Expand($r, square)"
        for name in "Max Min Mean L1 L2 SumSquare".split()
    ),
    *(f"$r = Cast <to = {to}> ($a) $y = Cast <to = 1> ($r)" for to in (2, 3, 6, 9, 10, 11, 16, 17)),
    "$y = Div($k, $a)",
    "$y = Mul($a, $a)",
    "$y = Pow($a, two)",
    "$y = LeakyRelu <alpha = -2.0> ($a)",
    "$y = Clip($a, low, two)",
    "$y = Clip($a, ten, two)",
    "$y = Clip($a, , tenth)",
    "$y = Pad($a, pads)",
    "$y = Pad($a, pads, ten)",
    "$y = Gather($a, picks)",
    "$c = Less($a, $b) $y = Where($c, $a, $k)",
    "$c = Concat <axis = 0> ($a, $b) $u, $y = Split <num_outputs = 2> ($c)",
    "$y, $i = TopK($a, four)",
    "$v, $i = TopK($a, four) $y = Cast <to = 1> ($i)",
    "$i = ArgMax($a) $f = Cast <to = 1> ($i) $y = Expand($f, square)",
    "$i = Cast <to = 3> ($a) $m = Mul($i, zs) $y = Cast <to = 1> ($m)",
    "$h = Cast <to = 10> ($a) $m = Add($h, $h) $y = Cast <to = 1> ($m)",
    "$y = LayerNormalization($a, row, each)",
    "$e = Expand(row, square) $y = LayerNormalization <axis = 0> ($a, $e)",
    IMAGE.format("AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> ($i)"),
    IMAGE.format("MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> ($i)"),
    '$s = Resize <mode = "linear"> ($a, , , small) $y = Resize <mode = "cubic"> ($s, , , square)',
    '$s = Resize($a, , , small) $y = Resize <mode = "linear"> ($s, , , square)',
    '$s = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> ($a, roi, , small) '
    "$y = Resize($s, , , square)",
    "$q = QuantizeLinear($a, two) $y = DequantizeLinear($q, two)",
    "$q = QuantizeLinear($a, each, zs) $y = DequantizeLinear($q, each, zs)",
    "$q = QuantizeLinear($a, fine, wide) $y = DequantizeLinear($q, low, wide)",
    "$q, $s, $z = DynamicQuantizeLinear($a) $y = DequantizeLinear($q, $s, $z)",
    *(
        f"{CODES} $r = com.microsoft.QLinear{call} {BACK}"
        for call in (
            "Add($p, tenth, mid, $q, fine, z, fine, mid)",
            "Mul($p, tenth, mid, $q, fine, z, fine, mid)",
            "Sigmoid($p, tenth, mid, fine, mid)",
            "LeakyRelu <alpha = 0.5> ($p, tenth, mid, fine, mid)",
        )
    ),
    f"{CODES} $r = com.microsoft.QLinearSoftmax <opset = 13> ($p, tenth, mid, fine, mid) {BACK}",
    f"{CODES} $c = Less($a, $b) "
    f"$r = com.microsoft.QLinearWhere($c, $p, tenth, mid, $q, fine, z, fine, mid) {BACK}",
    f"{CODES} $c = com.microsoft.QLinearConcat <axis = 0> (fine, mid, $p, tenth, mid, $q, fine, z) "
    f"$u, $r = Split <num_outputs = 2> ($c) {BACK}",
]


def graph(body):
    return f"g (float[4, 4] x) => (float[4, 4] out) {CONSTANTS} {{ {body} out = Identity(x) }}"


def intervals_of(text, **arguments):
    flow = flow_of(text, opset=21, **arguments)
    intervals = Intervals(flow, Constants(flow, lambda: True, pytest.fail))
    return lambda name: intervals.of(flow.inference.main.facts[name])


def random_body(chance, layers):
    # Bounded starts, since nothing can leave an interval without ends.
    lines = ["u = Tanh(x) v = Clip(x, low, ten) w = Clip(x, two, ten)"]
    names = ["u", "v", "w"]
    for index, layer in enumerate(layers):
        operands = {"a": chance.choice(names[-3:]), "b": chance.choice([*names, "x"])}
        operands["k"] = chance.choice(["zero", "two", "tenth", "ten", "low", "huge", "row"])
        for letter, name in operands.items():
            layer = layer.replace(f"${letter}", name)
        lines.append(layer.replace("$", f"n{index}"))
        names.append(f"n{index}y")
    return "\n".join(lines), names


def assert_sound(seed, layers):
    body, names = random_body(random.Random(seed), layers)
    model, interval = build_model(graph(body), opset=21), intervals_of(graph(body))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    generator = np.random.default_rng(seed)
    for spread in (0, 0.3, 1, 5, 1000):
        x = (generator.standard_normal((4, 4)) * spread).astype(np.float32)
        for name, values in zip(names, session.run(names, {"x": x}), strict=True):
            if np.isnan(values).any():
                break
            lowest, highest = interval(name)
            nearest = np.clip(values.astype(np.float64), lowest, highest)
            np.testing.assert_allclose(values, nearest, 1e-4, 1e-5, err_msg=f"`{name}` in\n{body}")


@judged_by_the_target
def test_no_operator_leaves_its_interval():
    for layer in LAYERS:
        assert_sound(0, [layer])
        assert_sound(5, [layer])


@judged_by_the_target
def test_no_random_graph_leaves_its_intervals():
    for seed in range(SEEDS):
        assert_sound(seed, random.Random(seed).choices(LAYERS, k=6))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s = Sigmoid(x) y = Mul(s, row)", (-2, 7)),
        ("m = MatMul(x, x) y = Relu(m)", (0, math.inf)),
        ("s = Sigmoid(x) y = MatMul(s, s)", UNBOUNDED),
        ("u = other.Unknown(x) y = Sigmoid(u)", (0, 1)),
        ("y = ArgMax(x)", (0, 3)),
        ("y = LayerNormalization(x, row)", (-14, 14)),
        ("s = Sigmoid(x) a = Add(s, two) y = Trilu(a)", (0, 3)),
        ("s = Sigmoid(x) m = Mul(s, huge) y = Cast <to = 10> (m)", (0, math.inf)),
        ("q = QuantizeLinear(x, two, mid) y = DequantizeLinear(q, two, mid)", (-200, 310)),
        ("s = Sigmoid(x) q = QuantizeLinear(s, ten, mid) y = DequantizeLinear(q, ten, mid)", (0, 0)),
        ("q = QuantizeLinear(x, two) y = com.microsoft.QLinearSigmoid(q, two, z, tenth, mid)", (105, 110)),
        # In float64 the product falls just short of 7.
        ("k = Constant <value_float = 0.7> () c = Clip(x, zero, ten) m = Mul(c, k) y = Floor(m)", (0, 7)),
    ],
)
def test_bounds_are_tight(body, expected):
    assert intervals_of(graph(body))("y") == expected


def test_sizes_are_bounded_as_their_axes_are():
    bounds = intervals_of("g (float[N, 4] x) => (int64[2] y) { s = Shape(x) y = Neg(s) }")
    assert (bounds("s").lowest, bounds("y").highest) == (1, -1)


def test_a_sparse_constant_holds_zeros():
    def add_sparse(model):
        values = onnx.numpy_helper.from_array(np.float32([5, 6]), "k")
        indices = onnx.numpy_helper.from_array(np.int64([0, 2]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))

    assert intervals_of(graph("y = Identity(k)"), edit=add_sparse)("y") == (0, 6)


def test_no_chain_is_too_long():
    assert intervals_of(graph(f"s = Sigmoid(x) {chain('Neg', 2000, 's')}"))("t2000") == (0, 1)
    clips = " ".join(f"c{i + 1} = Clip(two, c{i})" for i in range(1500))
    assert intervals_of(graph(f"c0 = Identity(ten) {clips}"))("c1500") == (10, 10)
