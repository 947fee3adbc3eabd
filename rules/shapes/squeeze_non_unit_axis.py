from onnxlint.plugin import Example

from ._base import ShapeRule


class SqueezeNonUnitAxis(ShapeRule):
    """Squeeze names an axis whose size is not 1.

    PyTorch ignores such a call, but ONNX fails. Remove the `squeeze`, or name the axis that really has
    size 1.

    Squeeze without axes never fails this way; see `size-dependent-rank`.
    """

    name = "squeeze-non-unit-axis"
    remedy = "remove the squeeze, or name an axis whose size is 1"
    failing = (Example("g (float[N, 3] x) => (float[N] y) { y = Squeeze<axes = [1]>(x) }", at="y", opset=11),)
    passing = (Example("g (float[N, 1] x) => (float[N] y) { y = Squeeze<axes = [-1]>(x) }", opset=11),)
