import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import runs

FILTER = """
    g (float[{size}] scores, int64[50] ids) => (float[K] y)
    <float least = {{0.5}}, int64[1] five = {{5}}, int64[1] zero = {{0}}, int64 eos = {{2}},
     int64[2] fours = {{-1, 4}}> {{
        {mask}
        [filter] kept = Compress(scores, mask)
        {rest}
    }}
"""
NMS = """
    g (float[1, N, 4] boxes, float[1, 1, N] scores) => (int64[K] y)
    <int64 first = {0}, int64 most = {9}, float t = {0.5}> {
        [nms] found = NonMaxSuppression(boxes, scores, most, tTHRESHOLD)
        y = Gather(found, first)
    }
"""
FIRST = "y = Gather(kept, zero)"


def found(rest, mask="mask = Greater(scores, least)", size=50, weights=None, **arguments):
    model = build_model(FILTER.format(rest=rest, mask=mask, size=size), weights=weights)
    return onnxlint.lint(model, select=["sizes", "shapes"], **arguments)


@pytest.mark.parametrize(
    ("rest", "says"),
    [
        (FIRST, "when `filter` finds no true element"),
        (
            "flat = Squeeze(kept)\n y = Softmax<axis = 0>(flat)",
            "when `filter` finds exactly one true element",
        ),
        (
            "each = SplitToSequence(kept)\n y = ConcatFromSequence<axis = 0>(each)",
            "when `filter` finds no true element",
        ),
        ("y = Reshape(kept, five)", "unless `filter` finds exactly 5 true elements"),
        ("y, at = TopK(kept, five)", "when `filter` finds fewer than 5 true elements"),
        (
            "n = Shape(kept)\n w = Slice(table, zero, n)\n y = Add(kept, w)",
            "when `filter` finds more than 10 true elements",
        ),
        (
            "rows = Reshape(kept, fours)\n y = ReduceMax<keepdims = 0>(rows)",
            "unless `filter` finds a count of true elements with count % 4 == 0",
        ),
    ],
)
def test_the_message_names_the_count(rest, says):
    findings = found(rest, weights={"table": (10,)}).findings
    assert [(item.severity, item.message) for item in findings] == [("warning", f"the model fails {says}")]


def test_a_model_that_no_count_suits_is_an_error():
    findings = found(
        "head = Reshape(kept, five)\n y = Add(kept, table)\n z = Relu(head)", weights={"table": (7,)}
    ).findings
    assert "error" in {item.severity for item in findings}


def test_a_guard_for_the_empty_case_is_seen():
    rest = """n = Size(kept)\n any = Cast<to = 9>(n)
        y = If(any) <then_branch = a () => (float[1] p) { p = Gather(kept, zero) },
                     else_branch = b () => (float[K] q) { q = Identity(kept) }>"""
    assert not found(rest).findings


def test_a_constant_mask_is_counted():
    assert not found(
        FIRST, mask="mask = Identity(flags)", size=500, weights={"flags": np.arange(500) % 2 == 0}
    ).findings


@pytest.mark.parametrize(
    "mask", ["mask = Equal(ids, eos)", "top = ReduceMax(scores)\n mask = Equal(scores, top)"]
)
def test_a_search_for_a_token_or_a_maximum_is_an_info(mask):
    assert [item.severity for item in found(FIRST, mask=mask).findings] == ["info"]


def test_suppression_finds_nothing_only_with_a_threshold_on_scores():
    assert not onnxlint.lint(build_model(NMS.replace("THRESHOLD", "")), select=["sizes"]).findings
    (finding,) = onnxlint.lint(build_model(NMS.replace("THRESHOLD", ", t")), select=["sizes"]).findings
    assert finding.message == "the model fails when `nms` finds no detection"


def test_named_sizes_are_not_vouched_for_where_the_data_decides():
    assert not found(FIRST, size="N").skipped
    assert "depends on the data" in found(FIRST, size="N", dims={"N": (1, 64)}).skipped[0].reason


FLATTENED_IF = """n = Size(kept)\n {test}
    [pick] either = If(many) <then_branch = a () => (float[] p) {{ p = Identity(kept) }},
                       else_branch = b () => (float[] q) {{ q = Unsqueeze(kept, zero) }}>
    [last] y = Softmax<axis = 1>(either)"""


@pytest.mark.parametrize(
    ("test", "says"),
    [
        ("many = Less(n, eos)", "fewer than 2 true elements"),
        ("many = Equal(n, eos)", "a count of true elements with count"),
    ],
)
def test_both_ranks_after_an_if_on_a_count_are_checked(test, says):
    (finding,) = found(FLATTENED_IF.format(test=test)).findings
    assert finding.node == "last"
    assert says in finding.message


def test_a_rank_that_the_data_decides_is_listed():
    report = found(FLATTENED_IF.format(test="top = ReduceMax(scores)\n many = Greater(top, least)"))
    assert not report.findings
    assert [item.reason for item in report.skipped] == [
        "`last` was not checked, as the shape that `pick` (If) gives depends on the data"
    ]


@pytest.mark.parametrize(
    "rest",
    [
        "flat = Squeeze(kept)\n [last] y = Softmax<axis = 0>(flat)",
        """top = ReduceMax(scores)\n high = Greater(top, least)
        y = If(high) <then_branch = a () => (int64[] p) { [last] p = Gather(zero, eos) },
                      else_branch = b () => (int64[] q) { q = Identity(zero) }>""",
        "first = Slice(ids, zero, five)\n k = ReduceMax(first)\n [last] y, at = TopK(scores, k)",
    ],
    ids=["count", "branch", "value"],
)
def test_every_way_in_which_the_data_decides_is_listed_at_named_sizes(rest):
    reasons = [item.reason for item in found(rest, size="N", dims={"N": 8}).skipped]
    assert "whether the named sizes get past `last` depends on the data" in reasons


def test_picking_from_an_empty_axis_fails_for_any_count_but_none():
    rest = """rows = Unsqueeze(kept, zero)\n none = Slice(rows, zero, zero)
        best = ArgMax<axis = 0>(none)\n y = Cast<to = 1>(best)"""
    assert [item.message for item in found(rest).findings] == [
        "the model fails whenever `filter` finds any true element"
    ]


PLACES = """
    g (float[H, 5] x) => (float[] y) <int64[4] pads = {{2, 0, 0, 0}}, float[1, 1] one = {{1}}> {{
        [find] at = NonZero(x)
        places = Cast<to = 1>(at)
        {rest}
    }}
"""
MIRRORED = '[last] y = Pad<mode = "reflect">(places, pads)'


def test_a_fault_that_finding_nothing_avoids_is_no_error():
    model = build_model(PLACES.format(rest=MIRRORED))
    assert runs(model, x=np.zeros((3, 5), np.float32))
    assert not runs(model, x=np.ones((3, 5), np.float32))
    report = onnxlint.lint(model, shapes={"x": (3, 5)}, select=["shapes", "sizes"])
    (finding,) = report.findings
    assert (finding.severity, finding.node) == ("warning", "last")
    assert "the model gets past this only where `find` finds nothing" in finding.notes
    assert "get past `last` depends on the data" in report.skipped[0].reason


@pytest.mark.parametrize(
    "sizes", [{"shapes": {"x": (2, 5)}}, {"dims": {"H": (2, 9)}}], ids=["shape", "range"]
)
def test_a_named_size_at_which_finding_nothing_runs_is_no_error(sizes):
    model = build_model("""
        g (float[H, 5] x) => (float[] y) <int64[4] pads = {2, 0, 0, 0}, int64[1] zero = {0}> {
            sums = ReduceSum<keepdims = 0>(x, zero)
            mask = Cast<to = 9>(sums)
            [find] kept = Compress<axis = 1>(x, mask)
            [last] y = Pad<mode = "reflect">(kept, pads)
        }""")
    assert runs(model, x=np.zeros((2, 5), np.float32))
    assert not runs(model, x=np.ones((2, 5), np.float32))
    report = onnxlint.lint(model, select=["shapes", "sizes"], **sizes)
    (finding,) = report.findings
    assert (finding.severity, finding.node) == ("warning", "last")
    assert "the model gets past this only where `find` finds nothing" in finding.notes
    assert "get past `last` depends on the data" in report.skipped[0].reason


@pytest.mark.parametrize(
    "rest",
    [
        "y = Concat<axis = 1>(places, one)",
        MIRRORED.replace("y =", "z =") + "\n y = Gather<axis = 1>(z, pads)",
    ],
    ids=["load", "other"],
)
def test_finding_nothing_excuses_neither_the_loader_nor_another_node(rest):
    model = build_model(PLACES.format(rest=rest))
    assert not runs(model, x=np.zeros((3, 5), np.float32))
    assert "error" in {item.severity for item in onnxlint.lint(model, target="cpu").findings}
