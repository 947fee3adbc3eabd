"""When a failure is proven, and when the model could run after all."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import runs

CLASH = """
    g (bool flag, float[b, 4] x, float[b, 5] z) => (float[b, 4] y) <bool never = {{0}}, int64[2] five = {{0, 5}}> {{
        y = If({}) <
            then_branch = a () => (float[b, 4] p) {{ [clash] p = {} }},
            else_branch = b () => (float[b, 4] q) {{ q = Relu(x) }}
        >
    }}
"""
POSITIONS = """
    g (int64[b, s] ids) => (float[b, s, 4] y) <int64 axis = {{1}}, int64 one = {{1}}> {{
        shape = Shape(ids)
        ones = ConstantOfShape<value = float[1] {{1}}>(shape)
        mask = Cast<to = 7>(ones)
        count = CumSum(mask, axis)
        {}
        y = Gather(table, positions)
    }}
"""


def severities(text, weights=None, **arguments):
    report = onnxlint.lint(build_model(text, weights=weights), select=["shapes", "sizes"], **arguments)
    assert report.complete
    return [str(finding.severity) for finding in report.findings]


@pytest.mark.parametrize(("condition", "values"), [("never", {}), ("flag", {"flag": False})])
def test_a_branch_that_is_not_taken_can_still_stop_the_load(condition, values):
    assert severities(CLASH.format(condition, "Add(x, z)"), values=values) == ["error"]
    assert (
        severities(
            CLASH.format(condition, "Reshape(x, five)").replace("float[b, 4] p", "float[] p"), values=values
        )
        == []
    )


def test_named_sizes_do_not_excuse_a_branch_that_no_size_suits():
    text = CLASH.format("flag", "Reshape(x, five)").replace("float[b, 4] p", "float[] p")
    assert severities(text, dims={"b": (1, 8)}) == severities(text) == ["warning"]


def test_axes_of_one_name_may_differ_unless_the_user_names_them():
    text = """
        g (float[b, n] full, float[b, n] half) => (float[c, n] y) <int64[2] twice = {1, 2}> {
            grown = Tile(half, twice)
            y = Concat<axis = 0>(full, grown)
        }
    """
    assert severities(text) == severities(text, dims={"b": 2}) == ["warning"]
    assert (
        severities(text, dims={"n": (1, 8)})
        == severities(text, shapes={"full": [1, 4], "half": [1, 4]})
        == ["error"]
    )


def test_a_range_that_starts_at_an_empty_cache():
    text = "g (float[b, p, 8] k) => (float[] y) <int64[4] heads = {0, 0, -1, 4}> { y = Reshape(k, heads) }"
    assert severities(text, dims={"p": (0, 3)}) == ["error"]
    assert severities(text, dims={"p": (1, 3)}) == []


def test_positions_that_are_counted_from_ones_end_with_their_table():
    model = build_model(POSITIONS.format("positions = Sub(count, one)"), weights={"table": (16, 4)})
    assert onnxlint.input_contract(model).to_dict()["axes"]["s"]["maximum"] == 16


def test_the_ends_of_a_range_are_inferred_with_numbers():
    text = """
        g (float[s] x) => (float[s, 4] y) <int64 zero = {0}, int64 one = {1}> {
            length = Size(x)
            steps = Range(zero, length, one)
            real = Cast<to = 1>(steps)
            positions = Cast<to = 7>(real)
            y = Gather(table, positions)
        }
    """
    assert severities(text, {"table": (4, 4)}, dims={"s": (1, 9)}) == ["error"]
    assert severities(text, {"table": (4, 4)}, dims={"s": (1, 4)}) == []


def test_an_axis_that_follows_a_given_size_is_not_pinned():
    text = "g (float[b, s] x, float[b, t] mask) => (float[c, s] y) { y = Concat<axis = 0>(x, mask) }"
    assert severities(text, dims={"s": 4}) == ["info"]
    assert severities(text, dims={"s": 4, "t": (1, 8)}) == ["error"]


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        (
            """g (float[b, c, 8] x) => (float[b, 2, 8] y) {
                mean = Constant<value = float[3, 1] {0.4, 0.5, 0.6}>()
                centred = Sub(x, mean)
                y = Conv(centred, w)
            }""",
            {"w": (2, 3, 1)},
        ),
        (
            """g (float[b, s, d] x) => (float[b, s, 2, 3] y) <int64[4] heads = {0, 0, 2, 4}> {
                split = Reshape(x, heads)
                y = MatMul(split, w)
            }""",
            {"w": (4, 3)},
        ),
        (
            """g (float[b, s, 8] x) => (float[b, s, 8] y) <int64[3] all = {0, 1, 2}, float scale = {0.1}> {
                rows = Gather(table, all)
                real = DequantizeLinear(rows, scale)
                y = Add(x, real)
            }""",
            {"table": np.ones((3, 8), np.int8)},
        ),
    ],
)
def test_a_constant_is_not_blamed_where_a_weight_fixes_the_size_anyway(text, weights):
    assert severities(text, weights) == ["warning"]


def test_two_sizes_for_one_name_are_listed():
    model = build_model("""
        g (float[1, S] x, float[1, S] z) => (float[1, 1] y) {
            a = Neg(x)
            b = ReduceSum(a)
            c = Add(z, b)
            d = Sin(c)
            y = ReduceSum(d)
        }""")
    assert not runs(model, x=np.ones((1, 1), np.float32), z=np.ones((1, 9), np.float32))
    (skipped,) = onnxlint.lint(model, shapes={"x": (1, 1), "z": (1, 9)}).skipped
    assert "give `S` more than one size" in skipped.reason
    assert not onnxlint.lint(model, shapes={"x": (1, 9), "z": (1, 9)}).skipped


def test_a_plain_fault_is_proven_without_the_inference_of_onnx(monkeypatch):
    """That is slow, and old releases crash on some faults."""
    asked = []
    monkeypatch.setattr("onnx.shape_inference.infer_shapes", lambda model: asked.append(model) or model)
    model = build_model("g (float[2] x, float[3] w) => (float[2] y) { y = Add(x, w) }")
    assert not onnxlint.lint(model, select=["shapes", "sizes"]).ok
    assert not asked
