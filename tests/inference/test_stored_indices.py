"""Constant boxes, labels and windows at the edge of their range: the verdict is onnxruntime's."""

import numpy as np
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.inference.support import runs
from tests.versions import judged_by_the_target

BOX = """g (float[2, 3, 4, 4] x) => (float[1, 3, 2, 2] y) <float[1, 5] boxes = {{{}, 0, 0, 1, 1}}> {{
    y = MaxRoiPool<pooled_shape = [2, 2]>(x, boxes)
}}"""
LABEL = """g (float[2, 3] x) => (float y) <int64[2] labels = {{0, {}}}> {{
    y = SoftmaxCrossEntropyLoss<ignore_index = -100>(x, labels)
}}"""
DEFORMED = """g (float[1, 1, 3, 1] x) => (float[] y) <float[1, 1, 2, 2] w = {1, 1, 1, 1}, int64[4] s = {1, 8, 2, 0}> {
    offsets = ConstantOfShape(s)
    y = DeformConv(x, w, offsets)
}"""


def severities(model):
    return [item.severity for item in onnxlint.lint(model, target="cpu", select=["shapes"]).findings]


@judged_by_the_target
@pytest.mark.parametrize(
    ("text", "shape", "working", "failing"),
    [(BOX, (2, 3, 4, 4), (0, 1, 1.5), (2, -1)), (LABEL, (2, 3), (2, -3, -100), (3, -4))],
    ids=["box", "label"],
)
def test_an_index_is_an_error_exactly_where_it_fails(text, shape, working, failing):
    for index in (*working, *failing):
        model = build_model(text.format(index))
        assert runs(model, x=np.ones(shape, np.float32)) == (index in working)
        assert severities(model) == ([] if index in working else ["error"])


@judged_by_the_target
def test_a_deformed_window_that_the_kernel_clips_is_a_warning():
    model = build_model(DEFORMED, opset=19)
    assert runs(model, x=np.ones((1, 1, 3, 1), np.float32))
    assert severities(model) == ["warning"]
