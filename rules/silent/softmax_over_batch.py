import re
from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    Origin,
    Rule,
    Severity,
    Step,
    Trait,
    fold_identical,
    format_shape,
    input_origin,
    is_batch,
    normalised_axes,
    origin_of,
    without_ones,
)

_SAYS_BATCH = re.compile(r"batch|^(b|bs|bsz)$", re.IGNORECASE)
# What exporters call an axis that was given no name, and the letter that stands for anything.
_SAYS_NOTHING = re.compile(r"n|s\d+|unk__\d+|.*_dynamic_axes_\d+", re.IGNORECASE)

_POOLING = """
    g (float[{}] x) => (float[{}] y) <int64[1] first = {{0}}> {{
        scores = MatMul(x, w)
        weights = Softmax <axis = 0> (scores)
        weighted = Mul(weights, x)
        y = ReduceSum <keepdims = 0> (weighted, first)
    }}"""


class SoftmaxOverBatch(Rule):
    """A softmax normalises across the samples of a batch instead of across the classes.

    Each sample's result then depends on the other samples, and a batch of one gives all ones. It comes
    from `dim=0`, from a transpose that moved the batch axis, or from a PyTorch softmax without `dim`,
    which picks axis 0 for three-dimensional input.

    Name the class axis: `softmax(x, dim=-1)`, or `dim=1` for channels-first maps.

    Left alone are a softmax over time or over the items of an unbatched input, weights that go on to
    pool the very axis they were normalised over, and the pairwise scores of a contrastive model. An axis
    counts as the batch if its name says so, or if it has no telling name and leads a table of features
    or the input of a convolution.
    """

    name = "softmax-over-batch"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        Example("g (float[batch, 10] x) => (float[batch, 10] y) { y = Softmax <axis = 0> (x) }", at="y"),
        Example("g (float[4, 10] x) => (float[4, 10] y) { y = LogSoftmax <axis = -2> (x) }", at="y"),
        Example("g (float[batch, 10] x) => (float[10, batch] y) { t = Transpose(x) y = Softmax(t) }", at="y"),
        Example("g (float[T, batch, 9] x) => (float[T, batch, 9] y) { y = Softmax <axis = 1> (x) }", at="y"),
        Example(
            "g (float[N, 3, 8, 8] x) => (float[N, 2, 8, 8] y) { c = Conv(x, w) y = Softmax <axis = 0> (c) }",
            at="y",
            weights={"w": (2, 3, 1, 1)},
            opset=11,
        ),
        Example(
            "g (float[batch, 10] x) => (float[batch, 10] y) { y = Softmax <axis = 0> (x) }",
            at="y",
            lint={"dims": {"batch": 1}},
        ),
    )
    passing = (
        Example("g (float[batch, 10] x) => (float[batch, 10] y) { y = Softmax(x) }"),
        Example("g (float[time, batch] x) => (float[time, batch] y) { y = Softmax <axis = 0> (x) }"),
        Example("g (float[20, 4, 9] x) => (float[20, 4, 9] y) { y = Softmax <axis = 0> (x) }"),
        Example("g (float[N] x) => (float[N] y) { y = Softmax(x) }"),
        Example("g (float[nodes, 4] x) => (float[nodes, 4] y) { y = Softmax <axis = 0> (x) }"),
        Example(_POOLING.format("batch, 8", "8"), weights={"w": (8, 1)}),
        Example(
            """
            g (float[image_batch, 8] a, float[text_batch, 8] b) => (float[image_batch, text_batch] y) {
                scores = Gemm <transB = 1> (a, b)
                y = Softmax(scores)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running(Trait.SOFTMAX):
            shape = step.input(0).shape or ()
            for axis in normalised_axes(step):
                origin = input_origin(shape[axis]) if is_batch(shape[axis]) else None
                if origin is not None and _mixes_samples(context, step, axis, origin):
                    start = format_shape(context.inference.inputs.shapes[origin.tensor])
                    yield self.finding(
                        f"{step.node.op_type} normalises across the batch, axis {axis} of {format_shape(shape)}",
                        step,
                        key=f"{axis} {format_shape(shape)}",
                        notes=[
                            f"that is axis {origin.axis} of input `{origin.tensor}` {start}",
                            "each sample's result depends on the others, and is constant in a batch of one",
                        ],
                        help="pass the class axis to the softmax, usually `dim=-1` or `dim=1`, and export again",
                    )
                    break


def _mixes_samples(context: Context, step: Step, axis: int, origin: Origin) -> bool:
    shape = step.input(0).shape or ()
    batch, others = shape[axis], without_ones((*shape[:axis], *shape[axis + 1 :]))
    if batch == 1 and not context.is_set_by_user(batch):
        # It mixes nothing; `softmax-of-one-element` speaks if the result is constant.
        return False
    if any(map(is_batch, others)) or _is_pooled(context, step, batch):
        return False
    name = context.declared_size(origin)
    if isinstance(name, str) and not _SAYS_NOTHING.fullmatch(name):
        return bool(_SAYS_BATCH.search(name))
    convolved, recurred = context.shared(_leading_axes)
    place = origin.tensor, origin.axis
    is_table = len(context.inference.inputs.shapes[origin.tensor] or ()) == 2
    return bool(others) and place not in recurred and (is_table or place in convolved)


def _is_pooled(context: Context, step: Step, batch: Dim) -> bool:
    """Whether the probabilities weigh a sum over that axis, which shows that it holds items, not samples."""
    for facts, reader in context.downstream(step.output(), Trait.ELEMENTWISE, Trait.MOVES):
        after = reader.output().shape
        if after is None or any(dim == batch and is_batch(dim) for dim in after):
            continue
        if reader.is_a(Trait.PRODUCT):
            return True
        is_weighted = facts.step is not None and facts.step.operator == "Mul"
        if reader.is_a(Trait.REDUCES) and is_weighted and without_ones(after):
            return True
    return False


def _leading_axes(context: Context) -> tuple[set[tuple[str, int]], set[tuple[str, int]]]:
    """The input axes that convolutions take for the batch, and those that recurrent layers take for time."""

    def leading(kind: Trait) -> set[tuple[str, int]]:
        shapes = (step.input(0).shape for step in context.steps(kind) if not step.attributes.get("layout"))
        origins = (origin_of(shape[0]) for shape in shapes if shape)
        return {origin.input_axis[:2] for origin in origins if origin and origin.input_axis}

    return leading(Trait.CONVOLVES), leading(Trait.RECURRENT)
