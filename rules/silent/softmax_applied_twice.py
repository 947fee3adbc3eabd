from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    axis_sources,
    fold_identical,
    normalised_axes,
)


class SoftmaxAppliedTwice(Rule):
    """A softmax is applied to values that are probabilities already.

    Probabilities lie between 0 and 1, so the second softmax squeezes them together: of ten classes, a
    certain one gets 0.23. The best class stays the same, which hides the fault until a threshold or a
    loss depends on the values.

    Remove one of the two. Often an export wrapper adds a softmax to a model that ends in one, or a
    cross-entropy loss, which expects logits, is given probabilities.

    A softmax after a log-softmax is harmless and left alone, as are two over different axes and one whose
    input was rescaled in between.
    """

    name = "softmax-applied-twice"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        Example("g (float[N, 10] x) => (float[N, 10] y) { p = Softmax(x) y = Softmax(p) }", at="y"),
        Example(
            "g (float[N, 9] x) => (float[N, 9] y) { p = Softmax(x) y = LogSoftmax(p) }", at="y", opset=11
        ),
        Example(
            """
            g (float[N, 9] x, int64[N] label) => (float y) {
                p = Softmax(x)
                y = SoftmaxCrossEntropyLoss(p, label)
            }""",
            at="y",
        ),
        Example(
            """
            g (float[N, 3, H, W] x) => (float[M, 3] y) <int64[2] rows = {-1, 3}> {
                p = Softmax <axis = 1> (x)
                last = Transpose <perm = [0, 2, 3, 1]> (p)
                pixels = Reshape(last, rows)
                y = Softmax(pixels)
            }""",
            at="y",
        ),
        Example(
            """
            g (float[N, 9] a, float[N, 9] b) => (float[N, 9] y) <float two = {2}> {
                p = Softmax(a)
                q = Softmax(b)
                both = Add(p, q)
                ensemble = Div(both, two)
                y = Softmax(ensemble)
            }""",
            at="y",
        ),
    )
    passing = (
        Example("g (float[N, 10] x) => (float[N, 10] y) { p = LogSoftmax(x) y = Softmax(p) }"),
        Example("g (float[N, 4, 4] x) => (float[N, 4, 4] y) { p = Softmax <axis = 1> (x) y = Softmax(p) }"),
        Example(
            """
            g (float[N, 10] x) => (float[N, 10] y) <float sharpness = {50}> {
                p = Softmax(x)
                scaled = Mul(p, sharpness)
                y = Softmax(scaled)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(
            self.finding(
                f"{step.node.op_type} is applied to the probabilities that a Softmax already made",
                step,
                key="",
                notes=[f"`{first.node.label}` normalised the same axis; doing it again flattens the values"],
                help="remove one of the two; a cross-entropy loss has its own softmax and expects logits",
                cause=first.node,
            )
            for step in context.running("Softmax", "LogSoftmax", "SoftmaxCrossEntropyLoss")
            if (first := _earlier_softmax(context, step.input(0), _spread(step))) is not None
        )


def _spread(step: Step) -> set[int]:
    shape = step.input(0).shape or ()
    return {axis for axis in normalised_axes(step) if shape[axis] != 1}


def _earlier_softmax(context: Context, facts: Facts, axes: set[int], may_average: bool = True) -> Step | None:
    """The Softmax whose result this tensor is, if it sums to 1 over these axes."""
    while (step := facts.step) is not None and axes:
        context.spend()
        if step.operator == "Softmax":
            return step if _spread(step) == axes else None
        if may_average and (members := _averaged(context, step)):
            found = [
                _earlier_softmax(context, item, axes, False) for item in members if item.shape == facts.shape
            ]
            return found[0] if len(found) == len(members) and all(found) else None
        if (sources := axis_sources(step)) is None:
            break
        facts, axes = step.input(0), {source for axis in axes for source in sources[axis]}
    return None


def _averaged(context: Context, step: Step) -> list[Facts]:
    """The tensors whose mean a step computes, as an ensemble does."""
    if step.operator == "Mean":
        return [facts for facts in step.inputs if facts]
    factor = context.source_of(step.input(1)).values
    if (
        step.operator not in ("Div", "Mul")
        or not factor
        or len(factor) > 1
        or not isinstance(factor[0], float)
    ):
        return []
    members = [step.input(0)]
    while (first := members[0].step) and first.operator in ("Add", "Sum") and len(first.inputs) > 1:
        context.spend()
        members[:1] = [first.input(index) for index in range(len(first.inputs))]
    expected = len(members) if step.operator == "Div" else 1 / len(members)
    return members if abs(factor[0] - expected) < min(0.01, expected / 10) else []
