"""The whole path of a second provider, on one that really computes."""

import numpy as np
import pytest

from onnxlint.engine.examples import build_model
from scripts import calibration_models
from scripts.calibrate import in_float16
from tests.execution.running import RELU, is_clean, only, outline, reasons, run

MISMATCH = "provider-output-mismatch"


@pytest.mark.parametrize("make", [calibration_models.classifier, calibration_models.detector])
def test_a_healthy_model_passes_in_float16(webgpu, make):
    report = run(in_float16(make()), "webgpu", ignore=["observed-cpu-fallback"])
    assert is_clean(report)
    assert len(report.runs[0]["compared"]["cpu"]) == 2 and report.runs[0]["nodes"]["webgpu"] > 30


def test_float32_agrees_closely(webgpu):
    report = run(calibration_models.speech_encoder(), "webgpu", dims={"batch": 1})
    assert is_clean(report) and report.runs[0]["provider_signals"]["states"]["snr"] > 100
    assert "ran on WebGPU" in str(report)


def test_an_overflow_that_ends_in_zeros_is_found_at_the_square(webgpu):
    finding = only(
        run(in_float16(calibration_models.loud_norm()), "webgpu", ignore=["observed-cpu-fallback"])
    )
    assert (finding.rule, finding.severity, finding.place.op_type) == (MISMATCH, "error", "Mul")
    assert finding.message.startswith("WebGPU and the CPU disagree") and "it is inf" in finding.notes[1]


def test_nan_that_only_true_float16_gives_is_traced(webgpu):
    text = "g (float16[4] x) => (float16[4] y) { [square] s = Mul(x, x) t = Add(s, x) [less] y = Sub(s, t) }"
    report = run(text, "webgpu", feed={"x": np.full(4, 300, np.float16)})
    assert outline(report) == [(MISMATCH, "error", "square"), ("non-finite-output", "error", "less")]


def test_nodes_that_were_left_to_the_cpu_are_listed(webgpu):
    text = "g (float[2, 3] x) => (float[2, 3] y) { a = Exp(x) [left] b = Hardmax(a) y = Neg(b) }"
    report = run(text, "webgpu")
    assert outline(report) == [("observed-cpu-fallback", "info", "left")]
    assert report.findings[0].message == "WebGPU left 1 node to the CPU: Hardmax on float32"


def test_what_it_loads_and_cannot_run_is_an_error_at_its_node(webgpu):
    text = """
        g (float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y, int64[1, 1, 2, 2] at) {
            [pool] y, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        }
    """
    report = run(text, "webgpu")
    assert outline(report) == [("run-failure", "error", "pool")]
    assert "the CPU provider runs it on the same inputs" in report.findings[0].notes


def test_an_index_that_it_lets_pass_is_a_warning(webgpu):
    text = "g (float[4] x, int32[20] at) => (float[20] y) { [lookup] y = Gather(x, at) }"
    report = run(text, "webgpu", feed={"at": np.full(20, 9, np.int32)})
    assert outline(report) == [("run-failure", "warning", "lookup")]


def test_it_is_held_against_a_reference_too(webgpu):
    report = run(build_model(RELU), "webgpu", reference=np.abs, budget=0)
    assert [rule for rule, _, _ in outline(report)] == ["reference-mismatch"]


def test_without_a_driver_nothing_passes(webgpu, monkeypatch, tmp_path):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    report = run(RELU, "webgpu")
    assert not report.complete and not report.findings and "mesa-lavapipe" in reasons(report, "run")


def test_a_device_that_is_not_there(webgpu):
    assert "--device-id" in reasons(run(RELU, "webgpu", device_id=9), "run")


def test_without_the_provider_its_package_is_named(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime_ep_webgpu'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    report = run(RELU, "webgpu")
    assert not report.complete and "onnxruntime-ep-webgpu" in reasons(report, "run")
