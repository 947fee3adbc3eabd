from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    OriginKind,
    Rule,
    Severity,
    Step,
    Trait,
    fold_identical,
    format_shape,
    normalised_axes,
    origin_of,
)

from .._trails import trail


class SoftmaxOfOneElement(Rule):
    """A softmax runs over an axis of size 1, so its result is always 1.

    Whatever the layers before it compute is thrown away. The usual causes are a binary classifier with
    one output unit, and attention scores of shape `[batch, time, 1]` that are normalised over the last
    axis.

    Use a sigmoid for one logit or give the layer two outputs; otherwise name the axis that holds the
    alternatives.

    Attention over a single token and the gate of a top-1 router are left alone, and so is an axis that is
    1 only at the sizes that you named.
    """

    name = "softmax-of-one-element"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        Example(
            "g (float[N, 8] x) => (float[N, 1] y) { logit = MatMul(x, w) y = Softmax(logit) }",
            at="y",
            weights={"w": (8, 1)},
        ),
        Example("g (float[1, 10] x) => (float[1, 10] y) { y = LogSoftmax <axis = 0> (x) }", at="y"),
        Example("g (float[N, 9, 1, 1] x) => (float[N, 9, 1, 1] y) { y = Softmax(x) }", at="y"),
        Example(
            """
            g (float[N, T, 8] x) => (float[N, 1, 8] y) {
                scores = MatMul(x, w)
                weights = Softmax(scores)
                row = Transpose <perm = [0, 2, 1]> (weights)
                y = MatMul(row, x)
            }""",
            at="weights",
            weights={"w": (8, 1)},
        ),
    )
    passing = (
        Example("g (float[N, 2] x) => (float[N, 2] y) { y = Softmax(x) }"),
        Example("g (float[N, 1, 4] x) => (float[N, 1, 4] y) { y = Softmax(x) }", opset=11),
        Example("g (float[N, T] x) => (float[N, T] y) { y = Softmax(x) }", lint={"dims": {"T": 1}}),
        Example(
            """
            g (float[N, T, 8] queries, float[N, 1, 8] token) => (float[N, T, 8] y) {
                keys = Transpose <perm = [0, 2, 1]> (token)
                scores = MatMul(queries, keys)
                weights = Softmax(scores)
                y = MatMul(weights, token)
            }"""
        ),
        Example(
            """
            g (float[N, 8] x) => (float[N, 1] y) <int64[1] k = {1}> {
                best, expert = TopK(x, k)
                y = Softmax(best)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running(Trait.SOFTMAX, "SoftmaxCrossEntropyLoss"):
            source, axes = step.input(0), normalised_axes(step)
            sizes = [(source.shape or ())[axis] for axis in axes]
            if not sizes or any(size != 1 or context.is_set_by_user(size) for size in sizes):
                continue
            # In a branch for one size, such as the first token, that size is no surprise.
            if not source.is_trusted or step.scope.guard is not True or _is_meant(context, step, sizes[0]):
                continue
            result = 1 if step.operator in ("Softmax", "Hardmax") else 0
            yield self.finding(
                f"{step.node.op_type} over axis {axes[0]} of {format_shape(source.shape)} "
                f"has one element to choose from, so it always gives {result}",
                step,
                key=f"{axes[0]} {format_shape(source.shape)}",
                notes=filter(None, [trail(context, sizes[0])]),
                help="use a sigmoid for a single logit; otherwise pass the axis that holds the alternatives",
            )


def _is_meant(context: Context, step: Step, size: Dim) -> bool:
    makers = [
        facts.step for facts in context.upstream(step.input(0), Trait.ELEMENTWISE, Trait.MOVES) if facts.step
    ]
    if any(maker.operator == "TopK" for maker in makers):
        return True
    origin = origin_of(size)
    if origin is not None and (
        origin.kind == OriginKind.WEIGHT or (origin.input_axis and origin.input_axis.is_batch)
    ):
        return False
    are_scores = any(
        maker.is_a(Trait.PRODUCT) and all(context.depends_on_data(facts) for facts in maker.value_inputs[:2])
        for maker in makers
    )
    return are_scores and any(
        reader.is_a(Trait.PRODUCT)
        and all(context.depends_on_data(facts) for facts in reader.value_inputs[:2])
        for _, reader in context.downstream(step.output(), Trait.ELEMENTWISE, Trait.MOVES)
    )
