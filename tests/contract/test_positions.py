"""What inputs may hold, and the lengths that positions allow, held against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model

HEAD = """
    g (int64[batch, seq] input_ids, int64[batch, seq] attention_mask, int64[batch, seq] position_ids)
    => (float[batch, n, 4] y, float[batch, seq, 4] words)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {-1}, int64[1] end = {9223372036854775807},
     int64[1] ones = {1}> {
        [words] words = Gather(vocabulary, input_ids)
        POSITIONS
        [embed] y = Gather(table, p)
    }
"""
POSITIONS = {
    "fed": "p = Identity(position_ids)",
    "fed and shifted": "p = Add(two, position_ids)",
    "from a mask": "c = CumSum(attention_mask, one)\n k = Mul(c, attention_mask)\n l = Sub(k, one)\n p = Add(l, two)",
    "from a mask of floats": "f = Cast<to = 1>(attention_mask)\n c = CumSum(f, one)\n p = Cast<to = 7>(c)",
    "from floats alone": "n = Shape(input_ids)\n f = ConstantOfShape<value = float[1] {1}>(n)\n c = CumSum(f, one)\n"
    "p = Cast<to = 7>(c)",
    "from a range of floats": "n = Shape(input_ids)\n l = Gather(n, one)\n f = Cast<to = 1>(l)\n"
    "a = Cast<to = 1>(zero)\n s = Cast<to = 1>(one)\n r = Range(a, f, s)\n p = Cast<to = 7>(r)",
    "from a mask, filled": "c = CumSum(attention_mask, one)\n l = Sub(c, one)\n z = Equal(attention_mask, zero)\n"
    "p = Where(z, one, l)",
    "the last of them": "c = CumSum(attention_mask, one)\n p = Slice(c, last, end, ones)",
    "the length": "p = ReduceSum(attention_mask, ones)",
    "from tokens": "z = Equal(input_ids, one)\n t = Not(z)\n m = Cast<to = 6>(t)\n c = CumSum(m, one)\n k = Mul(c, m)\n"
    "w = Cast<to = 7>(k)\n p = Add(w, one)",
}
WEIGHTS = {"vocabulary": (5, 4), "table": (20, 4)}


def longest(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    for length in range(1, 40):
        ones = np.ones((1, length), np.int64)
        try:
            session.run(
                None, {"input_ids": 3 * ones, "attention_mask": ones, "position_ids": ones.cumsum(1) - 1}
            )
        except Exception:
            return length - 1
    raise AssertionError("every length runs")


def warnings(model, **arguments):
    report = onnxlint.lint(model, select=["sizes", "runtime"], **arguments)
    assert report.complete, str(report)
    return [item for item in report.findings if item.severity != "info"]


@pytest.mark.parametrize("name", POSITIONS)
def test_the_longest_sequence_is_the_runtimes(name):
    model = build_model(HEAD.replace("POSITIONS", POSITIONS[name]), weights=WEIGHTS)
    top, contract = longest(model), onnxlint.input_contract(model)
    axis = contract.to_dict()["axes"]["seq"]
    assert (axis["maximum"], axis["for_ordinary_values"]) == (top, True)
    assert contract.valid_shapes(100)["input_ids"][1] == top
    assert contract.accepts({"input_ids": (1, 100)})
    assert not warnings(model, dims={"seq": (1, top)})
    (finding,) = warnings(model, dims={"seq": (1, top + 1)}, run="cpu")
    assert (finding.rule, finding.severity, finding.confirmed) == ("positions-pass-table", "warning", True)


def test_the_contract_says_what_inputs_may_hold():
    model = build_model(HEAD.replace("POSITIONS", POSITIONS["fed and shifted"]), weights=WEIGHTS)
    contract = onnxlint.input_contract(model)
    assert contract.to_dict()["values"] == {
        "input_ids": {"below": 5, "node": "words"},
        "position_ids": {"below": 18, "node": "embed"},
    }
    assert "values below 5 " in str(contract)


def test_positions_go_on_from_a_cache():
    text = """
        g (int64[batch, seq] position_ids, float[batch, 2, past, 4] past_key) => (float[batch, seq, 4] y, float[] k) {
            y = Gather(table, position_ids)
            k = Relu(past_key)
        }
    """
    model = build_model(text, weights=WEIGHTS)
    assert not warnings(model, dims={"past": (0, 19), "seq": 1})
    assert warnings(model, dims={"past": (0, 19), "seq": (1, 2)})
    assert not warnings(model, dims={"past": (0, 19), "seq": (1, 20)}, assume="past + seq <= 20")


@pytest.mark.parametrize(
    "others",
    [
        "int64[batch, n] encoder_attention_mask, float[batch, 2, past, 4] past_key",
        "int64[batch, n] attention_mask, int64[batch, seq] decoder_input_ids, float[batch, 2, past, 4] past_key",
        "float[batch, 2, n, 4] past_cross_key, float[batch, 2, past, 4] past_key",
        "float[n, past, max_length, 4] key_cache",
    ],
)
def test_other_lengths_do_not_move_the_positions(others):
    text = f"""
        g (int64[batch, seq] position_ids, {others}) => (float[batch, seq, 4] y) {{ y = Gather(table, position_ids) }}
    """
    dims = {"seq": 1, "past": (1, 19), "n": (1, 99)} | ({"max_length": 20} if "max" in others else {})
    assert not warnings(build_model(text, weights=WEIGHTS), dims=dims)


def test_places_in_the_data_are_no_positions_in_a_table():
    text = (
        "g (float[8, 4] x, int64[batch, n] positions) => (float[batch, n, 4] y) { y = Gather(x, positions) }"
    )
    assert not warnings(build_model(text), dims={"n": (1, 100)}, run="cpu")
