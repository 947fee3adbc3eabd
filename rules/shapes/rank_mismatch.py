from onnxlint.plugin import Context, Example, Requirement

from .._trails import input_index
from ._base import ShapeRule


class RankMismatch(ShapeRule):
    """An input has another number of axes than its operator needs.

    The batch or channel axis is usually missing, or a scalar stands where a vector of one element
    belongs.

    An input of unknown rank is never reported.
    """

    name = "rank-mismatch"
    remedy = "add or remove the axis before this node (`unsqueeze`, `squeeze`)"
    failing = (
        Example(
            "g (float[3, 8, 8] x) => (float[N, 4, 6, 6] y) { y = Conv(x, w) }",
            at="y",
            weights={"w": (4, 3, 3, 3)},
        ),
        Example("g (float[N, T, 8] x) => (float[N, 4] y) { y = Gemm(x, w) }", at="y", weights={"w": (8, 4)}),
    )
    passing = (Example("g (float[] x) => (float[N, 4] y) { y = Gemm(x, w) }", weights={"w": (8, 4)}),)

    def help(self, context: Context, requirement: Requirement) -> str:
        step, expected = requirement.step, requirement.operands.get("expected")
        facts = step.input(input_index(requirement) or 0)
        if not isinstance(expected, int) or facts.shape is None:
            return self.remedy
        if len(facts.shape) < expected:
            usual = "; the batch or channel axis is usually what is missing" if facts is step.input(0) else ""
            return f"add the missing axis to `{facts.name}` (`unsqueeze`){usual}"
        if step.is_a("Gemm"):
            return "Gemm takes only matrices: flatten the input first, or use MatMul and Add"
        return f"remove or merge the extra axes of `{facts.name}` (`squeeze`, `flatten`)"
