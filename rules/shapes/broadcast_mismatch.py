from onnxlint.plugin import Context, Example, Requirement, format_shape

from ._base import ShapeRule, is_between_batches


class BroadcastMismatch(ShapeRule):
    """Two tensors that are combined element by element have sizes that neither agree nor are 1.

    Shapes are lined up from their last axis, as in numpy. A per-channel vector [C] therefore meets the
    width of an image, not its channels: reshape it to [C, 1, 1]. Otherwise follow the notes to the layer
    where the two paths parted.

    Different batch sizes are reported by `broadcast-batch-mismatch`.
    """

    name = "broadcast-mismatch"
    remedy = "make both paths produce the same size on this axis, or size 1 on one of them"
    failing = (
        Example(
            "g (float[N, 8, 4, 4] x, float[8] bias) => (float[N, 8, 4, 4] y) { y = Add(x, bias) }", at="y"
        ),
        Example("g (bool[N, 5] m, float[N, 6] a) => (float[N, 6] y) { y = Where(m, a, a) }", at="y"),
        Example(
            "g (float[N, 8] a, float[N, M] b) => (float[N, 8] y) { y = Max(a, b) }",
            at="y",
            lint={"dims": {"M": 3}},
        ),
    )
    passing = (
        Example("""
            g (float[N, 8, 4, 4] x, float[8, 1, 1] bias) => (float[N, 8, 4, 4] y) {
                y = Add(x, bias)
            }
            """),
        Example("g (float[N, 8] a, float[N, M] b) => (float[N, 8] y) { y = Add(a, b) }"),
    )

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return super().accepts(context, requirement) and not is_between_batches(requirement)

    def help(self, context: Context, requirement: Requirement) -> str:
        shapes = (requirement.operands.get(name, ()) for name in ("left_shape", "right_shape"))
        short, long = sorted(shapes, key=len)
        if len(short) == 1 and short[0] in long[:-1]:
            wanted = format_shape([short[0], *[1] * (len(long) - long.index(short[0]) - 1)])
            return f"shapes line up from the last axis; reshape the {format_shape(short)} operand to {wanted}"
        if len(short) == len(long) and sorted(map(str, short)) == sorted(map(str, long)):
            return "the operands hold the same sizes in another order; transpose one of them"
        return self.remedy
