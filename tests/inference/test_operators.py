"""Cases that random graphs are unlikely to hit."""

import numpy as np
import onnx.parser
import pytest

from tests.inference.sketches import Runtime, disagreements
from tests.inference.support import HEADER, faults, inferred
from tests.versions import judged_by_the_target

CONSTANTS = """
    float[1, 1, 2, 2] w = {1, 1, 1, 1}, float[2] pair = {1, 2}, float[4] twice = {1, 1, 2, 2}, float[0] none = {},
    float[1, 1, 1, 2] grid = {0, 0}, int64[2] axes = {1, 2}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1},
    int64[4] sizes = {1, 1, 8, 8}"""


def graph(body):
    return f"g(float[n, c, h, k] x) => (float[] y) <{CONSTANTS}> {{ {body} }}"


@pytest.fixture(scope="module")
def runtime():
    runtime = Runtime()
    yield runtime
    runtime.close()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('y = Conv<auto_pad = "VALID", pads = [0, 0, 0, 0]>(x, w)', ["invalid-attribute"]),
        ('y = ConvTranspose<auto_pad = "SAME_UPPER", pads = [0, 0, 0, 0]>(x, w)', ["invalid-attribute"]),
        ('y = Conv<auto_pad = "NOTSET", pads = [0, 0, 0, 0]>(x, w)', []),
        ("y = Conv<pads = [-1, 0, 0, 0]>(x, w)", ["invalid-attribute"]),
        ("y = Conv<strides = [1, 1, 1]>(x, w)", ["invalid-attribute"]),
        ('y = MaxPool<kernel_shape = [2, 2], auto_pad = "VALID", pads = [1, 1, 1, 1]>(x)', []),
        ("y = MaxPool<kernel_shape = [2, 2], pads = [2, 0, 0, 0]>(x)", ["invalid-attribute"]),
        ('y = Resize<mode = "bilinear">(x, "", twice)', ["invalid-attribute"]),
        ('y = Resize<nearest_mode = "round">(x, "", twice)', ["invalid-attribute"]),
        ('y = Resize<mode = "linear", nearest_mode = "">(x, "", twice)', []),
        ('y = Resize<coordinate_transformation_mode = "corners">(x, "", twice)', ["invalid-attribute"]),
        ('y = GridSample<mode = "bilinear">(x, grid)', ["invalid-attribute"]),
        ('y = GridSample<padding_mode = "reflect">(x, grid)', ["invalid-attribute"]),
        ('y = Pad<mode = "replicate">(x, pads)', ["invalid-attribute"]),
        ('y = Resize(x, "", none, sizes)', []),
        ('e = Cast<to = 1>(none) r = Relu(x) y = Resize(r, "", e, sizes)', ["invalid-resize"]),
        ('e = Identity(none) y = Resize(x, "", e, sizes)', ["invalid-resize"]),
        ('e = Cast<to = 7>(none) y = Resize(x, "", twice, e)', ["invalid-resize"]),
        ('e = Identity(none) p = Pad(x, pads) r = Squeeze(p) y = Resize(r, "", e, axes)', []),
        ("y = Clip(x, pair)", ["parameter-shape-mismatch"]),
        ("y = CumSum(x, axes)", ["invalid-argument"]),
        ("y = Concat<axis = 0>(x, none)", ["concat-mismatch"]),
        ("unused = Add(x, pair) y = Relu(x)", ["broadcast-mismatch"]),
    ],
)
@judged_by_the_target
def test_verdict_is_that_of_onnxruntime(runtime, body, expected):
    model, feed = onnx.parser.parse_model(HEADER + graph(body)), {"x": np.ones((1, 1, 4, 4), "float32")}
    model.graph.output[0].ClearField("type")
    assert faults(inferred(model, shapes={"x": [1, 1, 4, 4]})) == expected
    assert list(disagreements(model, feed, runtime.run(model, feed))) == []


def test_one_mask_gives_one_size_however_often_it_is_read():
    body = """
        positive = Greater(x, x)  dims = Shape(x)  same = Expand(positive, dims)  negative = Not(positive)
        a = NonZero(positive)  b = NonZero(same)  y = NonZero(negative)"""
    tensors = inferred(graph(body)).tensors
    assert tensors["a"].shape == tensors["b"].shape != tensors["y"].shape


def test_a_failed_node_hides_only_what_depends_on_it():
    body = "a = MatMul(w, twice) echo = MatMul(a, twice) b = Add(pair, twice) y = Relu(x)"
    result = inferred(graph(body))
    assert faults(result) == ["matmul-inner-mismatch", "broadcast-mismatch"]
    assert str(result.tensors["y"]) == "float32[n, c, h, k]"
