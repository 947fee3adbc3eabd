"""References that need no PyTorch: functions on numpy arrays, and other ONNX models."""

import json

import numpy as np
import onnx
import pytest

import onnxlint
from onnxlint import UsageError
from onnxlint.engine.examples import build_model
from tests.command_line import onnxlint as command

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 16)).astype(np.float32)
SIGNATURE = "g (float[batch, seq] x) => (float[batch, seq] y)"
RELU = build_model(SIGNATURE + " { [relu] y = Relu(x) }")
LAYERS = """
    g (float[batch, 16] x) => (float[batch, 16] y) <float scale = {SCALE}, int8 zero = {0}> {
        [first] a = MatMul(x, w1)
        [act] b = Tanh(a)
        MIDDLE
        [second] c = MatMul(m, w2)
        [last] y = Tanh(c)
    }
"""
WEIGHTS = {name: RANDOM.standard_normal((16, 16)).astype(np.float32) / 4 for name in ("w1", "w2")}
QUANTIZED = "[narrow] q = QuantizeLinear(b, scale, zero)\n [widen] m = DequantizeLinear(q, scale, zero)"


def layers(middle="m = Identity(b)", scale=0.01, **weights):
    return build_model(
        LAYERS.replace("MIDDLE", middle).replace("SCALE", str(scale)), weights=WEIGHTS | weights
    )


def relu(x):
    return np.maximum(x, 0)


def mismatch(model, reference, **arguments):
    report = onnxlint.lint(model, reference=reference, **arguments)
    assert report.complete, str(report)
    found = [item for item in report.findings if item.rule == "reference-mismatch"]
    assert found or report.ok, str(report)
    return found[0] if found else None


def test_a_faithful_model_passes_and_the_report_says_how_far():
    report = onnxlint.lint(RELU, reference=relu, feed={"x": X})
    assert not report.findings and not report.skipped
    sizes = report.runs[0]["reference"]["sizes"]
    assert (sizes["seq"][0], sizes["seq"][-1], sizes["batch"][0]) == (1, 4096, 1)


def test_the_size_at_which_it_begins_is_found():
    found = mismatch(RELU, lambda x: relu(x) * (2 if x.shape[1] > 300 else 1), feed={"x": X})
    assert found.message == "`y` differs from the reference's from seq = 301 on"
    assert found.witness["x"] == (1, 301)


def test_a_named_range_bounds_the_search():
    assert not mismatch(
        RELU, lambda x: relu(x) * (2 if x.shape[1] > 300 else 1), feed={"x": X}, dims={"seq": (1, 300)}
    )


def test_other_values_are_tried_and_can_be_replayed(tmp_path):
    def clipping(x):
        return relu(x / 2 if x.max() > 6 else x)

    found = mismatch(RELU, clipping, feed={"x": X}, save_inputs=tmp_path / "bad.npz")
    assert "8 times as large" in found.message
    assert (
        "they differ on the feed itself"
        in mismatch(RELU, clipping, feed=dict(np.load(tmp_path / "bad.npz"))).notes
    )
    assert mismatch(RELU, clipping, feed={"x": X}, save_inputs=tmp_path / "bad.npz")


def test_saving_replaces_nothing_of_the_users(tmp_path):
    np.savez(tmp_path / "mine.npz", x=X)
    with pytest.raises(UsageError, match="not overwritten"):
        onnxlint.lint(RELU, reference=np.abs, save_inputs=tmp_path / "mine.npz")


def test_what_the_reference_refuses_does_not_count():
    def picky(x):
        assert x.shape[1] % 2 == 0
        return relu(x)

    report = onnxlint.lint(RELU, reference=picky, feed={"x": X})
    assert report.ok and report.runs[0]["reference"]["refused"]
    with pytest.raises(UsageError, match="fails on the feed: AssertionError"):
        onnxlint.lint(RELU, reference=picky, feed={"x": X[:, :3]})


def test_a_reference_that_takes_nothing_does_not_pass():
    assert not onnxlint.lint(RELU, reference=lambda x: 1 / 0).complete


def test_what_only_the_model_refuses_is_an_error():
    model = build_model(
        SIGNATURE + " <int64[1] zero = {0}, int64[1] one = {1}> "
        "{ n = Shape<start = 1>(x)\n rows = Slice(table, zero, n)\n [add] y = Add(x, rows) }",
        weights={"table": np.ones(40, np.float32)},
    )
    found = mismatch(model, lambda x: x + 1, feed={"x": X})
    assert found.node == "add"
    assert found.message.startswith("the model fails at seq = 41, where the reference runs")


def test_swapped_names_are_told():
    model = build_model("g (float[n, 4] b, float[n, 4] a) => (float[n, 4] y) { y = Sub(b, a) }")
    assert "input_names" in mismatch(model, lambda a, b: a - b).help
    assert not mismatch(model, lambda first, second: first - second)


def test_a_dropped_mask_is_varied_too():
    def masked(x, attention_mask):
        return relu(x) * attention_mask.all(1, keepdims=True)

    feed = {"x": X, "attention_mask": np.ones(X.shape, np.int64)}
    assert "`attention_mask` is padded" in mismatch(RELU, masked, feed=feed).message
    assert not mismatch(RELU, lambda x, attention_mask: relu(x), feed=feed)


def test_padded_positions_do_not_count():
    model = build_model(
        "g (float[batch, seq] x, float[batch, seq] mask) => (float[batch, seq] y) { y = Mul(x, mask) }"
    )
    assert not mismatch(model, lambda x, mask: x)


def test_outputs_pair_by_name_or_are_refused():
    model = build_model(
        "g (float[n, 4] x) => (float[n, 4] up, float[n, 4] down) { up = Ceil(x)\n down = Floor(x) }"
    )
    assert not mismatch(model, lambda x: {"down": np.floor(x), "up": np.ceil(x)})
    assert mismatch(model, lambda x: (np.floor(x), np.ceil(x)))
    with pytest.raises(UsageError, match="cannot be paired"):
        onnxlint.lint(model, reference=np.ceil)


def test_ties_and_shared_nan_raise_no_alarm():
    model = build_model(
        "g (float[n, 6] x) => (int64[n] best, float[n, 6] root) "
        "{ r = Relu(x)\n s = Sign(r)\n best = ArgMax<axis = 1, keepdims = 0>(s)\n root = Sqrt(x) }"
    )

    def last_of_the_best(x):
        with np.errstate(invalid="ignore"):
            return 5 - np.sign(relu(x))[:, ::-1].argmax(1), np.sqrt(x)

    assert not onnxlint.lint(model, reference=last_of_the_best, feed={"x": X[:, :6]}).findings
    assert mismatch(
        model, lambda x: (np.sign(relu(x)).argmin(1), last_of_the_best(x)[1]), feed={"x": X[:, :6]}
    )


def test_the_first_node_is_named_through_renaming():
    reference = layers()
    for node in reference.graph.node:
        node.name = ""
    found = mismatch(layers(w2=WEIGHTS["w2"] * 1.05), reference)
    assert (found.node, "weights" in found.help) == ("second", True)


def test_a_quantized_model_is_judged_by_its_signal_on_real_inputs():
    feed = {"x": RANDOM.standard_normal((16, 16)).astype(np.float32)}
    assert not mismatch(layers(QUANTIZED), layers(), feed=feed)
    assert mismatch(layers(QUANTIZED), layers(), feed=feed, min_cosine=0.9999999)
    found = mismatch(layers(QUANTIZED, scale=1.9), layers(), feed=feed)
    assert found.node == "narrow"
    assert dict(found.layer_signals)["act"] > 60 > dict(found.layer_signals)["widen"]
    made_up = onnxlint.lint(layers(QUANTIZED, scale=1.9), reference=layers())
    assert not [item for item in made_up.findings if item.severity == "error"]
    assert "supply real ones" in made_up.skipped[0].reason


def test_a_budget_that_runs_out_is_listed():
    report = onnxlint.lint(RELU, reference=relu, feed={"x": X}, budget=0)
    assert report.ok
    assert any("was not reached within 0 s" in item.reason for item in report.skipped)


def test_several_feeds_and_a_named_function_on_the_command_line(tmp_path):
    onnx.save(RELU, tmp_path / "m.onnx")
    (tmp_path / "export.py").write_text(
        "print('loading')\ndef build():\n    return lambda x: x.clip(0, 1000)\n"
    )
    np.savez(tmp_path / "a.npz", x=X)
    np.savez(tmp_path / "b.npz", x=X * 1e4)
    flags = ["m.onnx", "--reference", "export.py:build", "--format", "json", "--feed", "a.npz"]
    assert json.loads(command(*flags, cwd=tmp_path).stdout)["status"] == "passed"
    assert command(*flags, "--feed", "b.npz", cwd=tmp_path).returncode == 1
    done = command("m.onnx", "--reference", "export.py:bild", cwd=tmp_path)
    assert (done.returncode, "did you mean `build`" in done.stderr) == (2, True)
