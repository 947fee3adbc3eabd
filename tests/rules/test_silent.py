import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model


def findings(text, select="silent", lint=None, **arguments):
    report = onnxlint.lint(build_model(text, **arguments), select=[select], **(lint or {}))
    assert report.complete
    return report.findings


def rules_of(text, **arguments):
    return [finding.rule for finding in findings(text, **arguments)]


def test_every_dropout_of_a_model_is_one_finding():
    (finding,) = findings(
        """
        g (float[N, 8] x) => (float[N, 8] y) <bool on = {1}> {
            [first] a = Dropout(x, "", on)
            [second] b = Dropout(a, "", on)
            [third] y = Dropout(b, "", on)
        }"""
    )
    assert finding.node == "first"
    assert finding.notes[-1] == "the same holds at 2 more nodes: `second` and `third`"
    assert (finding.fix.action, finding.fix.safe) == ("inference-mode", False)


def test_a_model_with_a_training_step_may_be_in_training_mode():
    text = 'g (float[N, 8] x) => (float[N, 8] y) <bool on = {1}> { y = Dropout(x, "", on) }'
    assert rules_of(text) == ["dropout-in-training-mode"]
    assert rules_of(text, edit=lambda model: model.training_info.add()) == []


def test_a_training_mode_that_the_user_feeds_is_not_the_models_fault():
    text = 'g (float[N, 8] x, bool on) => (float[N, 8] y) { y = Dropout(x, "", on) }'
    assert rules_of(text, lint={"values": {"on": True}}) == []


def test_dead_nodes_are_not_judged():
    assert rules_of("g (float[batch, 1] x) => (float[batch, 1] y) { p = Softmax(x) y = Relu(x) }") == []


@pytest.mark.parametrize(
    ("batch", "lint", "rule"),
    [
        ("batch", {}, "softmax-over-batch"),
        ("batch", {"shapes": {"x": [1, 10]}}, "softmax-over-batch"),
        ("1", {}, "softmax-of-one-element"),
    ],
)
def test_a_softmax_over_axis_0_gets_one_finding(batch, lint, rule):
    text = f"g (float[{batch}, 10] x) => (float[{batch}, 10] y) {{ y = Softmax <axis = 0> (x) }}"
    assert rules_of(text, lint=lint) == [rule]


def test_the_time_axis_of_a_recurrent_layer_is_no_batch():
    text = """
        g (float[N, 4] x) => (float[N, 3] y) <int64[1] one = {1}, int64[2] rows = {-1, 3}> {
            steps = Unsqueeze(x, one)
            states = RNN <hidden_size = 3> (steps, w, r)
            scores = Reshape(states, rows)
            y = Softmax <axis = 0> (scores)
        }"""
    assert rules_of(text, weights={"w": (1, 3, 4), "r": (1, 3, 3)}) == []


def test_a_mismatch_is_reported_once_however_often_the_pair_meets():
    text = """
        g (float[N, 2, 4, 4] pred, float[N, 4, 4, 2] mask) => (float y) <int64[1] flat = {-1}> {
            a = Reshape(pred, flat)
            b = Reshape(mask, flat)
            both = Mul(a, b)
            either = Add(a, b)
            ratio = Div(both, either)
            y = ReduceMean <keepdims = 0> (ratio)
        }"""
    assert [finding.tensor for finding in findings(text)] == ["both"]


def test_heads_that_are_merged_in_different_ways_are_no_mismatch():
    text = """
        g (float[N, 2, 6] a, float[N, 3, 4] b) => (float[N, 1, 12] y) <int64[3] merged = {0, 1, 12}> {
            p = Reshape(a, merged)
            q = Reshape(b, merged)
            y = Add(p, q)
        }"""
    assert rules_of(text) == []


def test_two_columns_of_one_table_are_paired_on_purpose():
    text = """
        g (float[N, 4] boxes) => (float[N, N] y) <int64[1] kept = {0}, int64 dropped = {0}> {
            column = Gather <axis = 1> (boxes, kept)
            row = Gather <axis = 1> (boxes, dropped)
            y = Max(column, row)
        }"""
    assert rules_of(text) == []


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_is_said_to_flatten_exactly_where_the_runtime_does(opset):
    text = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }"
    session = onnxruntime.InferenceSession(
        build_model(text, opset=opset).SerializeToString(), providers=["CPUExecutionProvider"]
    )
    (result,) = session.run(None, {"x": np.zeros((2, 3, 4), np.float32)})
    flattens = not np.allclose(result.sum(axis=1), 1)
    assert rules_of(text, opset=opset) == ["softmax-flattens-axes"] * flattens
