"""References as real conversions meet them: slow models, quantized classifiers, and scikit-learn's estimators."""

import sys
import time
from types import SimpleNamespace

import numpy as np

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.execution.fidelity import search

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 16)).astype(np.float32)
CODES = RANDOM.integers(-100, 100, (16, 64)).astype(np.int8)
LOGITS = "g (float[1, 16] x) => (float[1, 64] y) <float level = {-30}"
FLOAT = build_model(
    LOGITS + "> { a = MatMul(x, w)\n y = Add(a, level) }", weights={"w": CODES.astype(np.float32) / 200}
)
TABLE = build_model("""
    g (float[n, 1] net_pay, float[n, 1] age) => (float[n, 1] y) {
        [subtract] difference = Sub(net_pay, age)
        [handed_on] y = Identity(difference)
    }
""")
COLUMNS = {"net_pay": X.T, "age": X.T[::-1] + 1}


def quantized(first=0.03, second=0.05):
    """In the form that holds codes from end to end."""
    scales = f"float sx = {{{first}}}, float sw = {{0.005}}, float sa = {{{second}}}, int8 zero = {{0}}"
    body = """{
        [narrow] q = QuantizeLinear(x, sx, zero)
        [product] p = QLinearMatMul(q, sx, zero, w, sw, zero, sa, zero)
        [flat] f = Flatten(p)
        [widen] a = DequantizeLinear(f, sa, zero)
        y = Add(a, level)
    }"""
    return build_model(f"{LOGITS}, {scales}> {body}", weights={"w": CODES})


def mismatch(model, reference, feed, **arguments):
    report = onnxlint.lint(model, reference=reference, feed=feed, **arguments)
    assert report.complete, str(report)
    return next((item for item in report.findings if item.rule == "reference-mismatch"), None)


def test_a_level_that_all_logits_share_does_not_pass_for_signal():
    assert mismatch(quantized(), FLOAT, {"x": X}) is None
    found = mismatch(quantized(first=30), FLOAT, {"x": X})
    assert found.node == "narrow"
    assert any("0 of 1 top-1" in note for note in found.notes)


def test_the_loss_is_found_among_codes():
    assert mismatch(quantized(second=30), FLOAT, {"x": X}).node == "product"


def test_a_slow_model_still_gets_to_long_inputs(monkeypatch):
    calls = []

    def reference(x):
        calls.append(x.shape)
        return np.maximum(x, 0) * (2 if x.shape[1] > 40 else 1)

    monkeypatch.setattr(
        search, "time", SimpleNamespace(monotonic=lambda: time.monotonic() / 1e3 + len(calls))
    )
    model = build_model("g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }")
    assert "from seq = 41 on" in mismatch(model, reference, {"x": X.repeat(8, 0)}, budget=17).message


class Frame(dict):
    """As much of a data frame as is used."""

    columns = property(list)


def test_an_estimator_gets_several_inputs_as_one_table():
    assert mismatch(TABLE, SimpleNamespace(predict=lambda table: table[:, 0] - table[:, 1]), COLUMNS) is None
    found = mismatch(TABLE, SimpleNamespace(predict=lambda table: table[:, 1] - table[:, 0]), COLUMNS)
    assert found.node == "subtract"


def test_an_estimator_that_knows_its_columns_gets_them_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", SimpleNamespace(DataFrame=Frame))
    estimator = SimpleNamespace(
        feature_names_in_=["age", "net pay"], predict=lambda frame: frame["net pay"] - frame["age"]
    )
    assert mismatch(TABLE, estimator, Frame({"age": X[0], "net pay": X[0] * 3, "label": X[0]})) is None


def test_the_mask_of_an_image_is_padded_too():
    model = build_model(
        "g (float[n, h, w] x, float[n, h, w] pixel_mask) => (float[n, h, w] y) { y = Relu(x) }"
    )
    feed = {"x": X.reshape(1, 4, 4), "pixel_mask": np.ones((1, 4, 4), np.float32)}
    found = mismatch(model, lambda x, pixel_mask: np.maximum(x, 0) * pixel_mask, feed)
    assert found.message.endswith("when `pixel_mask` is padded on the right")


def test_a_scaled_feature_on_a_split_may_go_either_way():
    model = build_model("""
        <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
        g (float[4, 1] x) => (float[4, 1] y) <float half = {0.5}> {
            scaled = Mul(x, half)
            y = ai.onnx.ml.TreeEnsembleRegressor <
                n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
                nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [2.0, 0.0, 0.0],
                nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
                target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [0.0, 1.0]
            > (scaled)
        }
    """)
    feeds = [{"x": np.float32([[1], [middle], [5], [6]])} for middle in (4, 3)]
    assert mismatch(model, lambda x: np.float32(~(x < 4)), feeds) is None
    assert mismatch(model, lambda x: np.float32(~(x < 3)), feeds)


def test_a_difference_that_takes_two_axes_at_once_is_not_lost():
    model = build_model("g (float[1, h, w] x) => (float[1, h, w] y) { y = Relu(x) }")
    found = mismatch(
        model, lambda x: np.maximum(x, 0) * (1 + (min(x.shape[1:]) > 4)), {"x": X.reshape(1, 4, 4)}
    )
    assert found.witness["x"] == (1, 8, 8)


def test_the_tail_of_a_ranking_is_no_prediction():
    text = """
        g (float[8, 400] x) => (int64[8, 200] labels) <int64[1] k = {200}> {
            h = Cast<to = TYPE>(x) scores = Cast<to = 1>(h) best, labels = TopK(scores, k)
        }
    """
    x = np.random.default_rng(0).uniform(1, 1.01, (8, 400)).astype(np.float32)
    x[:, 5] = 2
    wide, narrow = (build_model(text.replace("TYPE", code)) for code in ("1", "10"))
    report = onnxlint.lint(narrow, reference=wide, feed={"x": x}, budget=0, select=["runtime"])
    assert report.ok and report.runs[0]["compared"]["reference"] == ["labels"]
