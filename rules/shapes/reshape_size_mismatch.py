from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class ReshapeSizeMismatch(ShapeRule):
    """A Reshape's target does not hold as many elements as its input, or is no valid target.

    The target was usually written, or traced, for another input size. Compute it from the tensor
    (`x.shape[0]`, `flatten(1)`). A target may hold one -1, and 0 copies the input's size on that axis.

    A constant target on a dynamic axis is reported by `dynamic-axis-pinned`.
    """

    name = "reshape-size-mismatch"
    kinds = ("reshape-size-mismatch", "invalid-reshape-target")
    remedy = "compute the target from the tensor (`x.shape[0]`, `flatten(1)`) instead of writing sizes out"
    failing = (
        Example(
            """
            g (float[2, 3, 4] x) => (float[A, B] y) <int64[2] target = {2, 10}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[2, 3, 4] x) => (float[A, B] y) <int64[2] target = {-1, 5}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, 4] x) => (float[A, B] y) <int64[2] target = {-1, -1}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[N, 3, 4] x) => (float[A, B] y) <int64[2] target = {0, -1}> {
                y = Reshape(x, target)
            }
            """),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        if requirement.kind == "reshape-size-mismatch":
            return self.remedy
        if 0 in requirement.operands.get("target", ()):
            return "a 0 copies the input's size on that axis, unless `allowzero` is 1; write out the size that is meant"
        return "keep at most one -1 and no other negative size; take the rest from the tensor (`x.shape[0]`)"
