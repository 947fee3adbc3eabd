import numpy as np
import pytest

from onnxlint.engine.examples import build_model
from tests.execution.running import RELU, is_clean, outline, reasons, run

CENTRED = """
g (float[{batch}, 4] x) => (float[{batch}, 4] y) {{
    t = Tanh(x)
    axes = Constant<value_ints = [{axis}]>()
    [mean] m = ReduceMean(t, axes)
    y = Sub(t, m)
}}
"""


@pytest.mark.parametrize("batch", ["batch", "N", "?"])
def test_a_mean_over_the_batch_is_named(batch):
    assert outline(run(CENTRED.format(batch=batch, axis=0))) == [
        ("batch-dependent-output", "warning", "mean")
    ]


def test_it_shows_on_real_inputs_too():
    feed = {"x": np.arange(12, dtype=np.float32).reshape(3, 4) / 12}
    report = run(CENTRED.format(batch="batch", axis=0), feed=feed)
    assert outline(report) == [("batch-dependent-output", "warning", "mean")]


@pytest.mark.parametrize(("batch", "axis"), [("batch", 1), ("nodes", 0)])
def test_a_mean_over_another_axis_is_fine(batch, axis):
    assert is_clean(run(CENTRED.format(batch=batch, axis=axis)))


def test_the_batch_need_not_come_first():
    report = run(
        "g (float[time, batch, 4] x) => (float[time, batch, 4] y) { [soft] y = Softmax<axis = 1>(x) }"
    )
    assert outline(report) == [("batch-dependent-output", "warning", "soft")]


def test_dynamic_quantization_is_expected_also_where_the_batch_is_folded():
    text = """
        g (float[batch, seq, 8] x) => (float[batch, seq, 8] y) {
            rows = Flatten<axis = 2>(x)
            [quantize] q, scale, zero = DynamicQuantizeLinear(rows)
            back = DequantizeLinear(q, scale, zero)
            shape = Shape(x)
            y = Reshape(back, shape)
        }
    """
    assert outline(run(text)) == [("batch-dependent-output", "info", "quantize")]


def test_a_loss_and_a_matrix_of_pairs_are_left_alone():
    text = """
        g (float[batch, 4] x) => (float loss, float[batch, batch] pairs) {
            loss = ReduceSum<keepdims = 0>(x)
            pairs = Gemm<transB = 1>(x, x)
        }
    """
    assert is_clean(run(build_model(text)))


def test_a_random_output_is_skipped():
    report = run("g (float[batch, 4] x) => (float[batch, 4] y) { y = RandomUniformLike(x) }")
    assert not report.findings and "random" in reasons(report, "batch-dependent-output")


def test_a_batch_of_one_cannot_be_checked():
    assert "more than one sample" in reasons(run(RELU, dims={"batch": 1}), "batch-dependent-output")
