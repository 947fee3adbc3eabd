from onnxlint.plugin import Example

from ._base import ShapeRule


class InvalidPermutation(ShapeRule):
    """A Transpose's `perm` is not an order of its input's axes.

    It must name each axis once. Usually the tensor has lost or gained an axis on the way, such as the
    batch.

    Without `perm` the axes are reversed, at any rank.
    """

    name = "invalid-permutation"
    remedy = "name each axis of the input exactly once; check whether an axis was lost or added before"
    failing = (
        Example(
            "g (float[3, 8, 8] x) => (float[8, 8, 3] y) { y = Transpose<perm = [0, 2, 3, 1]>(x) }", at="y"
        ),
    )
    passing = (Example("g (float[3, 8, 8] x) => (float[8, 8, 3] y) { y = Transpose<perm = [1, 2, 0]>(x) }"),)
