from onnxlint.plugin import Context, Example, Requirement

from ._base import ShapeRule


class MatMulInnerMismatch(ShapeRule):
    """The inner dimensions of a matrix product differ.

    The last axis of the left operand must equal the second-to-last of the right one. A weight stored as
    [out, in] needs a transpose (`transB=1` on Gemm). A linear layer after a flatten needs the input size
    that it was built for.

    Leading axes may broadcast.
    """

    name = "matmul-inner-mismatch"
    remedy = "make the layer's input features match the size that reaches it"
    failing = (
        Example(
            "g (float[N, 768] x) => (float[N, 16] y) { y = MatMul(x, w) }", at="y", weights={"w": (16, 768)}
        ),
        Example(
            "g (float[N, 8] x) => (float[N, 4] y) { y = Gemm<transB = 1>(x, w) }",
            at="y",
            weights={"w": (8, 4)},
        ),
    )
    passing = (
        Example("g (float[N, T, 8] x) => (float[N, T, 4] y) { y = MatMul(x, w) }", weights={"w": (8, 4)}),
    )

    def help(self, context: Context, requirement: Requirement) -> str:
        step, operands = requirement.step, requirement.operands
        if len(right := operands.get("right_shape", ())) >= 2 and right[-1] == operands["left"]:
            how = "flip `transB`" if step.node.op_type == "Gemm" else "transpose it"
            return (
                f"`{step.input(1).name}` would fit the other way round; if it is stored output-first, {how}"
            )
        return self.remedy
