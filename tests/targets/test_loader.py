"""What onnxruntime refuses on loading alone, held against it."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from scripts.load_sessions import outcome
from tests.inference.support import loads, runs
from tests.versions import judged_by_the_target

pytestmark = judged_by_the_target

MOST, LEAST = 2**63 - 1, -(2**63)


@pytest.mark.parametrize("end", [MOST, LEAST])
@pytest.mark.parametrize("reader", ["MatMul(back, w)", "Relu(back)"])
def test_it_misreads_a_backward_slice_to_the_largest_integer(end, reader):
    text = f"""g (float[N, 4] x) => (float[] y) <int64[1] last = {{-1}}, int64[1] end = {{{end}}}> {{
        [flip] back = Slice(x, last, end, last, last)
        y = {reader}
    }}"""
    model = build_model(text, weights={"w": (4, 3)})
    report = onnxlint.lint(model, target="cpu", select=["shapes"])
    assert report.ok == loads(model) == (end == LEAST or "Relu" in reader)
    assert all("`flip`" in finding.help for finding in report.findings)


@pytest.mark.parametrize("operands", ["one, x", "x, one"])
def test_it_takes_the_first_size_of_an_einsum_index(operands):
    text = f"""g (float[N, 4] x, float[N, 1] one) => (float[] y) {{
        scaled = Einsum<equation = "ab,ab->ab">({operands})
        y = MatMul(scaled, w)
    }}"""
    model = build_model(text, weights={"w": (4, 3)})
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (operands == "x, one")


@pytest.mark.parametrize(
    "source",
    [
        "LayerNormalization(x, scale)",
        "SimplifiedLayerNormalization(x, scale)",
        "com.microsoft.Gelu(x)",
        "com.microsoft.FastGelu(x)",
        "com.microsoft.QuickGelu(x)",
        "com.microsoft.BiasGelu(x, scale)",
        "com.microsoft.SkipLayerNormalization<epsilon = 0.1>(x, x, scale)",
        "com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, x, scale)",
    ],
)
@pytest.mark.parametrize("other", ["x", "scale"])
def test_it_knows_shapes_after_its_own_operators(source, other):
    text = f"""g (float[N, 2, 4] x) => (float[] y) {{
        made = {source}
        y = Einsum<equation = "...a,...b">(made, {other})
    }}"""
    model = build_model(text, opset=13, weights={"scale": (4,)})
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (other == "x")


@pytest.mark.parametrize("declared", ["2", "2, 1"])
def test_it_holds_the_body_of_a_batched_scan_to_its_ranks(declared):
    text = f"""g (float[1, 2] start, float[1, 5, 2] xs) => (float[1, 2] y) {{
        y = Scan("", start, xs) <num_scan_inputs = 1,
            body = b (float[{declared}] s, float[2] x) => (float[2] t) {{ t = Neg(x) }}>
    }}"""
    model = build_model(text, opset=8)
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (declared == "2")


@pytest.mark.parametrize("length", [7, 8])
def test_it_loses_the_rank_after_an_output_shape_below_the_input(length):
    text = f"""g (float[N, 2, 8] x) => (float[] y) {{
        grown = ConvTranspose<output_shape = [{length}]>(x, w)
        y = ConvTranspose<dilations = [2]>(grown, w)
    }}"""
    model = build_model(text, opset=12, weights={"w": (2, 2, 1)})
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (length == 8)


@pytest.mark.parametrize("opset", [10, 11])
def test_before_opset_11_it_takes_one_branchs_shape_for_both(opset):
    text = """g (float[N, 4] x) => (float[] y) <int64[1] flat = {-1}, bool never = {0}> {
        either = If(never) <
            then_branch = a () => (float[] p) { p = Relu(x) },
            else_branch = b () => (float[] q) { target = Concat<axis = 0>(flat) q = Reshape(x, target) }>
        y = Transpose<perm = [0]>(either)
        z = Concat<axis = 0>(either, w)
    }"""
    model = build_model(text, opset=opset, weights={"w": (3,)})
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (opset == 11)


@pytest.mark.parametrize("stale", ["a", "b"])
def test_a_stale_annotation_is_not_taken_for_its_misreading(stale):
    text = f"""g (float[N, 4] x) => (float[] y, float[] back)
    <int64[1] last = {{-1}}, int64[1] end = {{{MOST}}}, float[N, 5] {stale}> {{
        back = Slice(x, last, end, last, last)
        a = Relu(x)
        b = Relu(a)
        y = MatMul(b, w)
    }}"""
    model = build_model(text, weights={"w": (4, 3)})
    assert onnxlint.lint(model, target="cpu").ok and loads(model)


@pytest.mark.parametrize("scale", [1, 3])
def test_it_reads_outer_constants_in_a_subgraph(scale):
    text = f"""g (float[N, 4] x, bool go) => (float[] y) <float[2] scales = {{1, {scale}}}> {{
        y = If(go) <then_branch = a () => (float[] wide) {{ wide = Upsample(x, scales) }},
                    else_branch = b () => (float[] same) {{ same = Relu(x) }}>
    }}"""
    model = build_model(text, opset=9)
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (scale == 1)


@pytest.mark.parametrize("operands", ["one, x", "x, one"])
def test_an_if_sets_aside_the_size_that_it_misread(operands):
    text = f"""g (float[2, 4] x, float[2, 1] one) => (float[] y) <int64 least = {{0}}> {{
        count = Size(x)
        go = Greater(count, least)
        y = If(go) <then_branch = a () => (float[] sum) {{ sum = Einsum<equation = "ab,ab->b">({operands}) }},
                    else_branch = b () => (float[] same) {{ same = Relu(x) }}>
    }}"""
    model = build_model(text)
    runs = outcome(model.SerializeToString(), "cpu", True, run=True)["error"] is None
    assert onnxlint.lint(model, target="cpu").ok == runs == (operands == "x, one")


@pytest.mark.parametrize(
    ("source", "opset", "length", "is_refused"),
    [
        ("MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)", 17, 3, True),
        ("MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)", 22, 3, False),
        ("MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)", 17, 3, False),
        ('AveragePool<kernel_shape = [3], pads = [1, 1], auto_pad = "VALID">(x)', 17, 3, True),
        ('ConvTranspose<strides = [2], auto_pad = "SAME_UPPER">(x, tap)', 17, 9, False),
        ("PRelu(one, x)", 17, 5, True),
        ("PRelu(x, one)", 17, 5, False),
    ],
)
def test_it_works_out_another_size_than_the_kernel_gives(source, opset, length, is_refused):
    text = (
        f"g (float[N, 2, 5] x, float[N, 2, 1] one) => (float[] y) {{ [odd] h = {source}\n y = MatMul(h, w) }}"
    )
    model = build_model(text, opset=opset, weights={"w": (length, 2), "tap": (2, 2, 1)})
    report = onnxlint.lint(model, target="cpu", select=["shapes"])
    assert report.ok == loads(model) == (not is_refused)
    assert all("`odd`" in finding.help for finding in report.findings if finding.severity == "error")


@pytest.mark.parametrize(
    ("last", "is_refused"),
    [
        ("Shape<start = -1>(item)", True),
        ("Identity(given)", True),
        ("Gather(sides, zero)", False),
        ("Shape<start = -1>(x)", False),
    ],
)
def test_it_takes_resize_sizes_of_an_unknown_length_for_none(last, is_refused):
    text = f"""g (float[N, 4] x, int64[K] given) => (float[] y) <int64 first = {{0}}, int64[1] zero = {{0}}> {{
        items = SequenceConstruct(x)
        item = SequenceAt(items, first)
        sides = Shape(item)
        rows = Shape<end = 1>(x)
        last = {last}
        sizes = Concat<axis = 0>(rows, last)
        y = Resize(x, , , sizes)
    }}"""
    model = build_model(text, opset=19)
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (not is_refused)


@pytest.mark.parametrize("opset", [15, 16])
def test_it_has_no_shape_for_an_old_comparison(opset):
    text = """g (float[N, 4] x, float[3] three, bool go) => (float[] y) {
        high = GreaterOrEqual(x, x)
        real = Cast<to = 1>(high)
        y = If(go) <then_branch = a () => (float[] sum) { sum = Add(real, three) },
                    else_branch = b () => (float[] same) { same = Relu(x) }>
    }"""
    model = build_model(text, opset=opset)
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (opset == 15)


@pytest.mark.parametrize(
    ("source", "severities"),
    [
        ("Relu(x)", []),
        ("MeanVarianceNormalization<axes = [0]>(x)", ["error"]),
        ("Reshape(x, given)", ["warning"]),
    ],
)
def test_a_scan_needs_it_to_know_the_rank_of_the_bodys_results(source, severities):
    text = f"""g (float[3, 2] x) => (float[] y) <int64[2] both = {{3, 2}}, bool[2] all = {{1, 1}}> {{
        given = Compress(both, all)
        rows = {source}
        y = Scan<num_scan_inputs = 1, body = b (float[] row) => (float[] out) {{ out = Relu(row) }}>(rows)
    }}"""
    model = build_model(text)
    findings = onnxlint.lint(model, target="cpu", select=["kernel-limit"]).findings
    assert [finding.severity for finding in findings] == severities
    assert (outcome(model.SerializeToString(), "cpu", False, run=True)["error"] is None) == (not severities)


@pytest.mark.parametrize(
    ("source", "severity"),
    [("SequenceAt(items, first)", "error"), ("Relu(x)", "warning")],
    ids=["blind", "seeing"],
)
def test_a_wrong_annotation_is_an_error_where_it_is_believed(source, severity):
    text = f"""g (float[2, 4] x) => (float[] y) <int64 first = {{0}}, float[8] h> {{
        items = SequenceConstruct(x)
        h = {source}
        [turn] y = Transpose<perm = [1, 0]>(h)
    }}"""
    model = build_model(text)
    (finding,) = onnxlint.lint(model, target="cpu", select=["declared-shape-mismatch"]).findings
    assert finding.severity == severity
    assert (
        any("refuses `turn`" in note for note in finding.notes) == (not loads(model)) == (severity == "error")
    )


def test_it_forgets_an_annotation_that_it_sees_through():
    text = """g (float[N, 4] x) => (float[] y) <float[N, 5] h> {
        h = Relu(x)
        y = Concat<axis = 0>(h, empty)
    }"""
    model = build_model(text, weights={"empty": (0, 3)})
    assert onnxlint.lint(model, target="cpu").ok and loads(model)


@pytest.mark.parametrize(("dtype", "warns"), [("int64", True), ("double", True), ("float16", False)])
def test_the_fusion_of_a_layer_norm_swallows_a_cast(dtype, warns):
    text = f"""g ({dtype}[N, 4] x) => (float[] y) <float two = {{2}}, float tiny = {{1e-5}}> {{
        real = Cast<to = 1>(x)
        mean = ReduceMean<axes = [-1]>(real)
        centred = Sub(real, mean)
        squares = Pow(centred, two)
        variance = ReduceMean<axes = [-1]>(squares)
        safe = Add(variance, tiny)
        spread = Sqrt(safe)
        normal = Div(centred, spread)
        scaled = Mul(normal, scale)
        y = Add(scaled, bias)
    }}"""
    model = build_model(text, opset=13, weights={"scale": (4,), "bias": (4,)})
    findings = onnxlint.lint(model, target="cpu", select=["kernel-limit"]).findings
    assert [finding.severity for finding in findings] == ["warning"] * warns
    assert loads(model, optimised=False) and loads(model) != warns


FROZEN_BRANCHES = """
    g (float[N, 4] x, bool c) => (float[] y) <bool always = {{1}}, int64 zero = {{0}}{notes}> {{
        h = Relu(x)
        shape = Shape(h)
        rows = Gather(shape, zero)
        filled = Greater(rows, zero)
        y = If({condition}) <then_branch = a () => ({result} p) {{ p = Neg(x) }},
                             else_branch = b () => ({result} q) {{ q = Abs(x) }}>
    }}"""


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("result", ["float[1, 4]", "float[1, ?]", "float[1, 5]", "float[M, 4]"])
@pytest.mark.parametrize(
    ("condition", "notes"), [("c", ""), ("filled", ""), ("always", ""), ("filled", ", float[1, 4] h")]
)
def test_an_if_sets_room_aside_by_what_its_branches_declare(condition, notes, result, rows):
    model = build_model(FROZEN_BRANCHES.format(condition=condition, result=result, notes=notes))
    report = onnxlint.lint(model, target="cpu", shapes={"x": (rows, 4)})
    assert report.ok == runs(model, x=np.ones((rows, 4), np.float32), c=np.array(True))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "n = Shape(w)\n m = Abs(n)\n z = ConstantOfShape(m)\n s = Shape(z)\n taken = Greater(s, one)",
            "Relu(r)",
        ),
        (
            "k = Greater(one, one)\n taken = If(k) <then_branch = d () => (bool[1] e) { e = Identity(c) },"
            "else_branch = f () => (bool[1] h) { h = Equal(one, one) }>",
            "Relu(r)",
        ),
        ("taken = Not(c)", "Shape(r)"),
    ],
    ids=["folded shape", "folded if", "unread"],
)
def test_an_if_that_the_optimiser_removes_sets_no_room_aside(before, after):
    model = build_model(f"""
        g (float[N, 4] x, float[2] w, bool[1] c) => (y) <int64[1] one = {{1}}> {{
            {before}
            r = If(taken) <then_branch = a () => (float[1, 4] p) {{ p = Neg(x) }},
                           else_branch = b () => (float[1, 4] q) {{ q = Abs(x) }}>
            y = {after}
        }}""")
    assert runs(model, x=np.ones((3, 4), np.float32), w=np.ones(2, np.float32), c=np.array([True]))
    assert onnxlint.lint(model, target="cpu", shapes={"x": (3, 4)}, select=["shapes", "sizes"]).ok


@pytest.mark.parametrize(
    "pattern",
    [
        *r"(?=a)a (?<!a)b (?<n>a) (a)\1 \12 \\1 (?u)\w+ (?iu)a (?i)a (?s:a) a\Z".split(),
        *r"[(?=] [^](?=] [[:alpha:](?=] \(?= \Q(?=\E".split(),
        *r"[\u4e00-\u9fff]+ [\x{4e00}-\x{9fff}]+ [\\u] [\12(?=] a++ \++ [*+]+ a+?".split(),
    ],
)
def test_it_compiles_patterns_as_re2_does(pattern):
    model = build_model('g (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "a">(x) }', opset=20)
    model.graph.node[0].attribute[0].s = pattern.encode()
    assert onnxlint.lint(model, target="cpu").ok == loads(model)


@pytest.mark.parametrize("shape", ["N, 1", "1, N", "N"])
def test_a_string_normalizer_needs_a_first_axis_that_is_fixed(shape):
    model = build_model(f'g (string[{shape}] x) => (string[] y) {{ y = StringNormalizer<locale = "C">(x) }}')
    assert onnxlint.lint(model, target="cpu", dims={"N": 1}).ok == loads(model) == (shape != "N, 1")


@pytest.mark.parametrize(("more", "stored"), [("", "v"), (", float[1] k", "k")])
def test_a_body_input_that_is_fed_has_no_default(more, stored):
    model = build_model(f"""
        g (float[1] x) => (float[] y) <int64 n = {{2}}, bool go = {{1}}> {{
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[1] v{more}) => (bool d, float[1] o)
                                <float[1] {stored} = {{1}}> {{ d = Identity(c)\n o = Neg(v) }}>
        }}""")
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (stored == "k")


@pytest.mark.parametrize(("opset", "dtype"), [(10**12, 1), (18, 49)])
def test_a_number_that_onnx_cannot_take_breaks_no_check(opset, dtype):
    model = build_model('g (float[2] x, float[3] w) => (float y) { y = Einsum<equation = "i,i">(x, w) }')
    model.opset_import[0].version, model.graph.input[1].type.tensor_type.elem_type = opset, dtype
    report = onnxlint.lint(model)
    assert report.findings
    assert not [item for item in report.skipped if " raised " in item.reason]


def test_it_takes_index_tuples_that_it_misreads_as_empty():
    model = build_model(f"""
        g (bool[9, 2] m, float[2, 9] x) => (float[] y) <int64[1] last = {{-1}}, int64[1] end = {{{MOST}}}> {{
            found = NonZero(m)
            rows = Transpose(found)
            swapped = Slice(rows, last, end, last, last)
            y = GatherND(x, swapped)
        }}""")
    assert runs(model, m=np.ones((9, 2), bool), x=np.ones((2, 9), np.float32))
    assert onnxlint.lint(model, target="cpu").ok
