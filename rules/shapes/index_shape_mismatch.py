from onnxlint.plugin import Context, Example, Requirement, format_shape

from ._base import ShapeRule


class IndexShapeMismatch(ShapeRule):
    """The indices or updates of a gather or scatter do not fit the data.

    GatherElements and the scatters do not broadcast. Expand a shared table to the batch first, and give
    the updates the shape that the indices call for.

    Indices may be smaller than the data.
    """

    name = "index-shape-mismatch"
    remedy = "these operators do not broadcast; expand the smaller tensor explicitly first"
    failing = (
        Example(
            """
            g (float[1, 16] table, int64[4, 2] picks) => (float[4, 2] y) {
                y = GatherElements<axis = 1>(table, picks)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[4, 8] x, int64[2, 1] picks, float[2, 7] new) => (float[4, 8] y) {
                y = ScatterND(x, picks, new)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[8, 16] table, int64[4, 2] picks) => (float[4, 2] y) {
                y = GatherElements<axis = 1>(table, picks)
            }
            """),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        if "updates" in requirement.operands:
            return f"expand or reshape the updates to {format_shape(requirement.operands.get('expected'))}"
        if "depth" in requirement.operands:
            return "the last axis of the indices counts the axes that they address; stack the coordinates along it"
        return self.remedy
