from onnxlint.plugin import Example

from ._base import ShapeRule


class EinsumMismatch(ShapeRule):
    """An Einsum's equation does not fit its operands.

    Each operand needs one letter for each axis, and a letter must stand for one size everywhere.

    A size of 1 broadcasts.
    """

    name = "einsum-mismatch"
    remedy = "check the letters of the equation against the order of each operand's axes"
    failing = (
        Example(
            """
            g (float[2, 3] a, float[4, 5] b) => (float[2, 5] y) {
                y = Einsum<equation = "ij,jk->ik">(a, b)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[2, 3] a, float[3, 5] b) => (float[2, 5] y) {
                y = Einsum<equation = "ij,jk->ik">(a, b)
            }
            """),
    )
