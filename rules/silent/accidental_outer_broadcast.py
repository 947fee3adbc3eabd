from collections.abc import Iterator
from itertools import permutations

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Shape,
    Step,
    Trait,
    fold_identical,
    format_shape,
    input_origin,
    is_batch,
    is_full_reduction,
    without_ones,
)

_READ_A_MATRIX = (
    Trait.PRODUCT,
    Trait.SOFTMAX,
    Trait.GIVES_INDICES,
    "ReduceLogSumExp",
    "TopK",
    "Transpose",
    "Trilu",
)


def _model(body: str, target: str = "N") -> Example:
    text = f"""
        g (float[N, 8] x, float[{target}] target) => (float y) {{
            pred = MatMul(x, w)
            {body}
        }}"""
    return Example(text, at="d", weights={"w": (8, 1)})


class AccidentalOuterBroadcast(Rule):
    """A vector meets a column, so that `[N]` with `[N, 1]` becomes `[N, N]`.

    Broadcasting lines shapes up from the right. When one tensor has an axis of size 1 that the other
    lacks, as a one-unit output layer or `keepdim=True` leaves behind, every sample is combined with
    every other sample. A batch of one hides this, and so does the mean that usually follows.

    Give both tensors the same rank: `pred.squeeze(-1)`, or `target.unsqueeze(-1)`.

    A model that plainly wants all pairs is left alone: one that adds the axis itself (`x[:, None] - y`),
    builds a mask from positions, combines the result with a matrix product as pairwise distances do, or
    goes on to search or normalise its rows.
    """

    name = "accidental-outer-broadcast"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _model("d = Sub(pred, target) e = Mul(d, d) y = ReduceMean <keepdims = 0> (e)"),
        _model("d = Sub(pred, target) y = ReduceL1 <keepdims = 0> (d)", target="M"),
        _model("d = Mul(target, pred) e = Sub(pred, target) s = Add(d, e) y = ReduceSum <keepdims = 0> (s)"),
        Example(
            "g (float[N, 1, H, W] p, float[N, H, W] mask) => (float[N, N, H, W] y) { y = Mul(p, mask) }",
            at="y",
        ),
        _model(
            """n = Shape(target) both = Concat <axis = 0> (n, n) p = Expand(pred, both) t = Expand(target, both)
            d = Sub(p, t) y = ReduceSumSquare <keepdims = 0> (d)"""
        ),
        Example(
            "g (float[8, 1] p, float[8] label) => (bool[8, 8] y) { y = Equal(p, label) }", at="y", opset=11
        ),
    )
    passing = (
        _model("d = Sub(pred, target) y = ReduceMean <keepdims = 0> (d)", target="N, 1"),
        _model("d = Sub(pred, target) s = Softmax(d) y = ReduceMax <keepdims = 0> (s)"),
        Example("g (float[N, 1] a, float[M] b) => (float[N, M] y) { y = Sub(a, b) }"),
        Example(
            """
            g (float[N] a, float[N] b) => (float[N, N] y) <int64[1] last = {1}> {
                column = Unsqueeze(a, last)
                y = Sub(column, b)
            }"""
        ),
        Example(
            """
            g (float[N, 8] x) => (float[N, N] y) <int64[1] last = {1}> {
                column = ReduceSumSquare(x, last)
                row = ReduceSumSquare <keepdims = 0> (x, last)
                norms = Add(column, row)
                dots = Gemm <transB = 1, alpha = 2.0> (x, x)
                y = Sub(norms, dots)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running(Trait.BROADCASTS):
            if len(step.inputs) > 3 or len(step.output().shape or ()) < 2:
                continue
            for wide, narrow in permutations(_unexpanded(context, step.value_inputs), 2):
                crossed = _crossed_sizes(wide, narrow)
                if crossed and not _is_meant(context, step, wide, narrow, *crossed):
                    yield self._finding(step, wide, narrow)
                    break

    def _finding(self, step: Step, wide: Facts, narrow: Facts) -> Finding:
        shapes = [format_shape(facts.shape) for facts in (wide, narrow, step.output())]
        return self.finding(
            f"{shapes[0]} with {shapes[1]} broadcasts to {shapes[2]}, pairing every sample with every other",
            step,
            key=" ".join(shapes),
            notes=[f"`{wide.name}` has an axis of size 1 that `{narrow.name}` lacks"],
            help=f"remove that axis from `{wide.name}` (`squeeze`), or add it to `{narrow.name}` (`unsqueeze`)",
            cause=wide.step.node if wide.step else None,
        )


def _unexpanded(context: Context, tensors: list[Facts]) -> list[Facts]:
    """PyTorch's losses expand both tensors to the common shape before they combine them."""
    if all(facts.made_by("Expand") for facts in tensors):
        return [context.source_of(facts, "Expand") for facts in tensors]
    return tensors


def _crossed_sizes(wide: Facts, narrow: Facts) -> tuple[Dim, Dim] | None:
    """The leading size of both tensors, if broadcasting sets it against an axis of size 1."""
    if not wide.shape or not narrow.shape or len(wide.shape) <= len(narrow.shape):
        return None
    left, right = without_ones(wide.shape), without_ones(narrow.shape)
    if not left or not right or not _may_be_one_axis(left[0], right[0]):
        return None
    place, other_place = _leading_axis(wide.shape), _leading_axis(narrow.shape)
    if place >= other_place or wide.shape[other_place] != 1 or not (wide.is_trusted and narrow.is_trusted):
        return None
    return left[0], right[0]


def _leading_axis(shape: Shape) -> int:
    return next(axis for axis, dim in enumerate(shape, start=-len(shape)) if dim != 1)


def _may_be_one_axis(left: Dim, right: Dim) -> bool:
    if isinstance(left, int) or isinstance(right, int):
        # Fixed sizes are often equal by chance.
        return left == right and input_origin(left) is not None and input_origin(right) is not None
    return left == right or (is_batch(left) and is_batch(right))


def _is_meant(context: Context, step: Step, wide: Facts, narrow: Facts, size: Dim, other: Dim) -> bool:
    if not (context.depends_on_data(wide) and context.depends_on_data(narrow)):
        return True
    # A layer leaves an axis of size 1 behind; one that the author added is there to make pairs.
    sources = [
        facts
        for facts in context.upstream(wide, Trait.ELEMENTWISE)
        if not facts.made_by(Trait.ELEMENTWISE)
        and facts.shape == wide.shape
        and context.depends_on_data(facts)
    ]
    if sources and all(_has_added_axis(context, facts) for facts in sources):
        return True
    if context.source_of(wide, Trait.PICKS) is context.source_of(narrow, Trait.PICKS, "Squeeze"):
        return True
    later = [reader for _, reader in context.downstream(step.output(), Trait.ELEMENTWISE)]
    if size != other and not any(map(is_full_reduction, later)):
        return True
    shape = step.output().shape
    return any(reader.is_a(*_READ_A_MATRIX) for reader in later) or any(
        facts.shape == shape and not facts.made_by(Trait.ELEMENTWISE, "Expand")
        for reader in (step, *later)
        if reader.is_a(Trait.BROADCASTS)
        for operand in reader.value_inputs
        for facts in context.upstream(operand, Trait.ELEMENTWISE)
    )


def _has_added_axis(context: Context, facts: Facts) -> bool:
    facts = context.source_of(facts, Trait.PICKS)
    step = facts.step
    if step is None or not step.is_a(Trait.RESHAPES):
        return facts.made_by("Transpose", "Expand")
    return len(step.input(0).shape or ()) < len(facts.shape or ())
