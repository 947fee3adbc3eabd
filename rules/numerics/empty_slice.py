from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    Trait,
    dtypes,
    fold_identical,
    format_shape,
)

_PASSED = (Trait.ELEMENTWISE, Trait.MOVES, "Slice")
# These take an empty piece as "nothing to add".
_COLLECT = (Trait.JOINS, "Loop", "ScatterElements", "ScatterND", "SequenceInsert")


def _sliced(start: int, end: int, step: int = 1, size: str = "T", rest: str = "y = ReduceSum(s)") -> Example:
    text = f"""
        g (float[N, {size}] x) => (float[A, B] y)
        <int64[1] start = {{{start}}}, int64[1] end = {{{end}}}, int64[1] axis = {{1}}, int64[1] step = {{{step}}}> {{
            s = Slice(x, start, end, axis, step)
            {rest}
        }}"""
    return Example(text, at="s")


class EmptySlice(Rule):
    """A Slice selects nothing, whatever the input.

    An empty tensor is no error: sums over it are 0, means are NaN, and the layers before it stop
    mattering. The usual causes are `x[:-n]` with `n = 0`, a start beyond the end of the axis, and a
    reversing slice that ends at -1, which means the last element and not "before the first".

    Write `x[: x.shape[0] - n]` for a crop that may be 0. To reverse, use `flip`, or an end of
    -9223372036854775807.

    Left alone are empty slices in arithmetic on shapes, pieces that are only concatenated or assigned,
    placeholders that a branch returns, and slices that are empty only at the sizes that you named.
    """

    name = "empty-slice"
    category = "numerics"
    severity = Severity.WARNING
    failing = (
        _sliced(-1, -1, -1),
        _sliced(0, 0),
        _sliced(3, 2),
        _sliced(0, 5, -1),
        _sliced(8, 12, size="8", rest="y = Relu(s)"),
        Example(
            "g (float[N, 8] x) => (float[N, 0] y) { y = Slice <starts = [4], ends = [4], axes = [1]> (x) }",
            at="y",
            opset=9,
        ),
    )
    passing = (
        _sliced(-1, -9223372036854775807, -1),
        _sliced(1, 9),
        _sliced(8, 12, size="8", rest="n = Neg(s) y = Concat <axis = 1> (x, n)"),
        Example(
            """
            g (float[N, 8] x, bool cached) => (float[N, M] y) <int64[1] zero = {0}, int64[1] last = {1}> {
                y = If(cached) <
                    then_branch = a () => (float[N, 0] nothing) { nothing = Slice(x, zero, zero, last) },
                    else_branch = b () => (float[N, 8] all) { all = Identity(x) }>
            }"""
        ),
        Example(_sliced(1, 9).text, lint={"dims": {"T": 1}}),
        Example(
            """
            g (float[N, 8] x) => (int64[1] y) <int64[1] start = {2}, int64[1] end = {9}> {
                shape = Shape(x)
                rest = Slice(shape, start, end)
                y = ReduceProd(rest)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Slice"):
            source, result = step.input(0), step.output()
            before, after = source.shape or (), result.shape or ()
            if 0 not in after or 0 in before or not source.is_trusted or step.scope.guard is not True:
                continue
            axis = after.index(0)
            is_shape = source.dtype in dtypes.INTEGERS and len(before) == 1 and source.values is not None
            if is_shape or context.is_set_by_user(after[axis]) or not _matters(context, result):
                continue
            bounds = _bounds(step, axis)
            is_reversed = bounds is not None and bounds[1] == -1 and str(bounds[2]).startswith("-")
            yield self.finding(
                f"Slice selects nothing from axis {axis} of {format_shape(before)}, whatever the input",
                step,
                key=f"{axis} {format_shape(before)}",
                notes=[f"it runs from {bounds[0]} to {bounds[1]} in steps of {bounds[2]}"] if bounds else [],
                help="an end of -1 is the last element; to reverse, use `flip` or an end of -9223372036854775807"
                if is_reversed
                else "check the bounds in the source model; `x[:-n]` is empty when `n` is 0",
            )


def _matters(context: Context, empty: Facts) -> bool:
    uses = [step for _, step in context.downstream(empty, *_PASSED)]
    if not all(step.is_a(*_PASSED, *_COLLECT) for step in uses):
        return True
    carriers = [empty, *(step.output() for step in uses if step.is_a(*_PASSED))]
    if any(map(context.is_model_output, carriers)):
        return True
    # What a branch returns is a placeholder, unless the other branch has nothing better.
    scope = empty.step.scope if empty.step else None
    owner = context.step_of(scope.graph.owner) if scope and scope.graph.owner else None
    if scope is None or owner is None or owner.operator != "If":
        return False
    return any(
        returned in carriers and 0 in (result.shape or ()) and _matters(context, result)
        for returned, result in zip(scope.results, owner.outputs, strict=False)
    )


def _bounds(step: Step, axis: int) -> tuple[object, object, object] | None:
    """The start, end and step along one axis."""
    starts, ends, axes, steps = (
        step.attributes.get(name) or step.input(index).values
        for index, name in enumerate(("starts", "ends", "axes", "steps"), start=1)
    )
    if not starts or not ends:
        return None
    rank = len(step.input(0).shape or ())
    for start, end, cut, stride in zip(starts, ends, axes or range(rank), steps or [1] * rank, strict=False):
        if cut in (axis, axis - rank):
            return start, end, stride
    return None
