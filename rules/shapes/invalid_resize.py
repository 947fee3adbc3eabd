from onnxlint.plugin import Context, Example, Requirement

from .._trails import input_index
from ._base import ShapeRule


class InvalidResize(ShapeRule):
    """A Resize has both scales and sizes, neither, or not one for every axis.

    Exactly one of the two must be given, with an entry for the batch and channel axes as well. Leave the
    other input out; do not route its empty placeholder through a Cast.

    An empty constant counts as left out.
    """

    name = "invalid-resize"
    remedy = "give either scales or sizes, and leave the other input out"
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

    def help(self, context: Context, requirement: Requirement) -> str:
        operands = requirement.operands
        if "found" in operands:
            return "give an entry for every axis, batch and channels included, or name the resized ones in `axes`"
        if (index := input_index(requirement)) is not None:
            name = requirement.step.input(index).name
            return f"leave out the placeholder `{name}`: give the node an empty name for that input"
        if "scale" in operands:
            return "scales are factors: write 1 for an axis that stays, and shrink with Resize, not Upsample"
        if "size" in operands:
            return "sizes are absolute: repeat the input's size for an axis that stays, in place of 0 or -1"
        return self.remedy
