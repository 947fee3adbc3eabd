from onnxlint.plugin import Context, Example, Requirement

from .._trails import changes_of
from ._base import ShapeRule


class ConcatMismatch(ShapeRule):
    """Tensors that are concatenated differ in rank, or on an axis other than the joined one.

    In an encoder-decoder this is the skip connection that comes back one pixel short, because
    downsampling rounded an odd size. Use an input size that halves evenly all the way down, or resize the
    upsampled tensor to the skip's size (`F.interpolate(x, size=skip.shape[2:])`).

    On dynamic axes the sizes that do line up are reported by `input-size-constraint`.
    """

    name = "concat-mismatch"
    remedy = (
        "resize, pad or crop one tensor to the size of the other, or choose an input size at which they agree"
    )
    failing = (
        Example(
            """
            g (float[N, 4, 16] a, float[N, 4, 17] b) => (float[N, 8, 17] y) {
                y = Concat<axis = 1>(a, b)
            }
            """,
            at="y",
        ),
        Example("g (float[N, 4] a, float[N] b) => (float[N, 5] y) { y = Concat<axis = -1>(a, b) }", at="y"),
    )
    passing = (
        Example("""
            g (float[N, 4, 16] a, float[N, 2, 16] b) => (float[N, 6, 16] y) {
                y = Concat<axis = 1>(a, b)
            }
            """),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        left, right = (requirement.operands.get(name, ()) for name in ("left_shape", "right_shape"))
        if len(left) != len(right):
            return "give both tensors the same number of axes first (`unsqueeze`, `flatten`)"
        differing = [axis for axis, sizes in enumerate(zip(left, right, strict=True)) if len(set(sizes)) > 1]
        sizes = [requirement.operands.get(side, 0) for side in ("left", "right")]
        # Sizes that came apart on the way were meant to agree; otherwise the wrong axis may be joined.
        if len(differing) == 1 and not any(changes_of(size)[1:] for size in sizes):
            return f"they differ only on axis {differing[0]}: join them along it, or bring them to one size there"
        return self.remedy
