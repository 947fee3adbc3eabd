import collections
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import onnxlint
from onnxlint.dataflow.weights import summarise
from onnxlint.engine.examples import build_model
from onnxlint.graph import Tensor
from onnxlint_rules.numerics.nan_weight import NanWeight
from onnxlint_rules.numerics.negative_variance import NegativeVariance
from tests.versions import needs

PRODUCT = "g ({0}[N, 600] x) => ({0}[N, 600] y) {{ y = MatMul(x, w) }}"
WITH_NAN = np.array([[1, 2], [3, np.nan]], np.float32)


def lint(model, **arguments):
    report = onnxlint.lint(model, select=["numerics", "efficiency"], **arguments)
    assert not any(item.blocking for item in report.skipped)
    return report


def outputs_of(model):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feed = {}
    for item in session.get_inputs():
        shape = [size if isinstance(size, int) else 9 for size in item.shape]
        feed[item.name] = np.arange(shape[0]) if "int" in item.type else np.ones(shape, np.float32)
    return session.run(None, feed)


def saved(model, folder):
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shift", [-9, 0, 9])
@pytest.mark.parametrize("planted", [(), (-0.0,), (np.nan, -np.nan), (np.inf,), (-np.inf, np.nan, 0.0)])
def test_a_summary_agrees_with_numpy(dtype, shift, planted):
    values = (np.random.default_rng(0).normal(size=100) + shift).astype(dtype)
    values[60 : 60 + len(planted)] = planted
    finite = values[np.isfinite(values)]
    summary = summarise(np.split(values, [3, 50]))
    assert summary[:4] == (100, finite.min(), finite.max(), np.abs(finite).min())
    assert summary[4:7] == (np.isnan(values).sum(), (values == np.inf).sum(), (values == -np.inf).sum())
    assert summary.first_nonfinite == (60 if finite.size < 100 else None)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("float", np.float32),
        ("double", np.float64),
        ("float16", np.float16),
        pytest.param("bfloat16", ml_dtypes.bfloat16, marks=needs("onnx", "1.19", "it stores such arrays")),
    ],
)
def test_a_nan_is_located_in_a_late_chunk_of_external_data(tmp_path, name, dtype):
    weight = np.ones((600, 600), dtype)
    weight[599, 7] = np.nan
    (finding,) = lint(saved(build_model(PRODUCT.format(name), weights={"w": weight}), tmp_path)).findings
    assert (finding.rule, finding.severity, finding.tensor) == ("nan-weight", "error", "w")
    assert finding.message == "`w` [600, 600] holds NaN in 1 of its 360,000 values, first at [599, 7]"


@pytest.mark.parametrize(
    "example",
    [item for rule in (NanWeight, NegativeVariance) for item in rule.failing if item.severity is None],
)
def test_what_is_called_an_error_really_gives_nan(example):
    assert any(np.isnan(output).any() for output in outputs_of(build_model(example)))


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(x, w) y = Slice(p, zero, one, one)",
        "p = MatMul(x, w) y, padding = Split <axis = 1, num_outputs = 2> (p)",
        "row = Gather(w, one) p = Mul(x, row) y = Where(valid, p, x)",
        "p = MatMul(x, w) bad = IsNaN(p) y = Where(bad, x, p)",
        "row = Gather(w, one) y = Gemm <transB = 1, beta = 0.0> (x, ones, row)",
    ],
)
def test_a_nan_that_the_model_drops_is_no_error(body):
    text = f"""
        g (float[N, 2] x) => (float[A, B] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, bool[2] valid = {{1, 0}}, float[2, 2] ones = {{1, 1, 1, 1}}>
        {{ {body} }}"""
    model = build_model(text, weights={"w": WITH_NAN})
    assert not np.isnan(outputs_of(model)[0]).any()
    assert lint(model).ok


def test_a_nan_in_attention_is_reported_although_the_export_wipes_it():
    text = """
        g (float[N, 2] x) => (float[N, 2] y) <float zero = {0}> {
            scores = MatMul(x, w)
            weights = Softmax(scores)
            masked = IsNaN(weights)
            y = Where(masked, zero, weights)
        }"""
    (finding,) = lint(build_model(text, weights={"w": WITH_NAN})).findings
    assert (finding.rule, finding.severity) == ("nan-weight", "warning")


def test_a_diverged_model_gets_one_finding():
    text = "g (float[N, 2] x) => (float[N, 2] y) { a = MatMul(x, first) y = MatMul(a, second) }"
    (finding,) = lint(build_model(text, weights={"first": WITH_NAN, "second": WITH_NAN})).findings
    assert finding.tensor == "first"
    assert finding.notes[-1] == "NaN is also in 1 other tensor: `second`"


def test_each_weight_is_read_once_by_all_rules(monkeypatch):
    text = """
        g (float[N, 64] x) => (float[N, 64] y) {
            a = MatMul(x, first)
            b = MatMul(a, second)
            c = BatchNormalization(b, scale, bias, mean, var)
            y = Div(c, var)
        }"""
    weights = dict.fromkeys(("first", "second"), (64, 64)) | dict.fromkeys(
        ("scale", "bias", "mean", "var"), (64,)
    )
    reads, chunks = collections.Counter(), Tensor.chunks
    monkeypatch.setattr(Tensor, "chunks", lambda tensor: reads.update([tensor.name]) or chunks(tensor))
    assert lint(build_model(text, weights=weights)).findings == ()
    assert reads == dict.fromkeys(weights, 1)


def test_memory_does_not_grow_with_the_weights(tmp_path):
    table = np.random.default_rng(0).random((8000, 1000), np.float32)
    text = "g (int64[N] ids) => (float[N, V] y) { rows = Gather(embed, ids) y = MatMul(rows, project) }"
    path = saved(build_model(text, weights={"embed": table, "project": table.T}), tmp_path)
    lint(path)
    tracemalloc.start()
    try:
        report = lint(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [finding.rule for finding in report.findings] == ["untied-shared-weights"]
    assert peak < table.nbytes / 3


def test_weights_that_were_not_read_are_listed_as_skipped(tmp_path):
    weight = np.full((600, 600), np.nan, np.float32)
    path = saved(build_model(PRODUCT.format("float"), weights={"w": weight}), tmp_path)
    unread = lint(path, weights=False)
    (tmp_path / "weights.bin").unlink()
    for report, reason in ((unread, "as asked"), (lint(path), "`weights.bin` is not beside the model")):
        assert report.findings == ()
        assert [reason in item.reason for item in report.skipped if item.check == "nan-weight"] == [True]


def test_a_bad_scale_is_one_finding_of_one_rule():
    text = "g (float[N, 2] x) => (float[N, 2] y) { q = QuantizeLinear(x, s) y = DequantizeLinear(q, s) }"
    (finding,) = lint(build_model(text, weights={"s": np.float32(np.nan)})).findings
    assert (finding.rule, finding.severity) == ("invalid-quantization-scale", "error")
