import pytest

import onnxlint
from onnxlint.engine.examples import build_model


def errors(text):
    return [item for item in onnxlint.lint(build_model(text)).findings if item.severity == "error"]


@pytest.mark.parametrize("operands", ["x, odd", "odd, x"])
@pytest.mark.parametrize(
    ("dtype", "making", "culprit", "advice"),
    [
        ("float16", "[widen] up = Cast<to = 1>(x) odd = Neg(up)", "up", "make `widen` cast to float16"),
        ("float16", "k = Constant<value_float = 2.0>() odd = Sqrt(k)", "k", "store `k` as float16"),
        ("float", "odd = Constant<value = double {2}>()", "odd", "NumPy makes float64"),
        ("double", "odd = Constant<value_float = 2.0>()", "odd", "store `odd` as float64"),
    ],
)
def test_the_odd_type_is_traced_to_where_it_was_set(operands, dtype, making, culprit, advice):
    (finding,) = errors(f"g ({dtype}[2] x) => ({dtype}[2] y) {{ {making} [mul] y = Mul({operands}) }}")
    assert (finding.rule, finding.node, finding.tensor) == ("type-mismatch", "mul", culprit)
    assert advice in finding.help


def test_one_constant_that_breaks_several_nodes_is_one_finding():
    text = "g (float[2] x) => (float[2] y, float[2] z) <double k = {2}> { y = Mul(x, k) z = Add(x, k) }"
    assert [item.tensor for item in errors(text)] == ["k"]


def test_a_relabelled_cast_is_one_finding():
    (finding,) = errors("""
        g (float16[2] x) => (float16[2] y) <float16[2] up, float16[2] root> {
            up = Cast<to = 1>(x) root = Sqrt(up) y = Mul(root, x)
        }""")
    assert (finding.rule, finding.tensor) == ("type-mismatch", "up")
    assert "declares `up` as float16" in finding.notes[-1]


def test_the_input_that_no_type_fits_is_blamed():
    text = "g (bool[2] a, float[2] b) => (bool[2] y) { y = Less(a, b) }"
    assert [item.tensor for item in errors(text)] == ["a"]


def test_a_later_opset_is_offered_where_it_allows_the_type():
    model = build_model("g (int32[2] x) => (int32[2] y) { y = Relu(x) }", opset=13)
    (finding,) = onnxlint.lint(model, select=["types"]).findings
    assert "opset 14" in finding.help


def test_the_bounds_of_slice_are_left_to_their_own_rule():
    text = "g (float[4] x, float[1] end) => (float[n] y) <int64[1] start = {0}> { y = Slice(x, start, end) }"
    assert [item.rule for item in errors(text)] == ["invalid-slice-bound"]
