"""A release gate as a pytest test. Run it from the folder that holds `exports/`."""

from pathlib import Path

import pytest

import onnxlint

MODELS = sorted(Path("exports").glob("*.onnx"))


def test_there_are_models():
    assert MODELS


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_model_takes_any_batch(model):
    onnxlint.lint(model, dims={"batch": (1, 64)}).raise_for_errors()
