"""A sample of onnx's operator cases in real sessions. scripts/compare_with_runtime.py runs them all."""

import pytest

from onnxlint.targets.onnxruntime.releases import runtime_for
from scripts.compare_with_runtime import kernel_verdicts, placements
from scripts.operator_cases import operator_cases, variants
from tests.versions import installed as installed_release


@pytest.fixture(scope="module")
def runtime():
    installed = runtime_for(pytest.importorskip("onnxruntime").__version__)
    if not installed.is_known:
        pytest.skip(f"the kernel table does not describe onnxruntime {installed.version}")
    return installed


@pytest.fixture(scope="module")
def cases(runtime):
    every = operator_cases(runtime)
    return every[::8] + list(variants(every[::5], runtime))[::7]


def assert_agreement(verdicts):
    assert verdicts.false_errors == []
    # An older onnx brings fewer cases along.
    assert len(verdicts.loaded) > (500 if installed_release("onnx") >= (1, 24) else 400)
    assert len(verdicts.found) > 50
    assert len(verdicts.missed) <= len(verdicts.found) // 50


def test_missing_kernels_on_the_cpu(cases, runtime):
    assert_agreement(kernel_verdicts(cases, None, runtime.version))


def test_missing_kernels_with_cuda(cases, runtime, cuda_stand_in):
    assert_agreement(kernel_verdicts(cases, cuda_stand_in, runtime.version))


def test_placement(cases, runtime, cuda_stand_in):
    nodes = [node for node in placements(cases, cuda_stand_in, runtime, optimised=False) if node.is_compute]
    assert sum(node.real == "cpu" for node in nodes) > 100
    assert sum(node.real == "cuda" for node in nodes) > 500
    wrong = [node for node in nodes if node.predicted != node.real]
    assert len(wrong) <= len(nodes) // 200, wrong
