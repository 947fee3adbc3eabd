"""`fix` on the types that float16 converters leave wrong. onnxruntime judges each result."""

import numpy as np
import onnx
import onnxruntime
import pytest

X = np.array([[300, -2, 0.5, 4], [1, 2, -3, 40]], np.float16)
WIDE = X.astype(np.float32)
W = np.full(4, 0.5, np.float16)
HALF = "g (float16[2, 4] x) => (float16[2, 4] y)"
MASK = "zero = Sub(x, x) above = Greater(x, zero)"
BRANCHES = """{half} {{
    yes = Constant<value = bool {{1}}>() {mask}
    y = If(yes) <then_branch = t () => ({declared}[2, 4] r) {{ r = Cast<to = 1>(above) }},
                 else_branch = e () => (float16[2, 4] r) {{ r = Neg(x) }}>
}}"""
LOOP = """{half} <int64 n = {{2}}> {{
    {mask} start = Cast<to = {start}>(above)
    y = Loop(n, "", start) <body = b (int64 i, bool go, float16[2, 4] s) => (bool more, {declared}[2, 4] r) {{
        more = Identity(go) sum = Add(s, w) r = Cast<to = {end}>(sum)
    }}>
}}"""
NORM = f"""{HALF} <float16 eps = {{5000}}, float16[2, 4] up, float16[2, 4] squares, int64[1] last = {{1}}> {{
    up = Cast<to = 1>(x) squares = Mul(up, up) mean = ReduceMean(squares, last)
    shifted = Add(mean, eps) root = Sqrt(shifted) unit = Div(up, root) down = Cast<to = 1>(unit)
    y = Mul(down, w)
}}"""
RESIZE = 'g (float16[1, 1, 300] x) => (float16[1, 1, n] y) { y = Resize(x, "", scales) }'

CASES = {
    "a mask": (f"{HALF} <float16[2, 4] m> {{ {MASK} m = Cast<to = 1>(above) y = Mul(x, m) }}", X * (X > 0)),
    "a mask that is also read as float32": (
        f"{HALF} {{ {MASK} m = Cast<to = 1>(above) a = Mul(x, m) e = Neg(m) b = Cast<to = 10>(e) y = Add(a, b) }}",
        (X - 1) * (X > 0),
    ),
    "a fill": (f"{HALF} {{ s = Shape(x) z = ConstantOfShape(s) y = Max(x, z) }}", np.maximum(X, 0)),
    "a list of floats": (f"{HALF} {{ k = Constant<value_floats = [2.0]>() y = Mul(x, k) }}", X * 2),
    "noise": (
        f"{HALF} {{ r = RandomUniformLike<dtype = 1, high = 0.0001>(x) y = Add(x, r) }}",
        X,
    ),
    "an output that is read on": (
        "g (float16[2, 4] x) => (float16[2, 4] y, float[2, 4] z) { y = Cast<to = 1>(x) z = Neg(y) }",
        X,
    ),
    "a stale output": ("g (float16[2, 4] x) => (float[2, 4] y) { y = Neg(x) }", -WIDE),
    "a relabelled branch": (BRANCHES.format(half=HALF, mask=MASK, declared="float16"), (X > 0) * W * 2),
    "a skipped branch": (BRANCHES.format(half=HALF, mask=MASK, declared="float"), (X > 0) * W * 2),
    "a loop's start": (
        LOOP.format(half=HALF, mask=MASK, start=1, end=10, declared="float16"),
        (X > 0) + 2 * W,
    ),
    "a loop's state": (LOOP.format(half=HALF, mask=MASK, start=10, end=1, declared="float"), (X > 0) + 2 * W),
    "a function": (
        f"""<ir_version: 10, opset_import: ["": 18, "local": 1]> {HALF} {{ y = local.F(x) }}
        <domain: "local", opset_import: ["": 18]> F (a) => (b) {{ k = Constant<value_float = 2.0>() b = Mul(a, k) }}""",
        X * 2,
    ),
    "a list": (
        f"""{HALF} <seq(float16[2, 4]) more> {{
            none = SequenceEmpty() more = SequenceInsert(none, x) y = ConcatFromSequence<axis = 0>(more)
        }}""",
        X,
    ),
    "a Range": (
        f"{HALF} {{ a = Sub(one, one) b = Add(one, one) r = Range(a, one, b) y = Add(x, r) }}",
        X,
    ),
    "a Range of three constants": (
        f"""{HALF} <float16 a = {{0}}, float16 b = {{15360}}, float16 c = {{15360}}> {{
            r = Range(a, b, c) y = Add(x, r)
        }}""",
        X,
    ),
    "one of several operands beyond float16": (
        f"""{HALF} <float big = {{1e6}}> {{
            {MASK} m = Cast<to = 1>(above) n = Neg(m) s = Sum(x, n, big, w) d = Sub(s, big) t = Tanh(d) y = Mul(t, w)
        }}""",
        np.tanh(X - (X > 0) + W) * W,
    ),
    "a constant beyond float16": (
        f"{HALF} <float big = {{1e6}}> {{ a = Mul(x, big) y0 = Div(a, big) t = Tanh(y0) y = Mul(t, w) }}",
        np.tanh(X) * W,
    ),
    "a relabelled int32 among int64": (
        f"""{HALF} <int64[1] rest> {{
            rest = Constant<value = int32[1] {{4}}>() first = Shape<end = 1>(x)
            target = Concat<axis = 0>(first, rest) y = Reshape(x, target)
        }}""",
        X,
    ),
    "a NumPy double": (f"{HALF} <double k = {{0.25}}> {{ y = Mul(x, k) }}", X / 4),
}


def run(path, x=X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(
        None, {"x": x}
    )[0]


def casts(path):
    return {
        node.output[0]: node.attribute[0].i for node in onnx.load(path).graph.node if node.op_type == "Cast"
    }


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_a_safe_fix_gives_a_model_that_runs(cli, save, text, expected):
    save("in.onnx", text, weights={"w": W, "one": np.float16(1)})
    assert cli("check", "in.onnx").status == 1
    outcome = cli("fix", "in.onnx", "-o", "out.onnx")
    assert outcome.status == 0, outcome
    result = run("out.onnx")
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=2e-3, atol=1e-3)


def test_a_norm_keeps_its_squares_in_float32(cli, save):
    save("in.onnx", NORM, weights={"w": W})
    assert cli("fix", "in.onnx", "-o", "out.onnx").status == 0
    assert casts("out.onnx") == {"up": onnx.TensorProto.FLOAT, "down": onnx.TensorProto.FLOAT16}
    expected = WIDE / np.sqrt((WIDE**2).mean(1, keepdims=True)) * W
    np.testing.assert_allclose(run("out.onnx"), expected, rtol=2e-3)


def test_positions_stay_in_float32(cli, save):
    text = """g (int64[n] x) => (float16[n] y) <float16[n] real> {
        real = Cast<to = 1>(x) angle = Mul(real, w) y = Sin(angle)
    }"""
    save("in.onnx", text, weights={"w": W[:1]})
    assert cli("fix", "in.onnx", "-o", "out.onnx").status == 0
    positions = np.array([4097, 70001])
    np.testing.assert_allclose(run("out.onnx", positions), np.sin(positions / 2), atol=2e-3)


def test_scales_that_float16_holds_are_restored_safely(cli, save):
    save("in.onnx", RESIZE, weights={"scales": np.array([1, 1, 1.5], np.float16)})
    assert cli("fix", "in.onnx", "-o", "out.onnx").status == 0
    assert run("out.onnx", np.ones((1, 1, 300), np.float16)).shape == (1, 1, 450)


def test_rounded_scales_are_a_guess(cli, save):
    save("in.onnx", RESIZE, weights={"scales": np.array([1, 1, 1 / 3], np.float16)})
    outcome = cli("fix", "in.onnx", "-o", "out.onnx")
    assert (outcome.status, "--unsafe would fix" in outcome.out) == (1, True)
    assert cli("fix", "in.onnx", "-o", "out.onnx", "--unsafe").status == 0
    assert run("out.onnx", np.ones((1, 1, 300), np.float16)).shape == (1, 1, 100)


def test_an_output_that_cannot_hold_its_constant_needs_unsafe(cli, save):
    save("in.onnx", f"{HALF} <float big = {{1e6}}> {{ up = Cast<to = 1>(x) y = Add(up, big) }}")
    outcome = cli("fix", "in.onnx", "-o", "out.onnx")
    assert (outcome.status, "--unsafe would fix" in outcome.out) == (1, True)


def test_a_fault_that_the_wrong_type_hid_is_reported_and_the_repair_kept(cli, save):
    text = f"{HALF} {{ {MASK} m = Cast<to = 1>(above) a = Mul(x, m) y = MatMul(a, w) }}"
    save("in.onnx", text, weights={"w": np.ones((3, 4), np.float16)})
    outcome = cli("fix", "in.onnx", "-o", "out.onnx")
    assert (outcome.status, "matmul-inner-mismatch" in outcome.out) == (1, True)
    assert casts("out.onnx") == {"m": onnx.TensorProto.FLOAT16}
