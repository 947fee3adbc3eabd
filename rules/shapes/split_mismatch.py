from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class SplitMismatch(ShapeRule):
    """A Split's sizes do not add up to its axis, or the axis does not divide evenly.

    A Python loop over a tensor, `unbind` and `chunk` are traced into one piece for each element of the
    example. Compute the sizes from the tensor, or work on it whole.

    From opset 18, `num_outputs` allows a shorter last piece.
    """

    name = "split-mismatch"
    remedy = "compute the sizes of the pieces from the tensor, so that they add up to its axis"
    failing = (
        Example(
            "g (float[N, 7] x) => (float[N, A] y, float[N, B] z) { y, z = Split<axis = 1>(x) }",
            at="y",
            opset=13,
        ),
        Example(
            "g (float[7] x) => (float[3] y, float[3] z) { y, z = Split<split = [3, 3]>(x) }", at="y", opset=11
        ),
    )
    passing = (Example("g (float[7] x) => (float[4] y, float[3] z) { y, z = Split<num_outputs = 2>(x) }"),)

    def help(self, context: Context, requirement: Requirement) -> str:
        is_miscounted = "count" in requirement.operands and "size" not in requirement.operands
        return "give the node one output for each piece" if is_miscounted else self.remedy
