from onnxlint.plugin import Example

from ._base import ShapeRule


class AxisOutOfRange(ShapeRule):
    """An operator names an axis that its input does not have.

    An earlier reduction without `keepdim`, an index or a squeeze has usually removed it.

    Negative axes count from the end and are fine within the rank.
    """

    name = "axis-out-of-range"
    remedy = "correct the axis, or keep the one that an earlier reduction or squeeze removes (`keepdim=True`)"
    failing = (
        Example("g (float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis = 2>(x) }", at="y"),
        Example("g (float[N] x) => (int64[1] y) { y = ArgMax<axis = -2>(x) }", at="y"),
    )
    passing = (Example("g (float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis = -2>(x) }"),)
