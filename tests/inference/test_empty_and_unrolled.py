"""Sequences, loops and empty tensors: the verdict and the shape at each size are onnxruntime's."""

import numpy as np
import onnxruntime
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import loads
from tests.versions import judged_by_the_target

LOOP = """
    n = Size(x)
    trips = Sub(n, three)
    last, all = Loop(trips, go, x) <body = b (int64 i, bool c, float[S] s) => (bool d, float[T] t, float[U] o) {{
        d = {again}
        t = {carried}
        o = {scanned}
    }}>
    {rest}
"""


def loop(again="Identity(c)", carried="Relu(s)", scanned="Relu(x)", rest="y = Relu(all)"):
    return LOOP.format(again=again, carried=carried, scanned=scanned, rest=rest)


BODIES = {
    "unbind": "s = SplitToSequence<keepdims = 0>(x, one)\n y = SequenceAt(s, zero)",
    "unbind in threes": "s = SplitToSequence<keepdims = 0>(x, three)\n y = SequenceAt(s, zero)",
    "lengths in a matrix": "l = Concat<axis = 0>(twos, twos)\n m = Unsqueeze(l, zeros)\n"
    "s = SplitToSequence(x, m)\n y = SequenceAt(s, zero)",
    "join no pieces": "t = Slice(x, twos, end)\n s = SplitToSequence(t)\n y = ConcatFromSequence<axis = 0>(s)",
    "stack uneven pieces": "s = SplitToSequence(x, three)\n y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
    "stack them last": "s = SplitToSequence(x, three)\n y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
    "join uneven pieces": "s = SplitToSequence(x, three)\n y = ConcatFromSequence<axis = 0>(s)",
    "join them across": "m = Unsqueeze(x, zeros)\n s = SplitToSequence<axis = -1>(m, three)\n"
    "y = ConcatFromSequence<axis = 0>(s)",
    "gather empty rows": "t = Slice(x, twos, end)\n a = Unsqueeze(t, zeros)\n i = Unsqueeze(twos, zeros)\n"
    "y = GatherND(a, i)",
    "no trips": loop(rest="y = Gather<axis = 1>(all, zero)"),
    "growing scan output": loop(carried="Concat<axis = 0>(s, x)", scanned="Relu(s)"),
    "state that runs out": loop(
        carried="Slice(s, twos, end)", scanned="Gather(s, zeros)", rest="y = Relu(last)"
    ),
    "break on the counter": loop(
        again="Less(i, one)", carried="Concat<axis = 0>(s, s)", rest="y = Relu(last)"
    ),
    "empty operand": "t = Slice(x, twos, end)\n a = Unsqueeze(x, zeros)\n"
    "b = Unsqueeze(t, zeros)\n y = Concat<axis = 0>(a, b)",
    "all operands empty": "t = Slice(x, twos, end)\n a = Unsqueeze(t, zeros)\n e = Slice(a, zeros, zeros, zeros)\n"
    "f = Transpose(e)\n y = Concat<axis = 1>(f, a)",
    "a wildcard beside a zero": "t = Slice(x, twos, end)\n n = Shape(t)\n m = Neg(twos)\n w = Div(m, twos)\n"
    "s = Concat<axis = 0>(n, w)\n y = Reshape<allowzero = 1>(t, s)",
    "norm of nothing": "t = Slice(x, twos, end)\n y = LayerNormalization(t, t)",
    "cropped away": 'y = Pad<mode = "edge">(x, crop)',
    "empty operand of another rank": "t = Slice(x, twos, end)\n m = Unsqueeze(t, zeros)\n"
    "r = SequenceConstruct(x)\n s = SequenceInsert(r, m)\n y = ConcatFromSequence<axis = 0>(s)",
    "as many bounds as axes": "s = Cast<to = 7>(x)\n y = Slice(x, s, s, zeros)",
}


@judged_by_the_target
@pytest.mark.parametrize("name", BODIES)
def test_each_size_gets_the_runtimes_verdict(name):
    model = build_model(f"""
        g (float[L] x) => (float[] y) <int64 zero = {{0}}, int64 one = {{1}}, int64 three = {{3}}, bool go = {{1}},
            int64[1] zeros = {{0}}, int64[1] twos = {{2}}, int64[1] end = {{99}}, int64[2] crop = {{-2, 1}}> {{
            {BODIES[name]}
        }}""")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    contract = onnxlint.input_contract(model)
    for size in range(1, 10):
        try:
            (result,) = session.run(None, {"x": np.zeros(size, np.float32)})
        except Exception:
            result = None
        assert onnxlint.lint(model, shapes={"x": (size,)}, target="cpu", select=["shapes", "kernels"]).ok == (
            result is not None
        ), size
        if result is None and ("pieces" in name or "them" in name):
            assert not contract.accepts({"x": (size,)})
        if result is not None and not name.endswith(("axes", "rank")):
            shape = onnxlint.infer(model, shapes={"x": (size,)}).to_dict()["tensors"]["y"]["shape"]
            # After no trips, only the runtime's optimiser knows how much it knows.
            assert shape == list(result.shape) or (shape == [0, None] and not result.size)
            assert contract.valid_shapes(size) == {"x": (size,)}


IF = """y = If(yes) <then_branch = a () => (float[] p) { p = Relu(x) },
                    else_branch = b () => (float[] q) { q = Concat<axis = 1>(x, x) }>"""


@pytest.mark.parametrize(
    ("body", "opset", "empty"),
    [
        (IF, 10, (0, 3)),
        (IF, 11, (0, 3)),
        ("y = Concat<axis = 0>(x, nothing)", 13, (0, 3)),
        ("y = Concat<axis = 0>(x, nothing)", 13, (0, 4)),
    ],
)
def test_what_the_loader_wants_to_agree(body, opset, empty):
    text = f"g (float[N, 3] x, bool yes) => (float[] y) {{ {body} }}"
    model = build_model(text, opset=opset, weights={"nothing": np.zeros(empty, np.float32)})
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (opset > 10 and empty == (0, 3))


@judged_by_the_target
@pytest.mark.parametrize("declared", ["", ", seq(float[3]) rows"])
def test_the_loader_knows_the_items_of_declared_sequences_only(declared):
    model = build_model(f"""
        g (float[3, 3] x) => (float[] y) <int64 zero = {{0}}{declared}> {{
            rows = SplitToSequence<keepdims = 0>(x)
            row = SequenceAt(rows, zero)
            y = Einsum<equation = "...a,...b">(row, x)
        }}""")
    assert onnxlint.lint(model, target="cpu").ok == loads(model) == (not declared)


def test_a_pad_whose_result_is_empty_needs_nothing_to_copy():
    model = build_model("""
        g (float[L] x) => (float[] y) <int64[1] zero = {0}, int64[1] two = {2}> {
            nothing = Slice(x, zero, zero)
            n = Shape(x)
            before = Div(n, two)
            after = Neg(before)
            pads = Concat<axis = 0>(before, after)
            padded = Pad<mode = "edge">(nothing, pads)
            y = Concat<axis = 0>(padded, x)
        }""")
    assert onnxlint.lint(model, target="cpu", dims={"L": (1, 9)}).ok


def test_only_a_constant_pad_is_fused_into_a_pool():
    model = build_model("""
        g (float[1, 1, 2] x) => (float[] y) <int64[6] pads = {0, 0, 0, 0, 0, 4}, int64[1] zero = {0},
                                              int64[1] last = {2}> {
            nothing = Slice(x, zero, zero, last)
            padded = Pad<mode = "edge">(nothing, pads)
            y = MaxPool<kernel_shape = [2]>(padded)
        }""")
    assert not onnxlint.lint(model, target="cpu").ok


def test_a_loop_that_does_not_run_loses_the_sizes_that_the_data_sets():
    model = build_model("""
        g (float[L] x) => (float[] y) <int64 three = {3}, int64 zero = {0}, bool go = {1}> {
            n = Size(x)
            trips = Sub(n, three)
            found = NonZero(x)
            all = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[] o) {
                d = Identity(c)
                o = Cast<to = 1>(found)
            }>
            y = Relu(all)
        }""")
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (result,) = session.run(None, {"x": np.ones(2, np.float32)})
    assert onnxlint.infer(model, shapes={"x": (2,)}).to_dict()["tensors"]["y"]["shape"] == list(result.shape)


@judged_by_the_target
@pytest.mark.parametrize(("empty", "works"), [((0,), False), ((0, 2, 1), True)])
def test_an_empty_operand_of_concat_may_only_have_more_axes(empty, works):
    model = build_model(
        "g (float[] x) => (float[] y) { y = Concat<axis = 0>(x, nothing) }",
        weights={"nothing": np.zeros(empty, np.float32)},
    )
    assert onnxlint.lint(model, target="cpu", shapes={"x": (1, 2)}).ok == works
    assert onnxlint.lint(model, target="cpu", shapes={"x": (1, 2)}, run="cpu", select=["runtime"]).ok == works


@judged_by_the_target
@pytest.mark.parametrize(("opset", "length", "works"), [(13, 2, True), (13, 3, False), (18, 2, False)])
def test_surplus_scales_pass_where_there_is_nothing_to_resize(opset, length, works):
    text = """
        g (float[] x) => (float[] y) <int64[1] two = {2}, int64[1] end = {99}, float[2] scales = {1, 3}> {
            rest = Slice(x, two, end)
            y = Resize(rest, "", scales)
        }"""
    model, sizes = build_model(text, opset=opset), {"target": "cpu", "shapes": {"x": (length,)}}
    assert onnxlint.lint(model, **sizes).ok == works
    assert onnxlint.lint(model, **sizes, run="cpu", select=["runtime"]).ok == works


@judged_by_the_target
@pytest.mark.parametrize(("stacks", "works"), [(0, False), (1, True)])
def test_stacking_passes_over_an_empty_tensor_with_fewer_axes_too(stacks, works):
    text = f"""g (float[2, 2, 4] x) => (float[] y) {{
        both = SequenceConstruct(nothing, x)
        y = ConcatFromSequence<axis = -1, new_axis = {stacks}>(both)
    }}"""
    model = build_model(text, weights={"nothing": np.zeros(0, np.float32)})
    assert onnxlint.lint(model, target="cpu").ok == works
    assert onnxlint.lint(model, target="cpu", run="cpu", select=["runtime"]).ok == works


@judged_by_the_target
def test_a_surplus_roi_passes_with_surplus_scales_where_there_is_nothing_to_resize():
    text = """g (float[] x) => (float[] y) <float[6] roi = {0, 0, 0, 1, 1, 1}, float[3] scales = {1, 2, 2}> {
        y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, scales)
    }"""
    model, sizes = build_model(text, opset=13), {"shapes": {"x": (2, 0)}, "target": "cpu"}
    assert onnxlint.lint(model, **sizes).ok
    assert onnxlint.lint(model, run="cpu", select=["runtime"], **sizes).ok


@judged_by_the_target
@pytest.mark.parametrize("width", [3, 6])
def test_the_loader_takes_sizes_from_an_empty_operand_of_concat(width):
    text = "g (float[N, W] x) => (float[] y) { both = Concat<axis = 0>(nothing, x)\n y = MatMul(both, w) }"
    model = build_model(text, weights={"nothing": np.zeros((0, width), np.float32), "w": (6, 2)})
    assert onnxlint.lint(model, target="cpu", shapes={"x": (2, 6)}).ok == loads(model) == (width == 6)
