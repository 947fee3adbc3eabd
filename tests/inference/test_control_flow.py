"""If, Loop, Scan and local functions."""

import numpy as np
import onnx.parser
import pytest

from tests.inference.sketches import Runtime, disagreements
from tests.inference.support import HEADER, faults, inferred


def shape(result, name="y"):
    return str(result.tensors[name])


def loop(body, *, trips="n", initial="x", after="", carried="float[] s", results="float[] t"):
    """A loop over `s`, to be run `n` times: as often as `x` has rows."""
    outputs = "y, z" if "," in results else "y"
    return f"""
        g(float[rows, 4] x, bool go) => (float[] y) <int64[1] zero = {{0}}, int64 first = {{0}}, int64 three = {{3}}> {{
            sizes = Shape(x)
            n = Gather(sizes, first)
            row = ReduceSum(x, zero)
            none = SequenceEmpty()
            yes = Constant<value = bool {{1}}>()
            {outputs} = Loop({trips}, yes, {initial}) <body = b(int64 i, bool c, {carried}) => (bool d, {results}) {{
                {"" if "d =" in body else "d = Identity(c)"}
                {body}
            }}>
            {after}
        }}"""


GROWS = "t = Concat<axis = 0>(s, row)"
COLLECTS = {
    "initial": "none",
    "carried": "seq(float[]) s",
    "results": "seq(float[]) t",
    "after": "all = ConcatFromSequence<axis = 0>(y)",
}
LOOPS = {
    "steady": loop("t = Relu(s)"),
    "growing": loop(GROWS),
    "doubling": loop("t = Concat<axis = 1>(s, s)"),
    "swapping": loop("t = Transpose(s)"),
    "gaining-rank": loop("t = Unsqueeze(s, zero)"),
    "scan-output": loop("t = Relu(s) u = Gather(x, i)", results="float[] t, float[] u"),
    "past-the-end": loop("t = Relu(s) u = Gather(x, i)", trips="three", results="float[] t, float[] u"),
    "first-iteration-fault": loop("m = MatMul(s, x) t = Concat<axis = 1>(s, s)"),
    "second-iteration-fault": loop("m = Squeeze(s, zero)" + GROWS, initial="row"),
    "guarded-index": loop(
        """inside = Less(i, n)
        t = If(inside) <then_branch = a() => (float[] p) { r = Gather(x, i) p = Add(s, r) },
                        else_branch = e() => (float[] q) { q = Identity(s) }>""",
        trips="three",
    ),
    "first-iteration-differs": loop(
        """is_first = Equal(i, first)
        t = If(is_first) <then_branch = a() => (float[] p) { p = Concat<axis = 1>(s, s) },
                          else_branch = e() => (float[] q) { w = Concat<axis = 1>(x, x) q = Add(s, w) }>"""
    ),
    "collecting": loop("t = SequenceInsert(s, x)", **COLLECTS),
    "collecting-ragged": loop(
        "k = Unsqueeze(i, zero) p = Slice(x, zero, k) t = SequenceInsert(s, p)", **COLLECTS
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_agree_with_onnxruntime(name):
    model, runtime = onnx.parser.parse_model(HEADER + LOOPS[name]), Runtime()
    del model.graph.output[:]
    model.graph.output.extend(
        onnx.ValueInfoProto(name=output) for node in model.graph.node for output in node.output
    )
    for rows in range(1, 6):
        feed = {"x": np.ones((rows, 4), "float32"), "go": np.array(True)}
        assert list(disagreements(model, feed, runtime.run(model, feed))) == [], rows
    runtime.close()


def test_carried_sizes_are_followed_to_the_end():
    assert shape(inferred(LOOPS["steady"])) == "float32[rows, 4]"
    assert shape(inferred(LOOPS["growing"])) == "float32[2 * rows, 4]"
    assert shape(inferred(LOOPS["scan-output"]), "z") == "float32[rows, 4]"
    assert shape(inferred(LOOPS["collecting"]), "all") == "float32[rows * rows, 4]"


def test_a_loop_that_may_break_has_a_length_of_its_own():
    result = inferred(loop("d = Identity(go) t = Relu(s) u = Identity(row)", results="float[] t, float[] u"))
    assert result.to_dict()["tensors"]["z"]["shape"] == [None, 1, 4]


def test_items_of_a_ragged_sequence_are_not_taken_to_be_equal():
    text = LOOPS["collecting-ragged"].replace(
        "all =", "p0 = SequenceAt(y, first) p3 = SequenceAt(y, three) all ="
    )
    tensors = inferred(text).tensors
    assert tensors["p0"].shape[0] != tensors["p3"].shape[0]
    assert tensors["p0"].shape[1] == 4


def branches(condition, then, otherwise):
    return f"""
        g(float[rows, 4] x, bool go) => (float[] y) <int64 first = {{0}}, int64 one = {{1}}, int64[1] zero = {{0}}> {{
            sizes = Shape(x)
            rows = Gather(sizes, first)
            single = Equal(rows, one)
            y = If({condition}) <then_branch = a() => (float[] p) {{ p = {then} }},
                                 else_branch = b() => (float[] q) {{ q = {otherwise} }}>
        }}"""


def test_a_branch_is_checked_only_at_the_sizes_that_take_it():
    text = branches("single", "Squeeze(x, zero)", "Identity(x)")
    generic = inferred(text)
    assert (shape(generic), generic.requirements) == ("float32[rows, 4]", [])
    assert [str(assumption.condition) for assumption in generic.assumptions] == ["rows != 1"]
    assert shape(inferred(text, dims={"rows": 1})) == "float32[4]"
    assert faults(inferred(text, dims={"rows": 2})) == []


def test_a_fault_in_one_branch_names_the_way_there_and_spares_the_other():
    text = branches("go", "MatMul(x, x)", "Relu(x)")
    result = inferred(text, dims={"rows": 2})
    (violation,) = result.violations
    assert [str(choice) for choice in violation.choices] == ["`go` is true"]
    assert shape(result) == "float32[2, 4]"
    assert faults(inferred(text, dims={"rows": 2}, values={"go": False})) == []


def test_branches_must_agree_on_types_even_where_one_never_runs():
    assert faults(inferred(branches("single", "Shape(x)", "Relu(x)"), dims={"rows": 2})) == [
        "branch-type-mismatch"
    ]


SCAN = """
    g(float[4] start, float[batch, steps, 4] x, float[{length}, 4] other) => (float[] y) {{
        end, y = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_output_axes = [-1],
            body = b(float[] s, float[] p, float[] q) => (float[] t, float[] u) {{ t = {state} u = Mul(p, s) }}
        >(start, x, other)
    }}"""


def test_scan():
    assert shape(inferred(SCAN.format(length="steps", state="Add(s, q)"))) == "float32[batch, 4, steps]"
    assert faults(inferred(SCAN.format(length="steps", state="Add(s, p)"))) == ["scan-state-mismatch"]
    assert faults(inferred(SCAN.format(length=3, state="Add(s, q)"), dims={"steps": 2})) == [
        "scan-length-mismatch"
    ]


FUNCTIONS = """
    <domain: "local", opset_import: ["": 21]>
    join <along: int = 0> (a, b) => (c) { c = Concat<axis: int = @along>(a, b) }
    <domain: "local", overload: "turned", opset_import: ["": 21]>
    join (a, b) => (c) { c = Transpose(a) }
    <domain: "local", opset_import: ["": 21]>
    total (a, axes) => (c) { c = ReduceSum(a, axes) }
    <domain: "local", opset_import: ["local": 1]>
    endless (a) => (c) { c = local.endless(a) }"""


def calling(call):
    return inferred(
        f"g(float[n, 4] x, float[n, 3] w) => (float[] y) <int64[1] last = {{1}}> {{ y = {call} }}{FUNCTIONS}"
    )


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("local.join(x, x)", "[2 * n, 4]"),
        ("local.join<along = 1>(x, w)", "[n, 7]"),
        ("local.join:turned(x, x)", "[4, n]"),
        ("local.total(x, last)", "[n, 1]"),
        ("local.total(x)", "[1, 1]"),
    ],
)
def test_functions(call, expected):
    assert shape(calling(call)) == f"float32{expected}"


def test_a_fault_in_a_function_gives_its_path():
    (violation,) = calling("local.join(x, w)").violations
    assert violation.kind == "concat-mismatch"
    assert [node.op_type for node in violation.step.scope.path] == ["join"]


def test_a_recursive_function_is_followed_once_and_leaves_its_output_unknown():
    inference = calling("local.endless(x)")
    assert inference.gaps == []
    assert inference.main.results[0].shape is None
