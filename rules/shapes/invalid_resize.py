from onnxlint.plugin import Example

from ._base import ShapeRule


class InvalidResize(ShapeRule):
    """A Resize has both scales and sizes, neither, or not one for every axis.

    Exactly one of the two must be given, with an entry for the batch and channel axes as well. Leave the
    other input out; do not route its empty placeholder through a Cast.

    An empty constant counts as left out.
    """

    name = "invalid-resize"
    remedy = (
        "give either scales or sizes, with one positive entry for every axis, and leave the other input out"
    )
    failing = (
        Example(
            """
            g (float[N, 3, 8] x) => (float[N, 3, L] y) <float[1] scales = {2}> {
                y = Resize(x, "", scales)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 3, 8] x) => (float[N, 3, L] y)
            <float[3] scales = {1, 1, 0}> {
                y = Resize(x, "", scales)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[N, 3, 8] x) => (float[N, 3, L] y)
            <float[3] scales = {1, 1, 2}> {
                y = Resize(x, "", scales)
            }
            """),
    )
