from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class ExpandMismatch(ShapeRule):
    """Expand is asked for a shape that its input cannot broadcast to.

    Only axes of size 1 can grow. Unlike PyTorch, ONNX does not read -1 as "keep this axis": write 1
    there.

    A target smaller than the input on some axis is fine where it is 1.
    """

    name = "expand-mismatch"
    kinds = ("expand-mismatch", "invalid-expand-target")
    remedy = "expand only axes of size 1; to repeat a longer axis use Tile (`repeat`)"
    failing = (
        Example(
            """
            g (float[2, 3] x) => (float[A, B] y) <int64[2] target = {2, 6}> {
                y = Expand(x, target)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 1] x) => (float[A, B] y) <int64[2] target = {-1, 6}> {
                y = Expand(x, target)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[N, 1] x) => (float[A, B] y) <int64[2] target = {1, 6}> {
                y = Expand(x, target)
            }
            """),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        is_negative = requirement.kind == "invalid-expand-target"
        return (
            "Expand keeps an axis where the target says 1, not -1; write 1 there"
            if is_negative
            else self.remedy
        )
