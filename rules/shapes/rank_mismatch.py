from onnxlint.plugin import Example

from ._base import ShapeRule


class RankMismatch(ShapeRule):
    """An input has another number of axes than its operator needs.

    The batch or channel axis is usually missing, or a scalar stands where a vector of one element
    belongs.

    An input of unknown rank is never reported.
    """

    name = "rank-mismatch"
    remedy = (
        "add or remove the axis before this node (`unsqueeze`, `flatten`); a missing batch axis is the "
        "usual cause"
    )
    failing = (
        Example(
            "g (float[3, 8, 8] x) => (float[N, 4, 6, 6] y) { y = Conv(x, w) }",
            at="y",
            weights={"w": (4, 3, 3, 3)},
        ),
        Example("g (float[N, T, 8] x) => (float[N, 4] y) { y = Gemm(x, w) }", at="y", weights={"w": (8, 4)}),
    )
    passing = (Example("g (float[] x) => (float[N, 4] y) { y = Gemm(x, w) }", weights={"w": (8, 4)}),)
