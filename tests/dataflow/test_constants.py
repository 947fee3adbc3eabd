import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint import limits
from onnxlint.dataflow.constants import Constants
from onnxlint.engine.examples import build_model
from tests.dataflow.test_flow import chain, flow_of

TABLE = np.arange(256, dtype=np.float32).reshape(16, 16)
INDICES = """<int64[1] one = {1}, int64[1] nine = {9}, int64[1] back = {-2}, int64[2] picks = {-1, 3},
    int64[2] wide = {8, 32}, int64[3] thrice = {3, 16, 16}, float two = {2}>"""


def divided(body, **arguments):
    model = build_model(
        f"g (float[A, B] x) => (y) {INDICES} {{ {body} y = Div(x, k) }}", weights={"d": TABLE}
    )
    return onnxlint.lint(model, select=["division-by-zero"], **arguments)


@pytest.mark.parametrize(
    "body",
    [
        *(f"{chain('Transpose', length, 'd')} k = Identity(t{length})" for length in (15, 17, 2000)),
        "k = Neg(d)",
        f"{chain('Neg', 2000, 'd')} k = Transpose(t2000)",
        "n = Sub(d, two) k = Mul(n, d)",
        "s = Shape(x) e = Expand(d, s) k = Abs(e)",
        "s = Shape(x) f = ConstantOfShape(s) k = Neg(f)",
    ],
    ids=lambda body: body[-30:],
)
def test_a_zero_divisor_is_found_however_it_is_computed(body):
    report = divided(body)
    assert [finding.rule for finding in report.findings] == ["division-by-zero"]
    assert report.skipped == ()


@pytest.mark.parametrize(
    "body", ["k = Add(d, two)", "k = Exp(d)", "k = Slice(d, one, nine)", "k = Gather(d, picks)"]
)
def test_a_zero_that_is_computed_away_is_none(body):
    assert divided(body).findings == ()


def test_what_was_not_worked_out_is_listed(monkeypatch):
    assert "weights were not read" in divided("k = Neg(d)", weights=False).skipped[0].reason
    monkeypatch.setattr(limits, "EVALUATED_ELEMENTS", 100)
    assert "were not worked out" in divided("k = Neg(d)").skipped[0].reason


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(d) k = Sub(t, d)",
        "r = Reshape(d, wide) k = Gather<axis = 1>(r, picks)",
        "k = Slice(d, nine, one, one, back)",
        "k = Slice(d, back, nine, , back)",
        "u = Trilu<upper = 0>(d) k = Concat<axis = -1>(u, d)",
        "c = Greater(d, two) n = Not(c) k = Where(n, d, two)",
        "h = Div(d, two) i = Cast<to = 6>(h) k = Neg(i)",
        "e = Expand(d, thrice) k = Sqrt(e)",
        "k = Max(d)",
    ],
)
def test_contents_agree_with_the_runtime(body):
    text = f"g () => (k) {INDICES} {{ {body} }}"
    (expected,) = onnxruntime.InferenceSession(
        build_model(text, weights={"d": TABLE}).SerializeToString(), providers=["CPUExecutionProvider"]
    ).run(None, {})
    flow = flow_of(text, weights={"d": TABLE})
    actual = Constants(flow, lambda: True, pytest.fail).array(flow.inference.main.facts["k"])
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
