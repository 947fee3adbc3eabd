import numpy as np
import onnx
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model

TIED = """
    g (int64[N] ids) => (float[N, A] y, float[N, B] z) {
        a = Gather(first, ids)
        b = Gather(second, ids)
        y = Cast <to = 1> (a)
        z = Cast <to = 1> (b)
    }"""


def findings(model, **arguments):
    report = onnxlint.lint(model, select=["efficiency"], **arguments)
    assert report.complete
    return report.findings


def table(shape, dtype=np.float32):
    return (np.random.default_rng(0).normal(size=shape) * 30).astype(dtype)


def flattened(rest, result="float y"):
    return build_model(
        f"""
        g (float[N, 2, 3] p, float[N, 2, 3] t, float[M] other) => ({result})
        <int64[1] flat = {{-1}}, int64[1] first = {{0}}, float two = {{2}}> {{
            a = Reshape(p, flat)
            b = Reshape(t, flat)
            m = Mul(a, b)
            {rest}
        }}"""
    )


def test_bypassing_the_flattens_keeps_the_result():
    model = flattened(
        "s = Pow(m, two) u = ReduceSum <keepdims = 0> (s) v = ReduceMax <keepdims = 0> (a) y = Div(u, v)"
    )
    (finding,) = findings(model)
    assert finding.fix.safe
    assert sorted(finding.fix.arguments["outputs"]) == ["a", "b"]
    feed = {"p": table((4, 2, 3)), "t": table((4, 2, 3)) + 1, "other": table(1)}

    def result():
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        return session.run(None, feed)[0]

    before = result()
    for node in model.graph.node[:2]:
        node.op_type = "Identity"
        del node.input[1]
    after = result()
    assert (after.shape, after.dtype) == (before.shape, before.dtype)
    np.testing.assert_allclose(after, before, rtol=1e-5)


@pytest.mark.parametrize(
    ("rest", "result"),
    [
        ("y = ReduceSum <keepdims = 0> (m, first)", "float y"),
        ("y = ReduceSum(m)", "float[1] y"),
        ("y = ReduceSum <keepdims = 0> (m) count = Shape(a)", "float y, int64[1] count"),
        ("s = ReduceSum <keepdims = 0> (m) dot = MatMul(a, b) y = Add(s, dot)", "float y"),
    ],
)
def test_no_fix_is_offered_where_removing_the_flatten_would_change_a_result(rest, result):
    (finding,) = findings(flattened(rest, result))
    assert finding.fix is None


def test_a_flatten_that_meets_a_flat_tensor_is_needed():
    text = """
        g (float[2, 3] p, float[2, 3] t, float[6] x) => (float y, float z) <int64[1] flat = {-1}> {
            other = Neg(x)
            a = Reshape(p, flat)
            b = Reshape(t, flat)
            m = Mul(a, x)
            n = Mul(b, x)
            y = ReduceSum <keepdims = 0> (m)
            z = ReduceSum <keepdims = 0> (n)
        }"""
    assert findings(build_model(text)) == ()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8])
@pytest.mark.parametrize("shape", [(701, 503), (3, 300_001)])
def test_transposes_are_told_from_other_orders_across_chunks(dtype, shape):
    first = table(shape, dtype)
    second = first.T.copy()
    (finding,) = findings(build_model(TIED, weights={"first": first, "second": second}))
    assert finding.fix.arguments == {"keep": "first", "drop": "second", "transposed": True}
    second[[-3, -2]] = second[[-2, -3]]
    assert findings(build_model(TIED, weights={"first": first, "second": second})) == ()


def test_a_late_difference_that_keeps_the_fingerprint_is_seen():
    first = table((701, 503))
    second = first.copy()
    second[[-3, -2]] = second[[-2, -3]]
    assert findings(build_model(TIED, weights={"first": first, "second": second})) == ()


def test_a_constant_node_in_a_typed_field_equals_an_initializer_in_raw_bytes():
    values = table((701, 503))
    model = build_model(TIED, weights={"first": values})
    typed = onnx.helper.make_tensor("value", onnx.TensorProto.FLOAT, values.shape, values.ravel())
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["second"], value=typed))
    (finding,) = findings(model)
    assert finding.fix.arguments == {"keep": "first", "drop": "second", "transposed": False}


def test_a_weight_that_the_caller_may_override_is_not_tied():
    model = build_model(TIED, weights=dict.fromkeys(("first", "second"), table((40, 40))))
    model.graph.input.append(onnx.helper.make_tensor_value_info("second", onnx.TensorProto.FLOAT, [40, 40]))
    (finding,) = findings(model)
    assert finding.fix is None


def test_the_smallest_reported_size_is_an_option():
    model = build_model(TIED, weights=dict.fromkeys(("first", "second"), table((8, 8))))
    assert findings(model) == ()
    assert len(findings(model, options={"untied-shared-weights": {"min-elements": 64}})) == 1


def test_many_copied_weights_are_folded_with_the_largest_first():
    weights = {f"{side}{size}": table((size, 40)) for size in range(40, 45) for side in "ab"}
    body = " ".join(f"{name}_rows = Gather({name}, ids)" for name in weights)
    text = f"g (int64[N] ids) => (float[N, 40] y) {{ {body} y = Sum({', '.join(f'{n}_rows' for n in weights)}) }}"
    found = {finding.tensor: finding for finding in findings(build_model(text, weights=weights))}
    assert found.keys() == {"b44", "b43"}
    assert found["b43"].notes[-1].startswith("copies of 3 more weights")
