"""The rules on quantizers, beyond their examples. onnxruntime shows that what they report is so."""

import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.versions import needs

RULES = ["quantization-collapse", "quantization-clipping", "saturated-bias"]
CONSTANTS = """<float coarse = {2.5}, float fine = {0.004}, float logit = {0.07}, float one = {1}, float half = {0.5},
    float pixels = {640}, float far = {-10000}, float farthest = {-3.4e38}, float masked = {39.3},
    uint8 z = {0}, uint8 mid = {128}, uint8 top = {255}, int8 low = {-128}, int16 wide = {0}, int4 nibble = {0},
    float[4] split = {2.5, 2.5, 0.004, 0.004}, float[4] swapped = {0.004, 0.004, 2.5, 2.5}, float[2] sizes = {640, 1},
    float offset = {7680}, float[2] grid = {0, 600}, int64[3] deep = {1, -1, 4}>"""
HEAD = "s = Sigmoid(x) b = Mul(s, pixels) c = Concat <axis = 1> (b, s)"
ADDED = "away = Sub(one, mask) m = Mul(away, far) c = Add(x, m)"


def pair(source, parameters, result="y", attributes=""):
    return (
        f"{result}_q = QuantizeLinear {attributes} ({source}, {parameters}) "
        f"{result} = DequantizeLinear {attributes} ({result}_q, {parameters})"
    )


def model_of(body, inputs="float[N, 2] x, float[N, 2] mask", **arguments):
    return build_model(f"g ({inputs}) => (y) {CONSTANTS} {{ {body} }}", opset=21, **arguments)


def findings(model, **arguments):
    report = onnxlint.lint(model, select=RULES, **arguments)
    assert report.complete and not report.skipped
    return [(finding.rule.removeprefix("quantization-"), finding.tensor) for finding in report.findings]


def run(model, **feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feed)[0]


@pytest.mark.parametrize(
    "body",
    [
        *(f"{HEAD} {pair('c', f'coarse, {zero}')}" for zero in ("z", "low", "wide")),
        pytest.param(f"{HEAD} {pair('c', 'coarse, nibble')}", marks=needs("onnxruntime", "1.19", "for int4")),
        f"{HEAD} {pair('c', 'swapped')}",
        f"{HEAD} t = Transpose(c) {pair('t', 'swapped', 'u', '<axis = 0>')} y = Transpose(u)",
        f"{HEAD} h = Mul(c, half) {pair('h', 'coarse')}",
        f"s = Sigmoid(x) {pair('s', 'fine', 'e')} b = Mul(e, pixels) c = Concat <axis = 1> (b, e) "
        f"{pair('c', 'coarse')}",
        f"s = Sigmoid(x) c = Mul(s, sizes) {pair('c', 'coarse')}",
        f"s = Sigmoid(x) c = Add(s, grid) {pair('c', 'coarse')}",
        f"s = Sigmoid(x) k = Greater(mask, one) c = Where(k, pixels, s) {pair('c', 'coarse')}",
        f"k = Greater(x, one) f = Cast <to = 1> (k) c = Concat <axis = 1> (x, f) {pair('c', 'coarse')}",
        f"{ADDED} {pair('c', 'masked, top', 'd')} {pair('d', 'masked, top', 'e')} y = Softmax(e)",
        f"k = Cast <to = 9> (mask) c = Where(k, x, far) {pair('c', 'masked, top', 'd')} y = Softmax(d)",
        f"c = Add(x, mask) {pair('c', 'masked, top', 'd')} y = Softmax(d)",
        "q = QuantizeLinear(x, logit, mid) r = com.microsoft.QLinearSigmoid(q, logit, mid, coarse, z) "
        "y = DequantizeLinear(r, coarse, z)",
        "s = Sigmoid(x) h = Mul(s, half) a = Add(h, pixels) q, step, zero = DynamicQuantizeLinear(a) "
        "y = DequantizeLinear(q, step, zero)",
    ],
)
def test_a_collapse_is_reported_once_and_is_real(body):
    model = model_of(body)
    assert [rule for rule, _ in findings(model)] == ["collapse"]
    x = np.random.default_rng(0).standard_normal((200, 2)).astype(np.float32) * 3
    assert len(np.unique(run(model, x=x, mask=np.ones_like(x))[:, -1])) <= 2


@pytest.mark.parametrize(
    "body",
    [
        f"{HEAD} {pair('c', 'split')}",
        f"{HEAD} t = Transpose(c) {pair('t', 'split', 'y', '<axis = 0>')}",
        f"{HEAD} r = Reshape(c, deep) {pair('r', 'split', 'y', '<axis = 2>')}",
        f"{HEAD} {pair('c', 'logit, wide')}",
        f"{HEAD} h = Mul(c, pixels) {pair('h', 'coarse, wide')}",
        f"{HEAD} y, scores = Split <axis = 1, num_outputs = 2> (c) {pair('scores', 'coarse', 'unused')}",
        f"{HEAD} boxes, scores = Split <axis = 1, num_outputs = 2> (c) {pair('boxes', 'coarse')}",
        f"{pair('mask', 'one', 'e')} away = Sub(one, e) {pair('away', 'one')}",
        f"s = Sigmoid(x) r = Round(s) {pair('r', 'one')}",
        f"m = Neg(x) {pair('m', 'fine', 'e')} c = Add(x, e) {pair('c', 'coarse')}",
        f"s = Sigmoid(x) h = Mul(s, fine) c = Add(h, half) d = Identity(c) {pair('d', 'fine', 'e')} y = Softmax(e)",
        f"{ADDED} {pair('c', 'half, wide', 'd')} y = Softmax(d)",
        f"{ADDED} {pair('c', 'coarse, mid', 'd')} y = Softmax(d)",
        f"{HEAD} y, step, zero = DynamicQuantizeLinear(c)",
        f"k = Less(one, half) m = Where(k, far, fine) {pair('m', 'one', 'd')} c = Add(x, d) y = Softmax(c)",
    ],
)
def test_what_keeps_its_levels_or_has_few_by_nature_is_left_alone(body):
    assert findings(model_of(body)) == []


def test_boxes_that_are_shifted_by_their_class_are_flattened():
    body = f"""{pair("x", "coarse", "boxes")} i = ArgMax <axis = 1> (x) f = Cast <to = 1> (i) o = Mul(f, offset)
        c = Add(boxes, o) {pair("c", "pixels, wide")}"""
    assert findings(model_of(body)) == [("collapse", "y_q")]


def test_what_follows_a_collapse_is_not_blamed():
    body = f"s = Sigmoid(x) {pair('s', 'one', 'a')} t = Tanh(a) {pair('t', 'one', 'b')} {pair('b', 'coarse')}"
    assert findings(model_of(body)) == [("collapse", "a_q")]


def test_the_layers_of_one_model_are_one_finding():
    layers = " ".join(
        f"c{i} = Add(h{i}, m) {pair(f'c{i}', 'masked, top', f'd{i}')} "
        f"p{i} = Softmax(d{i}) h{i + 1} = MatMul(h{i}, p{i})"
        for i in range(5)
    )
    body = f"away = Sub(one, mask) m = Mul(away, far) h0 = Identity(x) {layers} y = Identity(h5)"
    (finding,) = onnxlint.lint(model_of(body, "float[2, 2] x, float[2, 2] mask"), select=RULES).findings
    assert "4 more nodes" in str(finding.notes[-1])


def test_the_number_of_levels_is_an_option():
    model = model_of(f"{HEAD} {pair('c', 'half, wide')}")
    assert findings(model) == []
    assert findings(model, options={"quantization-collapse": {"levels": 3}}) == [("collapse", "y_q")]


def test_a_long_chain_of_joins_stays_within_the_budget():
    joins = " ".join(
        f"c{i} = Concat <axis = 1> (d{i}, x) {pair(f'c{i}', 'logit', f'd{i + 1}')}" for i in range(700)
    )
    assert findings(model_of(f"d0 = Sigmoid(x) {joins} y = Identity(d700)")) == []


def test_an_erased_mask_really_masks_nothing():
    model = model_of(
        f"away = Sub(one, mask) m = Mul(away, farthest) {pair('m', 'one', 'd')} c = Add(x, d) y = Softmax(c)"
    )
    assert findings(model) == [("clipping", "d_q")]
    assert run(model, x=np.zeros((1, 2), np.float32), mask=np.float32([[1, 0]])).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(("length", "severities"), [(None, ["info"]), (16, []), (128, ["warning"])])
def test_positions_outgrow_their_range_at_some_lengths(length, severities):
    model = model_of(f"f = Cast <to = 1> (position_ids) {pair('f', 'logit')}", "int64[1, T] position_ids")
    report = onnxlint.lint(model, select=RULES, dims={"T": length} if length else {})
    assert [finding.severity for finding in report.findings] == severities


@pytest.mark.parametrize(
    ("scales", "expected"),
    [
        ([0.01, 0.1, 1], []),
        ([1, 0.1, 0.01], [("clipping", "d_q")]),
        ([300, 300, 300], [("collapse", "d_q")]),
    ],
)
def test_each_channel_of_a_weight_is_held_against_its_own_scale(scales, expected):
    weight = np.linspace(0.1, 1, 40, dtype=np.float32).reshape(2, 1, 20) * np.float32([[1], [10], [100]])
    weights = {"w": weight, "each": np.float32(scales)}
    assert findings(model_of(f"{pair('w', 'each', 'd')} y = Identity(d)", weights=weights)) == expected


def test_outliers_of_a_weight_may_be_trimmed():
    weight = np.float32([50, *np.linspace(0, 1, 99)])
    assert findings(model_of(pair("w", "fine"), weights={"w": weight})) == []


def test_a_range_that_a_relu_narrows_is_left_alone():
    body = f"{pair('x', 'masked, mid', 'a')} t = Transpose(a) {pair('t', 'logit, mid', 'b')}"
    assert findings(model_of(f"{body} y = Identity(b)")) == [("clipping", "b_q")]
    assert findings(model_of(f"{body} y = Relu(b)")) == []


def test_a_node_without_its_input_ends_no_search():
    assert findings(model_of(f"c = Cast <to = 1> () {pair('c', 'coarse', 'd')} y = Softmax(d)")) == []


def test_scales_that_were_not_read_are_listed():
    weights = {
        "w": np.ones(2000, np.float32),
        "each": np.ones(2000, np.float32),
        "b": np.ones(2000, np.int32),
    }
    model = model_of(
        f"{pair('w', 'each', 'd', '<axis = 0>')} e = DequantizeLinear(b, one) y = Add(d, e)", weights=weights
    )
    assert {item.check for item in onnxlint.lint(model, select=RULES, weights=False).skipped} == set(RULES)
