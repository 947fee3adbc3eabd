"""Each limit of a kernel, and its near miss, is held against the real provider."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnxlint
from onnxlint.engine.examples import build_model
from scripts.node_variants import Sample
from scripts.sweep_kernels import errors_in, failures
from tests.versions import judged_by_the_target


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def u8(*shape):
    return ones(*shape, dtype="uint8")


def floats(*values):
    return np.array(values, "float32")


def ints(*values):
    return np.array(values, "int64")


def node(op_type, *inputs, opset=19, outputs=(True,), **attributes):
    shapes = [None if array is None else f"{array.dtype}{array.shape}" for array in inputs]
    return Sample(f"{op_type} {opset} {shapes} {attributes}", op_type, opset, attributes, inputs, outputs)


def resize(*scales, dtype="float32", **attributes):
    return node("Resize", ones(*[2] * len(scales), dtype=dtype), None, floats(*scales), **attributes)


def scatter(op_type, dtype, reduction):
    indices = ints([0]) if op_type == "ScatterND" else ints(0)
    return node(op_type, ones(4, dtype=dtype), indices, ones(1, dtype=dtype), reduction=reduction)


def recurrent(op_type, dtype="float32", **attributes):
    weight = ones(1, {"RNN": 2, "GRU": 6, "LSTM": 8}[op_type], 2, dtype=dtype)
    return node(op_type, ones(3, 1, 2, dtype=dtype), weight, weight, **attributes)


def same_pool(op_type, size, **others):
    return node(op_type, ones(1, 1, size), kernel_shape=[2], strides=[3], auto_pad="SAME_UPPER", **others)


def grid_sample(rank, **others):
    return node("GridSample", ones(*[2] * rank), ones(*[2] * (rank - 1), rank - 2), **others)


def blocked(scale, **attributes):
    return node("DequantizeLinear", u8(2, 32), ones(*scale), opset=21, **attributes)


def linear_attention(decay, **attributes):
    packed = [ones(1, 2, 4)] * 3
    return node(
        "LinearAttention",
        *packed,
        None,
        decay,
        opset=27,
        outputs=(True, True),
        q_num_heads=2,
        kv_num_heads=2,
        **attributes,
    )


def ngrams(**changes):
    tables = {
        "pool_int64s": [1, 2, 3, 4],
        "ngram_counts": [0, 2],
        "ngram_indexes": [0, 1, 2],
        "max_skip_count": 0,
    }
    return node(
        "TfIdfVectorizer", ints(1, 2), mode="TF", min_gram_length=1, max_gram_length=2, **tables | changes
    )


IMAGE, VECTOR, ROW = ones(1, 2, 4, 4), ones(2), ones(1, 2)
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}
EVERYWHERE = [
    *(
        resize(*scales, mode="linear")
        for scales in [(2,), (2, 1, 1, 1), (1, 2, 2, 2), (1, 2, 2, 1), (2, 2, 2)]
    ),
    *(resize(*scales, mode="cubic") for scales in [(1, 2, 2), (1, 2, 2, 1), (1, 0.5, 0.5, 1), (1, 1, 2, 2)]),
    *(node("Resize", IMAGE, None, None, ints(n, 2, 8, 8), mode="linear") for n in (1, 2)),
    *(resize(2, 2, mode=mode, antialias=1) for mode in ("nearest", "linear")),
    *(resize(2, 2, mode=mode, exclude_outside=1) for mode in ("linear", "cubic")),
    resize(1, 1, 2, 2, mode="cubic", dtype="uint8"),
    resize(1, 2, 2, 1, mode="linear", dtype="uint8", antialias=1),
    resize(2, 2, keep_aspect_ratio_policy="not_larger"),
    *(node("Resize", ROW, roi, floats(1, 2), **CROP) for roi in (ones(2), ones(4), ones(4, dtype="float64"))),
    *(node("Upsample", ones(1, 2, 2), floats(1, 2, 2), opset=9, mode=mode) for mode in ("linear", "nearest")),
    *(
        scatter(op_type, dtype, reduction)
        for op_type in ("ScatterND", "ScatterElements")
        for dtype in ("float32", "float16", "int64", "bool")
        for reduction in ("add", "max")
    ),
    node("MatMulInteger", u8(2, 3), u8(3, 4), u8(2)),
    *(node("MatMulInteger", u8(2, 3), u8(5, 3, 4), u8(), u8(*shape)) for shape in [(4,), (5, 1, 4), (1,)]),
    node("QLinearMatMul", u8(2, 3), ones(2), u8(2), u8(3, 4), ones(), u8(), ones(), u8()),
    *(node("ConvInteger", u8(1, 1, 3, 3), u8(2, 1, 2, 2), u8(), u8(count)) for count in (1, 2)),
    blocked((2, 2), block_size=16),
    blocked((32,)),
    node("QuantizeLinear", VECTOR, ones(), u8(), opset=21, output_dtype=3),
    recurrent("GRU"),
    *(recurrent(op_type, hidden_size=2, clip=0.0) for op_type in ("RNN", "GRU", "LSTM")),
    *(recurrent("GRU", hidden_size=2, activations=names) for names in (["Relu"], ["relu"] * 2, ["Gelu"] * 2)),
    *(recurrent("RNN", hidden_size=2, activations=names) for names in (["relu"], ["Relu"] * 2)),
    recurrent("LSTM", "float64", hidden_size=2),
    node("BatchNormalization", IMAGE, *[VECTOR] * 4, outputs=(True, False, False)),
    node("BatchNormalization", ones(1, 2, 1, 1, 1, 1), *[VECTOR] * 4),
    *(node("InstanceNormalization", ones(batch, 2, 2, 1, 1, 1), VECTOR, VECTOR) for batch in (1, 2)),
    node("LayerNormalization", ROW, VECTOR, stash_type=0),
    node("LayerNormalization", ROW, VECTOR, stash_type=11, outputs=(True, True)),
    node("RMSNormalization", ROW, VECTOR, opset=23, stash_type=10),
    *(node("LpNormalization", ROW, p=power) for power in (1, 3)),
    *(node("LRN", IMAGE, size=size) for size in (2, 3)),
    *(node("LRN", ones(*[2] * rank), size=3) for rank in (3, 5)),
    node("MeanVarianceNormalization", IMAGE, axes=[5, 1]),
    *(grid_sample(rank, opset=opset) for rank in (3, 4, 5) for opset in (16, 20)),
    grid_sample(5, opset=20, mode="cubic"),
    *(node("RoiAlign", IMAGE, ones(1, 4), ints(0), sampling_ratio=ratio) for ratio in (-1, 0)),
    *(same_pool("MaxPool", size) for size in (5, 6)),
    *(same_pool("AveragePool", 6, opset=opset) for opset in (17, 19)),
    same_pool("MaxPool", 6, outputs=(True, True)),
    *(
        node("MaxPool", ones(1, 1, size), kernel_shape=[3], dilations=[3], auto_pad="SAME_UPPER")
        for size in (3, 5)
    ),
    *(node("Resize", ones(2, 0), None, None, ints(2, size)) for size in (0, 3)),
    node("GlobalMaxPool", ones(1, 1, 2, 2, 2, 2)),
    *(node("Cast", ints(1), to=1, saturate=saturate) for saturate in (0, 1)),
    *(node("Sum", ROW, VECTOR, opset=opset) for opset in (7, 8)),
    node("CumSum", VECTOR, ints(0), reverse=2),
    node("Gelu", ones(), opset=20),
    node("Dropout", VECTOR, ones(), np.array(True)),
    *(node("ReduceSum", ones(2, 0), ints(1), keepdims=keep) for keep in (0, 1)),
    *(node("ReduceMax", ones(2, 0, dtype="bool"), ints(axis), opset=20) for axis in (0, 1)),
    node("Einsum", ROW, ones(3, 1, 2), equation="...i,...i->..."),
    *(node("Einsum", array, equation="...i->i") for array in (ROW, VECTOR)),
    node("Squeeze", ROW, None),
    node("Split", VECTOR, outputs=(True, True), num_outputs=2),
    *(node("ConstantOfShape", ints(2), value=numpy_helper.from_array(fill)) for fill in (ones(), ones(1))),
    node("Pad", VECTOR, ints(1, 1), ones(2)),
    node("Trilu", ROW, ints(0, 0)),
    node("STFT", ones(1, 16, 1), np.array(2)),
    node("DFT", ones(1, 1), opset=17, axis=2),
    *(node("EyeLike", ROW, dtype=dtype) for dtype in (-1, 1)),
    *(node("Attention", *[IMAGE] * 3, opset=23, scale=scale) for scale in (0.0, 0.5)),
    *(
        node("Attention", *[IMAGE] * 3, opset=23, **attribute)
        for attribute in ({"q_num_heads": -1}, {"softcap": -1.0}, {"softmax_precision": 11})
    ),
    *(
        node("Attention", *[IMAGE] * 3, opset=23, outputs=(True,) * 4, qk_matmul_output_mode=mode)
        for mode in (0, 3)
    ),
    node("ReduceSum", ROW, ones(0, 1, dtype="int64"), noop_with_empty_axes=1),
    *(node("Reshape", ones(0, 3), ints(3, 0), allowzero=flag) for flag in (1, 2)),
    node("Reshape", ones(2, 3), ints(0, -1), allowzero=2),
    *(node("Tile", ones(0, 2**29), ints(1, times)) for times in (2, 3)),
]
ON_THE_CPU = [
    *(node("TensorScatter", ones(1, 4, 1), ones(1, 2, 1), ints(start), opset=24) for start in (2, 3)),
    *(
        node(
            "MaxUnpool",
            ones(1, 1, 2),
            ones(1, 1, 2, dtype="int64"),
            ints(1, 1, size),
            kernel_shape=[2],
            strides=[2],
        )
        for size in (3, 4)
    ),
    *(node("GridSample", ones(1, 1, size, 2), ones(1, 2, 2, 2)) for size in (0, 1)),
    *(node("QuantizeLinear", VECTOR, ones(1), opset=21, axis=0, block_size=size) for size in (0, 2)),
    *(linear_attention(ones(1, 2, size), update_rule="gated") for size in (2, 3, 4)),
    *(linear_attention(ones(1, 2, 2), update_rule=rule) for rule in ("linear", "gated_delta", "other")),
    ngrams(),
    ngrams(pool_int64s=[1, 1, 3, 4]),
    ngrams(pool_int64s=[1, 2, 3]),
    ngrams(ngram_counts=[0, 6]),
    ngrams(ngram_indexes=[0, 1, -1]),
    ngrams(max_skip_count=-1),
    *(ngrams(weights=[0.5] * count) for count in (2, 3)),
]
# A kernel is built for every node, whether or not its branch is taken.
IN_A_BRANCH = [
    *(node("Upsample", ROW, floats(1, scale), opset=9) for scale in (0.5, 2)),
    *(node("LRN", IMAGE, size=size) for size in (0, 3)),
    *(recurrent("GRU", hidden_size=size) for size in (-1, 5)),
    node("ReverseSequence", ROW, ints(1), batch_axis=0, time_axis=0),
    node("Add", ROW, ones(3)),
    node("Split", VECTOR, opset=11, outputs=(True, True), split=[3, -1]),
    node("SpaceToDepth", ROW, blocksize=2),
    node("SpaceToDepth", IMAGE, blocksize=3),
    node("STFT", ones(1, 1, 16, 1), np.array(2), None, np.array(4)),
]
# The kernels take these, so they fail only where the loader knows the shapes.
ONLY_AT_LOAD = [
    node("Pad", ROW, ints(1, 2, 1, 2), None, ints(0, 0)),
    node("Pad", ROW, ints(1, 1), None, ones(1, dtype="int32")),
    node("RoiAlign", ones(1, 2, 3, 3, 3), ones(1, 4), ints(0)),
    node("CenterCropPad", ones(3, 3), ints(2)),
    node("NegativeLogLikelihoodLoss", ones(3, 5), ints(0, 0, 0), ones(5, 1), reduction="none"),
    node("SoftmaxCrossEntropyLoss", ones(3, 5), ints(0), reduction="none"),
    node("Conv", ones(1, 2, 6), ones(1, 2, 3), strides=[1, 1]),
    node("Einsum", VECTOR, ROW, equation="...i,...i->..."),
    node("Split", VECTOR, outputs=(True, True)),
    node("DFT", ones(1, 4, 2), onesided=1),
    node("Flatten", ROW, opset=9, axis=-1),
    node("ArgMax", ones()),
]


def disagreements(cases, provider, **form):
    observed = list(failures(cases, provider, **form))
    predicted = [errors_in(case, provider, **form) for case in cases]
    wrong = [(c.name, o, p) for c, o, p in zip(cases, observed, predicted, strict=True) if bool(o) != bool(p)]
    return wrong, sum(map(bool, observed))


@judged_by_the_target
@pytest.mark.parametrize("provider", ["cpu", "cuda"])
def test_it_is_an_error_exactly_where_the_provider_fails(provider, request, monkeypatch):
    if provider == "cuda":
        monkeypatch.setenv("LD_LIBRARY_PATH", str(request.getfixturevalue("cuda_stand_in")))
    wrong, failed = disagreements(EVERYWHERE + ONLY_AT_LOAD, provider)
    assert wrong == []
    assert 60 < failed < len(EVERYWHERE) - 20


@judged_by_the_target
def test_limits_of_kernels_that_only_the_cpu_has():
    assert disagreements(ON_THE_CPU, "cpu") == ([], 14)


@judged_by_the_target
def test_a_branch_that_is_not_taken_fails_only_by_what_is_checked_on_loading():
    assert disagreements(IN_A_BRANCH, "cpu", untaken=True) == ([], 7)


@pytest.mark.parametrize(
    "case",
    [
        node("Conv", ones(1, 1, 6), ones(1, 1, 3), pads=[-1, 0]),
        node("ConvTranspose", ones(1, 1, 3), ones(1, 1, 3), output_padding=[1]),
        node("ConvTranspose", ones(1, 1, 3), ones(1, 1, 3), output_shape=[7]),
    ],
    ids=lambda case: case.name,
)
def test_what_older_releases_run_is_an_error_only_in_the_newest(case):
    model = case.model(stored=True, declared=True)
    assert [onnxlint.lint(model, runtime_version=version).ok for version in ("1.20", "1.32")] == [True, False]


@judged_by_the_target
def test_a_breach_that_the_loader_cannot_see_is_no_error():
    assert disagreements(ONLY_AT_LOAD, "cpu", declared=False) == ([], 0)


@judged_by_the_target
def test_limits_of_kernels_that_the_stand_in_cannot_run():
    def transposed(size, **attributes):
        return node("ConvTranspose", ones(1, 2, size), ones(2, 2, 3), strides=[2], **attributes)

    cases = [
        *(transposed(4, dilations=[3], output_padding=[extra]) for extra in (1, 2)),
        *(transposed(size, output_shape=[2]) for size in (0, 1)),
        *(transposed(0, output_padding=[extra]) for extra in (0, 1)),
        *(node("Conv", ones(1, 2, size), ones(2, 2, 3), auto_pad="SAME_UPPER") for size in (0, 1)),
        node("ConvInteger", u8(1, 2, 0), u8(2, 2, 3), auto_pad="SAME_LOWER"),
        node("Pad", ones(), ints()),
    ]
    assert disagreements(cases, "cpu") == ([], 6)


def limits(text, opset=21, **arguments):
    report = onnxlint.lint(build_model(f"g {text}", opset=opset), **arguments)
    return [(item.rule, item.severity) for item in report.findings if item.severity != "info"]


def test_a_baked_batch_size_of_a_linear_resize_enters_the_contract():
    text = """(float[N, 2, 4, 4] x) => (y) <int64[4] sizes = {1, 2, 8, 8}>
        { y = Resize <mode = "linear"> (x, , , sizes) }"""
    assert "error" not in dict(limits(text, dims={"N": 1})).values()
    assert ("kernel-limit", "error") in limits(text, dims={"N": 2})


@pytest.mark.parametrize(
    ("opset", "dims", "severities"),
    [
        (22, {"T": (1, 9)}, ["error"]),
        (22, {}, ["warning"]),
        (22, {"T": 9}, []),
        (21, {"T": (1, 9)}, ["info"]),
    ],
)
def test_a_limit_of_one_provider_at_some_sizes_follows_the_placement(opset, dims, severities):
    text = """g (float[1, 3, T] x) => (y)
        { y = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [1], strides = [2]> (x) }"""
    findings = onnxlint.lint(build_model(text, opset=opset), dims=dims, select=["kernel-limit"]).to_dict()[
        "findings"
    ]
    assert [item["severity"] for item in findings] == severities
    assert all(item["witness"]["x"][2] in (2, 4, 6, 8) for item in findings)


def test_what_follows_a_limit_is_still_checked():
    text = "(float[2, 3] x) => (y) { a = LpNormalization <p = 3> (x) y = MatMul(a, a) }"
    assert {"kernel-limit", "matmul-inner-mismatch"} <= dict(limits(text)).keys()


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Cast <to = 1, saturate = 0> (x) y = Relu(a)",
        "a = LpNormalization <p = 3> (x) y = Shape(a)",
        'y = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [1, 1], strides = [2, 2]> (x)',
    ],
)
def test_a_node_that_optimizations_may_replace_is_a_warning(nodes):
    text = f"(float[1, 16, 4, 4] x) => (y) {{ {nodes} }}"
    assert limits(text, target="cpu", select=["kernel-limit"]) == [("kernel-limit", "warning")]


@pytest.mark.parametrize(
    ("axis", "scale", "found"), [(0, "2, 32", []), (1, "32, 2", [("kernel-limit", "error")])]
)
def test_cuda_takes_blocks_that_fuse_into_a_matmul(axis, scale, found):
    text = f"""(float[1, 32] x, int8[32, 32] w, float[{scale}] s) => (y)
        {{ d = DequantizeLinear <axis = {axis}, block_size = 16> (w, s) y = MatMul(x, d) }}"""
    assert limits(text, target="cuda", select=["kernel-limit"]) == found


SCAN = """(float[2, 3] x) => (y) {{
    rows = {source}(x)
    y = Scan <num_scan_inputs = 1, {extra}
        body = b (float{shape} row) => (float{shape} out) {{ out = Neg(row) }}> (rows)
}}"""
SCALER = "ai.onnx.ml.Scaler <offset = [0.0], scale = [2.0]>"


@pytest.mark.parametrize(
    ("source", "shape", "extra", "found"),
    [
        (SCALER, "[]", "", [("kernel-limit", "error")]),
        (SCALER, "[?]", "", []),
        ("Relu", "[]", "", []),
        ("Relu", "[]", "scan_input_directions = [2],", [("invalid-attribute", "error")]),
        ("Relu", "[]", "scan_output_directions = [0, 1],", [("invalid-attribute", "error")]),
    ],
)
def test_scan_needs_directions_and_ranks(source, shape, extra, found):
    text = SCAN.format(source=source, shape=shape, extra=extra)
    assert limits(text, select=["kernel-limit", "invalid-attribute"]) == found


TWO_RESULTS = "(float[2] p, float[2] q) { p = Relu(x) q = Neg(x) }"


@pytest.mark.parametrize(
    ("call", "severity"),
    [
        (f"If(c) <then_branch = a () => {TWO_RESULTS}, else_branch = b () => {TWO_RESULTS}>", "error"),
        (f"If(yes) <then_branch = a () => {TWO_RESULTS}, else_branch = b () => {TWO_RESULTS}>", "warning"),
        (f"Scan(x, rows) <num_scan_inputs = 1, body = b (float[2] s, float[2] e) => {TWO_RESULTS}>", "error"),
        (
            "Loop(n, yes, x) <body = b (int64 i, bool go, float[2] s) => (bool more, float[2] p, float[2] q) "
            "{ more = Identity(go) p = Relu(s) q = Neg(s) }>",
            "error",
        ),
    ],
)
@pytest.mark.parametrize("outputs", ['"", z', 'z, ""', "z, w"])
def test_control_flow_must_name_every_output(call, severity, outputs):
    text = f"""(float[2] x, float[3, 2] rows, bool c) => (y) <int64 n = {{3}}, bool yes = {{1}}>
        {{ {outputs} = {call} y = Abs(z) }}"""
    assert limits(text, select=["kernel-limit"]) == [("kernel-limit", severity)] * ('""' in outputs)


@pytest.mark.parametrize(
    ("middle", "rule"),
    [
        ('ScatterElements<reduction = "add">(narrow, places, narrow)', "kernel-limit"),
        ("Pad(narrow, pads)", "missing-kernel"),
    ],
)
def test_casts_beside_a_node_do_not_rescue_it(middle, rule):
    text = f"""g (float[2] x) => (float[] y) <int64[2] places = {{0, 1}}, int64[2] pads = {{1, 1}}> {{
        narrow = Cast<to = {5 if "Pad" in middle else 10}>(x)
        changed = {middle}
        y = Cast<to = 1>(changed)
    }}"""
    model = build_model(text, opset=17)
    assert [
        finding.rule for finding in onnxlint.lint(model, target="cpu").findings if finding.severity == "error"
    ] == [rule]
    assert not onnxlint.lint(model, target="cpu", run="cpu", select=["runtime"]).ok


def test_instance_normalization_takes_an_empty_axis_only_from_the_caller():
    """onnxruntime crashes on the other kind, so it is not asked."""
    text = """
        g (float[1, 2, L] x) => (float[1, 2, M] y) <float[2] w = {1, 1}, int64[1] one = {1}, int64[1] two = {2}> {
            rest = Slice(x, one, two, two)
            y = InstanceNormalization(SOURCE, w, w)
        }"""
    computed, fed = (build_model(text.replace("SOURCE", name)) for name in ("rest", "x"))
    assert not onnxlint.lint(computed, target="cpu", dims={"L": (1, 9)}).ok
    assert onnxlint.lint(computed, target="cpu", dims={"L": (2, 9)}).ok
    assert onnxlint.lint(fed, target="cpu", shapes={"x": (1, 2, 0)}).ok
