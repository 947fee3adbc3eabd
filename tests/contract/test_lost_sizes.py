"""Sizes that plain symbols cannot follow, held against onnxruntime."""

import numpy as np
import pytest

import onnxlint
from onnxlint import limits
from onnxlint.engine.examples import build_model
from tests.inference import support

GRID = """
    g (float[L] x) => (float[a, b] y) <float half = {0.5}> {
        n = Shape(x)
        real = Cast<to = 1>(n)
        root = ROOT
        side = Cast<to = 7>(root)
        target = Concat<axis = 0>(side, side)
        [grid] y = Reshape(x, target)
    }
"""
SCALED = """
    g (float[L] x) => (float[a] y) <float scale = {0.7}, int64[1] zero = {0}> {
        n = Shape(x)
        real = Cast<to = 1>(n)
        less = Mul(real, scale)
        rounded = Round(less)
        end = Cast<to = 7>(rounded)
        head = Slice(x, zero, end)
        rows = Slice(table, zero, end)
        y = Add(head, rows)
    }
"""
NARROW = """
    g (float[L] x) => (float[a] y) {
        n = Shape(x)
        small = Cast<to = 3>(n)
        back = Cast<to = 7>(small)
        y = ConstantOfShape(back)
    }
"""
LETTERBOX = """
    g (float[1, 1, H, W] x) => (float[1, 1, a, b] y) <float side = {8}, float[2] ones = {1, 1}, int64[1] two = {2}> {
        sides = Shape<start = 2>(x)
        real = Cast<to = 1>(sides)
        longer = ReduceMax(real)
        ratio = Div(side, longer)
        ratios = Expand(ratio, two)
        scales = Concat<axis = 0>(ones, ratios)
        small = Resize(x, , scales)
        y = MaxPool<kernel_shape = [1, 1]>(small)
    }
"""
HALVING = """
    g (float[L] x) => (float[a, b] y) <bool go = {1}, int64[2] rows = {-1, 3}, int64[1] zero = {0},
                                       int64[1] end = {9999}, int64[1] two = {2}, int64 step = {16}> {
        n = Size(x)
        trips = Div(n, step)
        [halve] rest = Loop(trips, go, x) <body = b (int64 i, bool c, float[s] state) => (bool d, float[t] next) {
            d = Identity(c)
            next = Slice(state, zero, end, zero, two)
        }>
        [thirds] y = Reshape(rest, rows)
    }
"""


def runs(model):
    return lambda *shape: support.runs(model, x=np.ones(shape, np.float32))


def errors(model, **arguments):
    return [item for item in onnxlint.lint(model, **arguments).findings if item.severity == "error"]


def long_sum(pieces):
    cuts = "".join(f"s{i} = Constant<value_ints = [{4 * i}]>()\n" for i in range(pieces + 1))
    slices = "".join(f"p{i} = Slice(x, s{i}, s{i + 1})\n" for i in range(pieces))
    joined = ", ".join(f"p{i}" for i in range(pieces))
    return f"g (float[L] x) => (float[L] y) {{ {cuts} {slices} all = Concat<axis = 0>({joined})\n y = Add(x, all) }}"


@pytest.mark.parametrize(
    "text",
    [
        GRID.replace("ROOT", "Sqrt(real)"),
        GRID.replace("ROOT", "Pow(real, half)"),
        SCALED,
        NARROW,
        long_sum(45),
    ],
    ids=["sqrt", "pow", "scale", "int8", "long"],
)
def test_the_contract_agrees_with_the_runtime_at_every_size(text):
    model = build_model(text, weights={"table": (100,)})
    works, contract = runs(model), onnxlint.input_contract(model)
    working = [size for size in range(1, 300) if works(size)]
    assert 0 < len(working) < 299
    assert not contract.to_dict()["limitations"]
    for size in range(1, working[-1], 7):
        assert contract.valid_shapes(size) == {"x": (min(n for n in working if n >= size),)}
    (finding,) = errors(model, dims={"L": (working[0], 299)})
    assert not works(*finding.witness["x"])


def test_a_formula_is_no_expression_in_json():
    entry = onnxlint.infer(build_model(GRID.replace("ROOT", "Sqrt(real)"))).to_dict()["tensors"]["y"]
    assert entry["shape"] == [None, None]
    assert entry["data_shape"] == ["int(sqrt(float(L)))"] * 2


def test_a_scale_that_is_computed_from_sizes_is_followed():
    model = build_model(LETTERBOX)
    works, contract = runs(model), onnxlint.input_contract(model)
    for shape in [(1, 1, height, width) for height in (1, 2, 3, 40) for width in (1, 8, 9, 17, 25)]:
        assert contract.accepts({"x": shape}) == works(*shape)
    assert errors(model, dims={"H": (2, 4), "W": (2, 17)})
    assert not errors(model, dims={"H": (2, 4), "W": (2, 16)})


def test_what_is_lost_is_sampled_and_said():
    model = build_model(HALVING)
    works, contract = runs(model), onnxlint.input_contract(model)
    described = contract.to_dict()
    assert described["axes"]["L"]["condition"] == "undecided"
    assert "`thirds` was checked at" in described["limitations"][0]
    assert all(works(*contract.valid_shapes(size)["x"]) for size in (1, 8, 20, 70))
    (warning,) = onnxlint.lint(model).findings
    assert (warning.severity, warning.node) == ("warning", "thirds")
    assert not works(*warning.witness["x"])


def test_a_failure_between_the_ends_of_a_range_is_found_by_sampling():
    model = build_model(HALVING)
    works = runs(model)
    assert works(17) and works(24)
    (finding,) = errors(model, dims={"L": (17, 24)})
    assert finding.witness == {"x": (19,)}
    assert not errors(model, dims={"L": (17, 18)})


def test_what_stays_undecided_at_concrete_sizes_is_listed(monkeypatch):
    monkeypatch.setattr(limits, "UNROLLED_STEPS", 0)
    report = onnxlint.lint(build_model(HALVING), shapes={"x": (64,)})
    assert not report.findings
    assert [item.reason.partition(",")[0] for item in report.skipped] == ["`thirds` was not checked"]


def test_a_node_that_only_the_smallest_size_decides_is_not_said_to_be_checked():
    text = """
        g (float[L] x) => (float[L] y) {
            n = Shape(x)
            real = Cast<to = 1>(n)
            log = Log(real)
            again = Exp(log)
            rounded = Cast<to = 7>(again)
            zeros = ConstantOfShape(rounded)
            y = Add(zeros, x)
        }
    """
    (skipped,) = onnxlint.lint(build_model(text), dims={"L": (1, 9)}).skipped
    assert "and 1 other node were not checked" in skipped.reason


def test_a_last_node_that_a_lost_size_stops_is_listed():
    model = build_model("""
        g (float[L, 3] x) => (float[] y) <int64 three = {3}, bool go = {1}, int64[1] flat = {-1}> {
            n = Size(x)
            trips = Sub(n, three)
            row = Reshape(x, flat)
            all = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[] o) {
                d = Identity(c)
                o = Relu(row)
            }>
            turned = Transpose(all)
            [last] y = Squeeze(turned)
        }""")
    (skipped,) = onnxlint.lint(model, shapes={"x": (1, 3)}).skipped
    assert "`last`" in skipped.reason


def test_a_sequence_of_mixed_ranks_whose_items_are_not_followed_is_listed():
    model = build_model("""g (float[300] x, float[2, 2] other) => (float[] y) {
        pieces = SplitToSequence(x)
        mixed = SequenceInsert(pieces, other)
        [join] y = ConcatFromSequence<axis = 0>(mixed)
    }""")
    assert [item.reason.partition(",")[0] for item in onnxlint.lint(model).skipped] == [
        "`join` was not checked"
    ]


def test_joining_items_of_sizes_that_may_differ_is_listed():
    model = build_model("""g (float[2, 300] x, float[3, 1] other) => (float[] y) {
        pieces = SplitToSequence<axis = 1>(x)
        mixed = SequenceInsert(pieces, other)
        [join] y = ConcatFromSequence<axis = 1>(mixed)
    }""")
    (skipped,) = onnxlint.lint(model, shapes={"x": (2, 300)}).skipped
    assert "`join`" in skipped.reason


def test_a_lost_size_may_be_the_zero_that_concat_passes_over():
    model = build_model("""
        g (float[L, 2] x) => (float[] y)
        <int64 three = {3}, int64 one = {1}, int64[1] two = {2}, int64[1] zero = {0}, int64[1] back = {-1}> {
            pieces = SplitToSequence(x, three)
            second = SequenceAt(pieces, one)
            rest = Slice(second, two, zero, zero, back)
            y = Concat<axis = 1>(rest, x)
        }""")
    assert runs(model)(4, 2)
    assert not errors(model)


def test_a_rank_that_is_lost_at_a_special_size_only_is_listed():
    model = build_model("""
        g (float[L] x) => (float[] y) <int64 three = {3}, bool go = {1}, bool[1] keep = {1}> {
            n = Size(x)
            trips = Sub(n, three)
            shape = Shape(x)
            unranked = Compress(shape, keep)
            row = Reshape(x, unranked)
            all = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[] o) {
                d = Identity(c)
                o = Relu(row)
            }>
            [turn] y = Transpose<perm = [1, 0]>(all)
        }""")
    assert any(
        item.reason.startswith("`turn` was not checked where the Loop")
        for item in onnxlint.lint(model).skipped
    )


def test_a_size_that_passes_through_float16_is_followed_while_it_is_exact():
    model = build_model("""
        g (float[L] x) => (float[L] y) {
            n = Shape(x)
            half = Cast<to = 10>(n)
            root = Sqrt(half)
            side = Cast<to = 7>(root)
            zeros = ConstantOfShape(side)
            y = Add(zeros, x)
        }""")
    assert runs(model)(1) and not runs(model)(9)
    assert not errors(model, shapes={"x": (1,)})
    assert errors(model, shapes={"x": (9,)})
    assert onnxlint.lint(model, shapes={"x": (2049,)}).skipped


LOGARITHM = """
    g (float[L, 3] x) => (float[] y) <int64[1] zero = {{0}}, int64[2] rows = {{0, -1}}, bool go = {{1}}> {{
        n = Shape<end = 1>(x)
        real = Cast<to = 1>(n)
        log = Log(real)
        end = Cast<to = 7>(log)
        {rest}
    }}
"""


def test_a_reshape_that_a_lost_size_of_zero_would_stop_is_listed():
    rest = "head = Slice(x, zero, end)\n [last] y = Reshape(head, rows)"
    model = build_model(LOGARITHM.format(rest=rest))
    assert runs(model)(3, 3) and not runs(model)(2, 3)
    (skipped,) = onnxlint.lint(model, shapes={"x": (2, 3)}).skipped
    assert "`last`" in skipped.reason


def test_a_reshape_that_fails_unless_a_lost_size_is_zero_is_listed():
    rest = """head = Slice(x, zero, end)
        kept = Shape<end = 1>(head)
        tail = Constant<value_ints = [2, -1]>()
        target = Concat<axis = 0>(kept, tail)
        [last] y = Reshape(head, target)"""
    model = build_model(LOGARITHM.format(rest=rest))
    assert not runs(model)(9, 3)
    (skipped,) = onnxlint.lint(model, shapes={"x": (9, 3)}).skipped
    assert "`last`" in skipped.reason


def test_what_a_loop_stacks_is_unknown_where_a_lost_size_may_keep_it_from_running():
    rest = """trips = Squeeze(end)
        y = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[] o) {
            d = Identity(c)
            o = Relu(x)
        }>"""
    entry = onnxlint.infer(build_model(LOGARITHM.format(rest=rest))).to_dict()["tensors"]["y"]
    assert entry["shape"] == [None, None, 3]


def test_an_empty_operand_says_nothing_of_one_whose_rank_is_lost():
    model = build_model("""
        g (float[L, 4] x) => (float[] y) <int64[3] zeros = {0, 0, 0}> {
            nothing = ConstantOfShape(zeros)
            squeezed = Squeeze(x)
            unranked = Concat<axis = 1>(squeezed, nothing)
            joined = Concat<axis = 1>(unranked, nothing)
            y = Add(joined, x)
        }""")
    assert runs(model)(2, 4)
    assert not errors(model)
