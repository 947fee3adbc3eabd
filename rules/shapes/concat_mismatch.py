from onnxlint.plugin import Example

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
