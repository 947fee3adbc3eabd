"""Tiny models, and the gravest thing that `--target tensorrt` says of each."""

from typing import NamedTuple

from onnxlint.engine.examples import build_model
from onnxlint_rules._frames import in_branch, in_function


class Case(NamedTuple):
    severity: str | None
    rule: str | None
    text: str
    opset: int = 18

    def model(self):
        return build_model(self.text, opset=self.opset)


def graph(inputs, body, stored="", returns="float[] y"):
    return f"g ({inputs}) => ({returns}) {f'<{stored}>' if stored else ''} {{ {body} }}"


def builds(text, opset=18):
    return Case(None, None, text, opset)


def refused(rule, text, opset=18):
    return Case("error", f"tensorrt-{rule}", text, opset)


def doubted(rule, text, opset=18):
    return Case("warning", f"tensorrt-{rule}", text, opset)


OPERATOR, TYPE, FORM = "unsupported-operator", "unsupported-type", "unsupported-form"
X, IMAGE, U8 = "float[n, 4] x", "float[n, 2, 8, 8] x", "uint8[n, 4] x"
ZERO, HALF = "int64[1] zero = {0}", "float[4] s = {1, 1, 0.5, 0.5}"
STEPS = "float[3, n, 2] x, float[%d, 8, 2] w, float[%d, 8, 2] r"
HEADS = "float[n, 2, 4, 16] x, float[n, 2, 4, 16] k, float[n, 2, 4, 16] v"


def resize(attributes, scales=HALF):
    return graph(IMAGE, f"y = Resize<{attributes}>(x, , s)", scales)


def choice(condition, then, stored=ZERO, inputs="float[n, 1] x"):
    branches = (
        f"then_branch = t () => (float[] a) {{ {then} }}, else_branch = e () => (float[] b) {{ b = Neg(x) }}"
    )
    return graph(inputs, f"{condition} y = If(c) <{branches}>", stored)


def loop(start, body, *, results="y", gives="float[] next", inputs=X, stored="int64 trips = {3}"):
    signature = f"(int64 i, bool go, float[a, b] state) => (bool more, {gives})"
    text = f"{results} = Loop({start}, x) <body = body {signature} {{ more = Constant<value = bool {{1}}>() {body} }}>"
    return graph(inputs, text, stored)


def quantized(zero, inputs=X, stored="float s = {0.1}, ", before=""):
    body = f"{before} q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    return graph(inputs, body, stored + zero)


IS_ONE = "sizes = Shape(x) size = Gather(sizes, k) c = Equal(size, one)"
GATHERS = "int64 k = {%d}, int64 one = {1}, int64[1] axes = {%d}"

CASES = {
    # Operators
    "unused node without importer": refused(OPERATOR, graph(X, "u = Unique(x) y = Neg(x)")),
    "bit shift": refused(
        OPERATOR, graph(U8, 'y = BitShift<direction = "LEFT">(x, x)', returns="uint8[n, 4] y")
    ),
    "bitwise not": refused(OPERATOR, graph("int32[4] x", "y = BitwiseNot(x)", returns="int32[4] y")),
    "sequence": refused(
        OPERATOR, graph(X, "s = SplitToSequence<axis = 1>(x) y = SequenceAt(s, k)", "int64 k = {0}")
    ),
    "determinant": refused(OPERATOR, graph("float[n, 3, 3] x", "y = Det(x)")),
    "compress": refused(OPERATOR, graph(f"{X}, bool[4] c", "y = Compress<axis = 1>(x, c)")),
    "integer product": refused(
        OPERATOR, graph("int8[4, 4] x", "y = MatMulInteger(x, x)", returns="int32[4, 4] y")
    ),
    "classical": refused(OPERATOR, graph(X, 'y = ai.onnx.ml.Normalizer<norm = "L1">(x)')),
    "fused": refused(OPERATOR, graph(f"{X}, float[4] b", "y = com.microsoft.BiasGelu(x, b)")),
    "fused for language models": doubted(
        OPERATOR, graph(f"{X}, float[4] w", "y = SimplifiedLayerNormalization(x, w)")
    ),
    "misspelt": doubted(OPERATOR, graph(X, "y = ReLU(x)")),
    "later release": doubted(OPERATOR, graph("float[n, 8, 1] x", "y = DFT(x)")),
    "operator ahead of its opset": builds(graph(f"{X}, float[4] w", "y = LayerNormalization(x, w)"), 13),
    "foreign namesake": builds(graph(X, "y = com.microsoft.Gelu(x)")),
    "function": builds(in_function("b = Relu(a)")),
    "function that nothing calls": builds(in_function("b = Det(a)", call="y = Neg(x)")),
    "function named like an operator": doubted(
        OPERATOR, in_function("b = Neg(a)", call="y = local.Relu(x)").replace("F (a)", "Relu (a)")
    ),
    "in a branch": refused(OPERATOR, in_branch("a = Bernoulli(x)")),
    "in a branch that a stored condition rules out": builds(choice("", "a = Bernoulli(x)", "bool c = {0}")),
    "in a branch that a computed condition rules out": doubted(
        OPERATOR, choice("c = Not(yes)", "a = Bernoulli(x)", "bool yes = {1}")
    ),
    "fused convolution": refused(
        OPERATOR, graph("float[1, 1, 2, 2] x", 'y = com.microsoft.FusedConv<activation = "Relu">(x, x)')
    ),
    "fused product": refused(OPERATOR, graph("float[2, 2] x", "y = com.microsoft.FusedMatMul(x, x)")),
    "plugin in place of an operator": doubted(OPERATOR, graph(X, 'y = Relu<plugin_namespace = "team">(x)')),
    # Types
    "string input": refused(TYPE, graph("string[n] x", "y = Cast<to = 1>(x)")),
    "sequence input": refused(TYPE, graph(f"{X}, seq(float[2]) s", "y = Neg(x)")),
    "int16 inside": refused(TYPE, graph(X, "i = Cast<to = 5>(x) y = Cast<to = 1>(i)")),
    "unused uint64 weight": refused(TYPE, graph(X, "y = Neg(x)", "uint64[1] w = {1}")),
    "uint64 constant": refused(TYPE, graph(X, "k = Constant<value = uint64[1] {1}>() y = Cast<to = 1>(k)")),
    "double inside": builds(graph(X, "d = Cast<to = 11>(x) y = Cast<to = 1>(d)")),
    "uint8 constant": builds(
        graph(X, "k = Constant<value = uint8[1] {1}>() f = Cast<to = 1>(k) y = Add(x, f)")
    ),
    "uint8 shape": builds(graph(U8, "y = Shape(x)", returns="int64[2] y")),
    "uint8 in and out": builds(graph(U8, "f = Cast<to = 1>(x) y = Cast<to = 2>(f)", returns="uint8[n, 4] y")),
    "uint8 through an Identity": refused(TYPE, graph(U8, "u = Identity(x) y = Cast<to = 1>(u)")),
    "uint8 cast to uint8": refused(TYPE, graph(U8, "u = Cast<to = 2>(x) y = Cast<to = 1>(u)")),
    "uint8 mask": refused(TYPE, graph("bool[n] x", "u = Cast<to = 2>(x) y = Cast<to = 1>(u)")),
    "uint8 weight cast to uint8": refused(
        TYPE, graph(X, "u = Cast<to = 2>(w) f = Cast<to = 1>(u) y = Add(x, f)", "uint8[1] w = {1}")
    ),
    "uint8 gathered": refused(TYPE, graph(U8, "y = Gather(x, zero)", ZERO, "uint8[1, 4] y")),
    "uint8 compared": doubted(TYPE, graph(U8, "y = Equal(x, x)", returns="bool[n, 4] y")),
    "int8 added": doubted(TYPE, graph("int8[n, 4] x", "y = Add(x, x)", returns="int8[n, 4] y")),
    "int64 product": refused(TYPE, graph("int64[4, 4] x", "y = MatMul(x, x)", returns="int64[4, 4] y")),
    "integer Gemm": refused(TYPE, graph("int32[4, 4] x", "y = Gemm(x, x)", returns="int32[4, 4] y")),
    "integer PRelu": refused(TYPE, graph("int32[4, 4] x", "y = PRelu(x, x)", returns="int32[4, 4] y")),
    "integer Relu": refused(TYPE, graph("int32[4] x", "y = Relu(x)", returns="int32[4] y")),
    "any of bools": refused(TYPE, graph("bool[n, 4] x", "y = ReduceMax(x)", returns="bool[1, 1] y"), 20),
    "resized bools": refused(TYPE, graph("bool[n, 2, 8, 8] x", "y = Resize(x, , s)", HALF, "bool[] y")),
    "bfloat16 norm": refused(
        TYPE, graph("bfloat16[n, 4] x", "y = LpNormalization(x)", returns="bfloat16[] y"), 22
    ),
    "random doubles": refused(TYPE, graph(X, "d = RandomNormalLike<dtype = 11>(x) y = Cast<to = 1>(d)")),
    "float16 window": refused(
        TYPE, graph(X, "w = HannWindow<output_datatype = 10>(k) y = Cast<to = 1>(w)", "int64 k = {4}")
    ),
    "untyped output": refused(TYPE, graph(X, "y = Neg(x)", returns="y")),
    # Forms
    "dilated average": refused(
        FORM, graph(IMAGE, "y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2]>(x)"), 19
    ),
    "undilated pool": builds(graph(IMAGE, "y = MaxPool<kernel_shape = [2, 2], dilations = [1, 1]>(x)")),
    "pool over one axis": builds(graph("float[n, 2, 8] x", "y = MaxPool<kernel_shape = [2]>(x)")),
    "pool over four axes": refused(
        FORM, graph("float[1, 1, 2, 2, 2, 2] x", "y = MaxPool<kernel_shape = [1, 1, 1, 2]>(x)")
    ),
    "convolution over four axes": refused(FORM, graph("float[1, 1, 2, 2, 2, 2] x", "y = Conv(x, x)")),
    "cubic pool": refused(FORM, graph(IMAGE, "y = LpPool<kernel_shape = [2, 2], p = 3>(x)")),
    "norm with its mean": refused(FORM, graph(f"{X}, float[4] w", "y, mean = LayerNormalization(x, w)")),
    "batch norm in training": refused(
        FORM, graph(f"{X}, float[4] w", "y, m, v = BatchNormalization<training_mode = 1>(x, w, w, w, w)")
    ),
    "dropout in training": refused(FORM, graph(X, "y = Dropout(x, , on)", "bool on = {1}")),
    "dropout at rest": builds(graph(X, "y = Dropout(x, , on)", "bool on = {0}")),
    "capitals": refused(FORM, graph(X, 'y = Einsum<equation = "Bi,Bi->B">(x, x)')),
    "coupled gates": refused(
        FORM, graph(STEPS % (1, 1), "y = LSTM<hidden_size = 2, input_forget = 1>(x, w, r)")
    ),
    "batch first": doubted(FORM, graph(STEPS % (1, 1), "y = LSTM<hidden_size = 2, layout = 1>(x, w, r)")),
    "two activations": refused(
        FORM,
        graph(
            "float[3, n, 2] x, float[2, 2, 2] w",
            'y = RNN<hidden_size = 2, direction = "bidirectional", activations = ["Tanh", "Relu"]>(x, w, w)',
        ),
    ),
    "symmetric pixels": refused(FORM, resize('coordinate_transformation_mode = "half_pixel_symmetric"'), 19),
    "aspect ratio": refused(
        FORM,
        graph(
            IMAGE,
            'y = Resize<keep_aspect_ratio_policy = "not_larger", axes = [2, 3]>(x, , , s)',
            "int64[2] s = {4, 4}",
        ),
    ),
    "cubic resize": builds(resize('mode = "cubic"')),
    "cubic resize of channels": refused(FORM, resize('mode = "cubic"', "float[4] s = {1, 2, 2, 1}")),
    "linear resize of channels": builds(resize('mode = "linear"', "float[4] s = {1, 2, 2, 1}")),
    "linear resize of the batch": refused(FORM, resize('mode = "linear"', "float[4] s = {2, 1, 1, 1}")),
    "volume sampling": doubted(
        FORM, graph("float[1, 1, 4, 4, 4] x, float[1, 2, 2, 2, 3] at", "y = GridSample(x, at)"), 20
    ),
    "scatter that adds": refused(
        FORM, graph("float[4] x, int64[4, 1] at", 'y = ScatterND<reduction = "add">(x, at, x)')
    ),
    "scatter that replaces": builds(
        graph("float[4] x, int64[4, 1] at", 'y = ScatterND<reduction = "none">(x, at, x)')
    ),
    "squeeze of a size that is never 1": doubted(
        FORM, graph("float[n, 1] x", "d = Concat<axis = 0>(x, x) y = Squeeze(d)")
    ),
    "squeeze after the dynamic axis is gone": builds(graph(X, "r = ReduceSum(x, zero) y = Squeeze(r)", ZERO)),
    "dynamic eye": refused(FORM, graph(X, "y = EyeLike(x)")),
    "dynamic hardmax": refused(FORM, graph(X, "y = Hardmax<axis = 0>(x)")),
    "group norm of a matrix": refused(
        FORM, graph(f"{X}, float[4] w", "y = GroupNormalization<num_groups = 2>(x, w, w)"), 21
    ),
    "nine axes": refused(FORM, graph("float[1, 1, 1, 1, 1, 1, 2, 2] x", "y = Unsqueeze(x, zero)", ZERO)),
    "eight axes": builds(graph("float[1, 1, 1, 1, 1, 2, 2] x", "y = Unsqueeze(x, zero)", ZERO)),
    "attention with a cap": doubted(FORM, graph(HEADS, "y = Attention<softcap = 30.0>(x, k, v)"), 23),
    "attention with its scores": refused(
        FORM, graph(HEADS, "y, , , scores = Attention<TRT_decomposable = 1>(x, k, v)"), 23
    ),
    "attention in float32": doubted(FORM, graph(HEADS, "y = Attention(x, k, v)"), 23),
    "attention that may be taken apart": builds(
        graph(HEADS, "y = Attention<TRT_decomposable = 1>(x, k, v)"), 23
    ),
    "negative pads": builds(graph(X, "y = Pad(x, pads)", "int64[4] pads = {0, -1, 0, 0}")),
    "broadcast of opset 6": refused(FORM, graph(X, "y = Add(x, x)"), 6),
    "maximum of opset 6": refused(FORM, graph(X, "y = Max(x, x)"), 6),
    "vector times a batch": doubted(FORM, graph("float[4] x, float[2, 4, 3] w", "y = MatMul(x, w)")),
    "power pool over one axis": refused(FORM, graph("float[n, 2, 8] x", "y = LpPool<kernel_shape = [2]>(x)")),
    "affine activation": refused(
        FORM,
        graph(
            "float[3, n, 2] x, float[1, 2, 2] w",
            'y = RNN<hidden_size = 2, activations = ["Affine"]>(x, w, w)',
        ),
    ),
    "best of a vector": doubted(FORM, graph("float[4] x", "y = ArgMax(x)", returns="int64[1] y")),
    # Inputs that must be known
    "fed scales": refused("computed-input", graph(f"{IMAGE}, float[4] s", "y = Resize(x, , s)")),
    "depth of a dynamic size": refused(
        "computed-input",
        graph("int64[n] x", "depth = Shape(x) y = OneHot(x, depth, v)", "float[2] v = {0, 1}"),
    ),
    "fed axes": refused("computed-input", graph(f"{X}, int64[1] axes", "y = Unsqueeze(x, axes)")),
    "fed squeeze": refused("computed-input", graph("float[n, 1] x, int64[1] axes", "y = Squeeze(x, axes)")),
    "fed mode": refused("computed-input", graph(f"{X}, bool on", "y = Dropout(x, , on)")),
    "axes with a default": builds(
        graph(f"{X}, int64[1] axes", "y = ReduceSum(x, axes)", "int64[1] axes = {1}")
    ),
    "axes of a Constant": builds(graph(X, "axes = Constant<value_ints = [1]>() y = ReduceMean(x, axes)")),
    "axes from the rank": doubted(
        "computed-input",
        graph(X, "s = Shape(x) r = Shape(s) axes = Sub(r, one) y = ReduceSum(x, axes)", "int64[1] one = {1}"),
    ),
    "fed limits": builds(graph(f"{X}, float low", "y = Clip(x, low)")),
    # Control flow
    "squeeze of a dynamic axis": refused(
        "control-flow", choice(IS_ONE, "a = Squeeze(x, axes)", GATHERS % (0, 0))
    ),
    "squeeze of a fixed axis": doubted(
        "control-flow", choice(IS_ONE, "a = Squeeze(x, axes)", GATHERS % (1, 1))
    ),
    "ranks under a stored condition": builds(choice("", "a = Unsqueeze(x, zero)", f"{ZERO}, bool c = {{1}}")),
    "state that grows": refused("control-flow", loop("trips, ", "next = Concat<axis = 1>(state, x)")),
    "state that doubles": refused("control-flow", loop("trips, ", "next = Concat<axis = 1>(state, state)")),
    "state that grows by the batch": refused(
        "control-flow", loop("trips, ", "next = Concat<axis = 0>(state, x)")
    ),
    "state that shrinks once": refused("control-flow", loop("trips, ", "next = ReduceSum(state)")),
    "steady state": builds(loop("trips, ", "next = Neg(state)")),
    "counted scan output": builds(
        loop(
            "trips, ",
            "next = Neg(state) item = Abs(state)",
            results="z, y",
            gives="float[] next, float[] item",
        )
    ),
    # Quantization
    "symmetric": builds(quantized("int8 z = {0}")),
    "asymmetric uint8": refused("quantization", quantized("uint8 z = {128}")),
    "asymmetric through a cast": refused(
        "quantization", quantized("int32 k = {3}", before="z = Cast<to = 3>(k)")
    ),
    "one asymmetric channel": refused(
        "quantization", quantized("int8[4] z = {0, 0, 1, 0}", stored="float[4] s = {1, 1, 1, 1}, ")
    ),
    "no zero point": doubted(
        "quantization", graph(X, "q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", "float s = {0.1}")
    ),
    "fed scale": doubted("quantization", quantized("int8 z = {0}", f"{X}, float s", "")),
    "int16 codes": refused(TYPE, quantized("int16 z = {0}"), 21),
    "uint8 input dequantized": refused(
        "quantization", graph(U8, "y = DequantizeLinear(x, s)", "float s = {0.1}")
    ),
    "negative scale": refused("quantization", quantized("int8 z = {0}", stored="float s = {-0.1}, ")),
    # Sizes
    "unused sort": builds(graph("float[5000] x", "v, i = TopK(x, k) y = Neg(x)", "int64[1] k = {5000}")),
    "sort of a long axis": refused("size-limit", graph("float[5000] x", "k = Shape(x) y, i = TopK(x, k)")),
    "k as an attribute": refused("size-limit", graph("float[5000] x", "y, i = TopK<k = 4000>(x)"), 9),
}
