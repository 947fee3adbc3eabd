"""The spellings that exporters give an idiom, and the near misses."""

import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model

NUMBERS = {f"k{n}": np.int64(n) for n in range(9)} | {f"v{n}": np.array([n]) for n in range(9)}
NUMBERS |= {"minus1": np.int64(-1), "minus4": np.int64(-4), "real4": np.float32(4), "end": np.array([2**62])}


def findings(model, select, **arguments):
    report = onnxlint.lint(model, select=[select], **arguments)
    assert report.complete
    return report.findings


def run(model, **feed):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, feed
    )[0]


def divided(body, on_size):
    takes, first = ("float[N, T] x", "n = Shape<start = 1>(x)") if on_size else ("int64[1] n", "")
    return build_model(f"g ({takes}) => (int64[1] y) {{ {first} {body} }}", weights=NUMBERS)


@pytest.mark.parametrize("on_size", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "m = Neg(n) q = Div(m, k4) y = Neg(q)",
        "m = Mul(minus1, n) q = Div(m, k4) y = Mul(q, minus1)",
        "m = Sub(k0, n) q = Div(m, k4) y = Sub(k0, q)",
        "q = Div(n, minus4) y = Abs(q)",
        "d = Neg(k4) q = Div(n, d) y = Neg(q)",
        "m = Neg(n) q = Div(m, k4) p = Mul(q, k4) r = Neg(p) y = Div(r, k4)",
        "m = Neg(n) f = Cast<to = 1>(m) q = Div(f, real4) i = Cast<to = 7>(q) y = Neg(i)",
    ],
)
def test_a_ceiling_by_negation_is_found_and_really_rounds_down(body, on_size):
    model = divided(body, on_size)
    (finding,) = findings(model, "ceiling-division-truncates")
    length = (finding.witness or {"x": (1, 9)})["x"][1]
    feed = {"x": np.ones((1, length), np.float32)} if on_size else {"n": np.array([length])}
    assert run(model, **feed) == -(-length // 4) - 1


@pytest.mark.parametrize("on_size", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "q = Div(n, k4) y = Neg(q)",
        "q = Div(n, k2) y = Sub(n, q)",
        "m = Neg(n) q = Div(m, minus4) y = Neg(q)",
        "m = Neg(n) q = Div(m, k1) y = Neg(q)",
        "m = Neg(n) q = Div(m, k4) p = Mul(q, k4) y = Sub(m, p)",
        "q = Div(n, minus4) p = Mul(q, minus4) y = Sub(n, p)",
        "m = Neg(n) f = Cast<to = 1>(m) q = Div(f, real4) w = Floor(q) i = Cast<to = 7>(w) y = Neg(i)",
        "low = Min(n, k0) m = Neg(low) q = Div(m, k4) y = Sub(k8, q)",
    ],
)
def test_other_divisions_are_left_alone(body, on_size):
    assert not findings(divided(body, on_size), "ceiling-division-truncates")


def test_a_ceiling_is_exact_at_a_multiple():
    model = divided("m = Neg(n) q = Div(m, k4) y = Neg(q)", on_size=True)
    assert [len(findings(model, "ceiling-division-truncates", dims={"T": size})) for size in (8, 9)] == [0, 1]


def resized(size, scales, first=""):
    text = f'g (float[1, 1, {size}] x) => (float[1, 1, M] y) {{ {first} y = Resize(x, "", {"s" if first else "k"}) }}'
    return build_model(text, weights={"k": scales})


@pytest.mark.parametrize("size", [23, 41, 47, 55, 4001])
def test_a_scale_is_reported_exactly_where_the_runtime_falls_short(size):
    for target in (1, 14, 16, 30, 61, 1333):
        model = resized(size, np.array([1, 1, target / size], np.float32))
        length = run(model, x=np.ones((1, 1, size), np.float32)).shape[-1]
        assert len(findings(model, "resize-rounds-short")) == (length < target)


def test_a_scale_that_went_through_float16():
    third, exact = (np.array([1, 1, scale], np.float16) for scale in (1 / 3, 1.5))
    (finding,) = findings(resized(300, third, "s = Cast<to = 1>(k)"), "resize-rounds-short")
    assert "into 99, where 100" in finding.message
    assert not findings(resized(1001, exact, "s = Cast<to = 1>(k)"), "resize-rounds-short")


def test_a_computed_scale_falls_short_at_its_witness():
    first = """n = Shape(x) f = Cast<to = 1>(n) s = Div(k, f)"""
    model = resized("L", np.array([1, 1, 14], np.float32), first)
    (finding,) = findings(model, "resize-rounds-short")
    assert (finding.severity, run(model, x=np.ones(finding.witness["x"], np.float32)).shape[-1]) == (
        "warning",
        13,
    )


def looped(pick, count=4, shape="N, T, 4", each="Tanh(p{t})", first="", rest=""):
    rounds = "".join(f"p{t} = {pick} h{t} = {each} ".format(t=t, u=t + 1) for t in range(count))
    terms = ", ".join([f"h{t}" for t in range(count)] + ["r"] * bool(rest))
    weights = NUMBERS | {f"w{t}": (4, 4) for t in range(count)}
    return build_model(
        f"g (float[{shape}] x) => (y) {{ {first} {rounds} {rest} y = Sum({terms}) }}", weights=weights
    )


GATHER = "Gather<axis = 1>(x, k{t})"
LOOPS = {
    "indexing": looped(GATHER),
    "a shared layer": looped(GATHER, each="MatMul(p{t}, w0)"),
    "unbind": looped("SequenceAt(s, k{t})", first="s = SplitToSequence<axis = 1, keepdims = 0>(x)"),
    "slices": looped("Slice(x, v{t}, v{u}, v1)"),
    "squeezed slices": looped("Slice(x, v{t}, v{u}, v1)", each="Squeeze(p{t}, v1)"),
    "prefixes": looped("Slice(x, v0, v{u}, v1)", each="ReduceSum(p{t}, v1)"),
    "a Slice for each colon": looped(
        "Slice(x, v0, end, v0) g{t} = Gather<axis = 1>(p{t}, k{t})", each="Tanh(g{t})"
    ),
    "the last axis": looped("Gather<axis = 2>(x, k{t})", shape="N, 4, time"),
    "a long unnamed last axis": looped("Gather<axis = 2>(x, k{t})", 6, "N, 4, s0"),
    "a batch of two": looped("Gather(x, k{t})", 2, "batch, 4"),
}
NO_LOOPS = {
    "two tokens": looped(GATHER, 2),
    "box coordinates": looped("Gather<axis = 2>(x, k{t})", shape="N, 9, s0"),
    "colours": looped(GATHER, 3, "N, s0, 8, 8"),
    "a head for each token": looped(GATHER, each="MatMul(p{t}, w{t})"),
    "a fixed axis": looped(GATHER, shape="N, 9, 4"),
    "the rest is read too": looped(
        GATHER, rest="t = Slice(x, v4, end, v1) r = ReduceSum<keepdims = 0>(t, v1)"
    ),
}


@pytest.mark.parametrize("model", LOOPS.values(), ids=LOOPS)
def test_an_unrolled_loop_is_one_warning(model):
    (finding,) = (f for f in findings(model, "input-size-constraint") if f.severity == "warning")
    assert "cut silently" in finding.message
    x = np.ones(finding.witness["x"], np.float32)
    if finding.witness_fails:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(model, x=x)
    else:
        whole, x[:, -1] = run(model, x=x), 5
        assert np.array_equal(whole, run(model, x=x))


@pytest.mark.parametrize("model", NO_LOOPS.values(), ids=NO_LOOPS)
def test_fixed_positions_are_no_loop(model):
    assert all(finding.severity == "info" for finding in findings(model, "input-size-constraint"))


@pytest.mark.parametrize(("size", "severities"), [(4, []), (65, ["warning"]), ((1, 64), ["error"])])
def test_a_loop_at_named_sizes(size, severities):
    found = findings(LOOPS["indexing"], "input-size-constraint", dims={"T": size})
    assert [finding.severity for finding in found] == severities


def test_nested_loops_are_one_finding_for_each_axis():
    rows = "".join(f"r{i} = Gather(x, k{i}) " for i in range(2))
    cells = {f"c{i}{t}": f"Gather(r{i}, k{t})" for i in range(2) for t in range(5)}
    body = "".join(f"{name} = {pick} " for name, pick in cells.items())
    text = f"g (float[N, T, 4] x) => (float[4] y) {{ {rows} {body} y = Sum({', '.join(cells)}) }}"
    found = findings(build_model(text, weights=NUMBERS), "input-size-constraint")
    assert sorted(finding.key for finding in found) == ["`N` least 2", "`T` least 5"]
