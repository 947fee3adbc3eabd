from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class IndexOutOfRange(ShapeRule):
    """An index is known to lie outside its axis.

    onnxruntime fails on the CPU, and on CUDA quietly reads zeros. Positions that run past a position
    table are the usual cause: shorten the sequence, or enlarge the table.

    Negative indices count from the end. Those that the data picks are left to `index-from-longer-axis`.
    """

    name = "index-out-of-range"
    remedy = "keep the indices below the size of the axis: use a shorter input, or a larger table"
    failing = (
        Example("g (float[4, 8] x) => (float[8] y) <int64 index = {4}> { y = Gather(x, index) }", at="y"),
        Example(
            """
            g (float[L] x) => (float[L, 8] y) <int64 zero = {0}, int64 one = {1}> {
                length = Size(x)
                positions = Range(zero, length, one)
                y = Gather(table, positions)
            }
            """,
            at="y",
            weights={"table": (128, 8)},
            lint={"dims": {"L": 129}},
        ),
    )
    passing = (Example("g (float[4, 8] x) => (float[8] y) <int64 index = {-4}> { y = Gather(x, index) }"),)

    def help(self, context: Context, requirement: Requirement) -> str:
        step = requirement.step
        if step.is_a("Gather", "GatherElements", "GatherND") and step.input(1).stored is not None:
            return (
                f"correct the constant index `{step.input(1).name}` or the axis, or keep the data long enough"
            )
        return self.remedy
