"""Indices that the data picks are followed to where they are used, one coordinate at a time."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import runs

GRAPH = """
    g (float[2, 8] scores, float[1, 8, 4] boxes, float[2, {width}] x) => (float[] y)
    <int64[1] zeros = {{0}}, int64[1] ones = {{1}}, int64[1] twos = {{2}}, int64 one = {{1}}, int64 most = {{8}},
     int64[2] back = {{1, 0}}, int64[1] end = {{99}}> {{
        mask = NonZero(scores)
        rows = Transpose(mask)
        {rest}
    }}
"""
ACROSS = "\n y = Gather<axis = 1>(x, at)"
USES = {
    "mask": "y = GatherND(x, rows)",
    "written": "v = GatherND(scores, rows)\n y = ScatterND(x, rows, v)",
    "first rows": "some = Slice(rows, zeros, end)\n y = GatherND(x, some)",
    "swapped": "t = Transpose(x)\n swapped = Gather<axis = 1>(rows, back)\n y = GatherND(t, swapped)",
    "gathered": "at = Gather(mask, one)" + ACROSS,
    "sliced": "at = Slice(rows, ones, twos, ones)" + ACROSS,
    "split": "other, column = Split<axis = 1, num_outputs = 2>(rows)\n at = Squeeze(column, ones)" + ACROSS,
    "best": "best = ArgMax<axis = 1>(scores)\n at = Cast<to = 6>(best)\n y = GatherElements<axis = 1>(x, at)",
    "top": "top, at = TopK(scores, twos)" + ACROSS,
    "detections": "s = Unsqueeze(scores, zeros)\n kept = NonMaxSuppression(boxes, s, most)\n"
    "at = Gather<axis = 1>(kept, twos)" + ACROSS,
}


def findings(model):
    return onnxlint.lint(model, select=["index-from-longer-axis"]).findings


@pytest.mark.parametrize("rest", USES.values(), ids=USES)
@pytest.mark.parametrize("width", [7, 8])
def test_it_warns_exactly_where_data_that_points_at_the_end_fails(rest, width):
    model = build_model(GRAPH.format(rest=rest, width=width))
    scores = np.tile(np.arange(1, 9, dtype=np.float32), (2, 1))
    works = runs(
        model, scores=scores, boxes=np.zeros((1, 8, 4), np.float32), x=np.ones((2, width), np.float32)
    )
    assert works == (width == 8)
    assert [item.severity for item in findings(model)] == ([] if works else ["warning"])


@pytest.mark.parametrize(
    "rest",
    [
        "at = Gather(mask, zeros)",
        "at, other = Split<axis = 1, num_outputs = 2>(rows)",
        "top, best = TopK(scores, twos)\n at = Div(best, twos)",
        "top, best = TopK(scores, twos)\n near = Less(best, twos)\n at = Compress(best, near)",
    ],
)
def test_another_coordinate_or_a_computed_or_filtered_index_is_left_alone(rest):
    assert not findings(build_model(GRAPH.format(rest=rest + ACROSS, width=4)))
