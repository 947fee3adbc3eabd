"""A help fits its fault, and one cause gives one finding."""

import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.engine.rule import Example


def findings(text, weights=None, opset=18, **arguments):
    model = build_model(Example(text, weights=weights, opset=opset))
    select = ["shapes", "sizes", "types", "invalid-attribute", "kernel-limit"]
    return onnxlint.lint(model, target="cpu", select=select, **arguments).findings


def padded_conv(pads, shape="2, 3, 6, 6"):
    return f"""g (float[{shape}] x) => (float[A, B, C, D] y) <int64[8] pads = {{{pads}}}> {{
        [pad] p = Pad(x, pads)
        y = Conv(p, w)
    }}"""


CONV = {"w": (4, 3, 3, 3)}
CASES = {
    "pads in numpy's order": (padded_conv("0, 0, 0, 0, 2, 2, 1, 1"), CONV, "[0, 0, 2, 1, 0, 0, 2, 1]"),
    "pads in torch's order": (padded_conv("1, 1, 2, 2, 0, 0, 0, 0"), CONV, "[0, 0, 2, 1, 0, 0, 2, 1]"),
    "pads at any size": (padded_conv("0, 0, 0, 0, 1, 1, 1, 1", "N, 3, H, W"), CONV, "pair by pair"),
    "channels padded on purpose": (
        padded_conv("0, 1, 0, 0, 0, 1, 0, 0"),
        CONV,
        "`pad` changes the 3 channels to 5",
    ),
    "a list for a tensor": (
        """g (float[N] x, int64[1] a) => (seq(float[M]) y) {
            sizes = SequenceConstruct(a, a)
            y = SplitToSequence(x, sizes)
        }""",
        None,
        "join them into one",
    ),
    "a tensor for a list": (
        "g (float[N] x) => (int64 y) { y = SequenceLength(x) }",
        None,
        "SequenceConstruct",
    ),
    "scales by row": (
        """g (uint8[N, 5] x, uint8[5, 3] w, uint8 z, float s, float[5] rows) => (uint8[N, 3] y) {
            y = QLinearMatMul(x, s, z, w, rows, z, s, z)
        }""",
        None,
        "each column of the weight",
    ),
    "scales of another axis": (
        "g (int8[4, 8] x, float[4] s) => (float[4, 8] y) { y = DequantizeLinear(x, s) }",
        None,
        "fit axis 0",
    ),
    "scales of no axis": (
        "g (int8[4, 8] x, float[5] s) => (float[4, 8] y) { y = DequantizeLinear(x, s) }",
        None,
        "quantize again",
    ),
    "a condition for each sample": (
        """g (float[N] x, bool[N] flag) => (float[N] y) {
            y = If(flag) <then_branch = a () => (float[N] p) { p = Neg(x) },
                          else_branch = b () => (float[N] q) { q = Abs(x) }>
        }""",
        None,
        "reduce `flag` to one value",
    ),
    "SAME with dilations": (
        'g (float[1, 3, 8, 8] x) => (float[] y) { y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 2]>(x, w) }',
        CONV,
        "`pads`",
    ),
    "an unrolled loop": (
        """g (float[N, T, 4] x) => (float[N, 4] y) <int64 i = {0}, int64 j = {1}, int64 k = {2}> {
            a = Gather<axis = 1>(x, i)
            b = Gather<axis = 1>(x, j)
            c = Gather<axis = 1>(x, k)
            y = Sum(a, b, c)
        }""",
        None,
        "positions 0 to 2",
    ),
    "one fixed position": (
        "g (float[N, T, 4] x) => (float[N, 4] y) <int64 k = {2}> { y = Gather<axis = 1>(x, k) }",
        None,
        "position 2 is read",
    ),
    "a table that is outgrown": (
        """g (float[L] x) => (float[L, 8] y) <int64 zero = {0}, int64 one = {1}> {
            length = Size(x)
            positions = Range(zero, length, one)
            y = Gather(table, positions)
        }""",
        {"table": (16, 8)},
        "enlarge `table`",
    ),
    "paths that round differently": (
        """g (float[N, 1, L] x) => (float[N, 2, M] y) {
            [down] a = MaxPool<kernel_shape = [2], strides = [2]>(x)
            [up] b = MaxPool<kernel_shape = [1], strides = [2]>(x)
            y = Concat<axis = 1>(a, b)
        }""",
        None,
        "`down` and `up` round differently",
    ),
    "a length that was frozen after a recurrence": (
        """g (float[T, 1, 4] x) => (float[5, 2] y) <int64[2] target = {5, 2}> {
            states = GRU<hidden_size = 2>(x, w, r)
            y = Reshape(states, target)
        }""",
        {"w": (1, 6, 4), "r": (1, 6, 2)},
        "`dynamo=False`",
    ),
    "channels declared dynamic": (
        "g (float[N, C, 8, 8] x) => (float[N, 4, 6, 6] y) { y = Conv(x, w) }",
        CONV,
        "made for one size",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_help_fits(name):
    text, weights, expected = CASES[name]
    (finding,) = findings(text, weights)
    assert expected in finding.help


def test_heads_that_do_not_divide_are_one_error_in_any_number_of_layers():
    (finding,) = findings(
        """<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[N, T, 8] x) => (float[N, T, 8] y) {
            h = com.microsoft.Attention<num_heads = 3>(x, w, b)
            y = com.microsoft.Attention<num_heads = 3>(h, w, b)
        }""",
        {"w": (8, 24), "b": (24,)},
    )
    assert "`num_heads`" in finding.help


def test_an_empty_bound_is_one_error_that_names_its_cause():
    (finding,) = findings("""g (float[N, T] x) => (float[A, B] y, float[C, D] z) <int64[1] one = {1}> {
        [length] n = Shape<start = 1, end = 0>(x)
        last = Sub(n, one)
        [front] y = Slice(x, one, last, one)
        [back] z = Slice(x, last, one, one)
    }""")
    assert finding.help.startswith("`length` selects nothing")
    assert "the same cause breaks `back`" in finding.notes


PROJECTIONS = """g (float[N, 6] x, float[N, 6] other) => (float[N, 4] q, float[N, 4] k) {{
    [query] q = MatMul(x, a)
    [key] k = MatMul({}, b)
}}"""


def test_one_wrong_size_is_one_error_however_many_nodes_read_it():
    (finding,) = findings(PROJECTIONS.format("x"), {"a": (8, 4), "b": (8, 4)})
    assert (finding.node, finding.notes[-1]) == ("query", "the same cause breaks `key`")


@pytest.mark.parametrize(("source", "rows"), [("other", 8), ("x", 9)])
def test_two_causes_stay_two_errors(source, rows):
    found = findings(PROJECTIONS.format(source), {"a": (8, 4), "b": (rows, 4)})
    assert [item.node for item in found] == ["query", "key"]
