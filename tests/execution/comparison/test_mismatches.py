"""How a difference between providers is weighed. A run on nudged inputs plays the part of CUDA."""

import numpy as np
import pytest

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.comparison.differences import Tolerance
from onnxlint.execution.comparison.mismatches import Comparison
from onnxlint.execution.inputs.trials import plan
from onnxlint.execution.options import RunOptions
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Session


@pytest.fixture(scope="module")
def runner():
    with Runner(RunOptions(provider="cpu")) as shared:
        yield shared


def traced(runner, text, actual, reference):
    analysis = analyse(build_model(text), Settings())
    session, trial = Session(analysis, runner), plan(analysis, {})[0]
    run, steady = (session.run(trial, "cpu", {"x": np.array(x, np.float32)}) for x in (actual, reference))
    return Comparison(session, run, steady, Tolerance(1e-3)).traced()


def test_rounding_that_tips_a_choice_is_told_from_a_wrong_result(runner):
    text = "g (float[2] x) => (int64[1] y) { t = Neg(x) y = ArgMax(t) }"
    close_call = traced(runner, text, [1.0001, 1], [1, 1.0001])
    assert (close_call.node.op_type, close_call.flipped) == ("ArgMax", True)
    wrong = traced(runner, text, [2, 1], [1, 2])
    assert (wrong.node.op_type, wrong.flipped) == ("Neg", False)


def test_only_a_large_difference_is_certain(runner):
    text = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    assert not traced(runner, text, [1.01, 1], [1, 1]).is_certain
    assert traced(runner, text, [2, 1], [1, 1]).is_certain
