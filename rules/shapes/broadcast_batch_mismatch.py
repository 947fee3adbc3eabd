from onnxlint.plugin import Context, Example, Requirement, Wording

from .._trails import evidence
from ._base import ShapeRule, is_between_batches


class BroadcastBatchMismatch(ShapeRule):
    """Two tensors that are combined element by element have different batch sizes.

    Labels in batches of 16 cannot meet predictions in batches of 32. It happens when inputs are exported
    with example tensors of different batch sizes, or when one path drops or repeats samples. Give every
    input the same dynamic batch axis and export again.

    A batch of 1 broadcasts, and is left alone.
    """

    name = "broadcast-batch-mismatch"
    kinds = ("broadcast-mismatch",)
    remedy = "export with example inputs of one batch size, and give them all the same dynamic batch axis"
    failing = (
        Example(
            """
            g (float[32, 10] logits, float[16, 10] labels) => (float[32, 10] y) {
                p = LogSoftmax(logits)
                y = Mul(labels, p)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[8, 4] a, float[6, 4] b) => (bool[4, 8] y) {
                at = Transpose(a)
                bt = Transpose(b)
                y = Less(at, bt)
            }
            """,
            at="y",
            opset=9,
        ),
        Example(
            """
            g (float[16, 10] logits, int64[32] labels) => (float y) {
                y = SoftmaxCrossEntropyLoss(logits, labels)
            }
            """,
            at="y",
        ),
        Example("g (float[32] a, float[16] b) => (float[32] y) { y = Sub(a, b) }", at="y"),
    )
    passing = (
        Example("g (float[32, 10] a, float[1, 10] b) => (float[32, 10] y) { y = Mul(a, b) }"),
        Example("g (float[32, 10] a, float[32, 7] b) => (float[32, 10] y) { y = Mul(a, b) }"),
    )

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return is_between_batches(requirement)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        left, right = requirement.operands["left"], requirement.operands["right"]
        message = f"{requirement.step.node.op_type} pairs a batch of {left} with a batch of {right}"
        return evidence(context, requirement, self.remedy)._replace(message=message, key=f"{left} {right}")
