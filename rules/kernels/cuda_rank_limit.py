from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, Shape, Step, format_shape

from .._repeats import grouped
from ._cuda import on_cuda, severity_on_cuda
from ._obstacles import others

_LIMIT = 8
_RESIZE_LIMIT = 5
_NINE = "2, 2, 2, 2, 2, 2, 2, 2, 2"


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _spread(shape: Shape) -> int:
    return sum(size != 1 for size in shape)


def _stretches(shape: Shape, result: Shape) -> bool:
    """Whether an input is broadcast, and is more than a single number."""
    pairs = zip(_padded(shape, len(result)), result, strict=True)
    return _spread(shape) > 0 and any(size == 1 and full != 1 for size, full in pairs)


def _binary(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    if len(inputs) != 2 or not all(map(_spread, inputs)):
        return 0
    left, right = (_stretches(shape, result) for shape in inputs)
    # A second input of one channel has a kernel of its own.
    return len(result) if left or (right and _spread(inputs[1]) > 1) else 0


def _where(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    return len(result) if any(_stretches(shape, result) for shape in inputs) else 0


def _transpose(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    """Axes of size 1 are dropped, and neighbours that stay neighbours are merged."""
    places = {axis: place for place, axis in enumerate(a for a, size in enumerate(inputs[0]) if size != 1)}
    order = [places[axis] for axis in step.attributes.get("perm", range(len(result))[::-1]) if axis in places]
    return 1 + sum(second != first + 1 for first, second in pairwise(order))


def _expand(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    """Neighbouring axes are merged where both grow or neither does."""
    pairs = zip(_padded(inputs[0], len(result)), result, strict=True)
    return len(list(groupby(size == 1 for size, full in pairs if full != 1)))


def _slice(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    """Each axis that is cut counts, and each run of axes that are not."""
    cuts = [size != kept for size, kept in zip(inputs[0], result, strict=True) if size != 1]
    return sum(len(list(run)) if is_cut else 1 for is_cut, run in groupby(cuts))


def _tile(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    """Repeats of whole leading blocks are plain copies."""
    repeated = [axis for axis, size in enumerate(inputs[0]) if size != result[axis]]
    return len(result) if repeated and repeated[-1] > 1 and _spread(inputs[0][: repeated[-1]]) else 0


def _resize(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    """One that changes nothing is a copy, which has the usual limit."""
    return len(result) if inputs[0] != result or len(result) > _LIMIT else 0


def _every_axis(step: Step, inputs: Sequence[Shape], result: Shape) -> int:
    return len(result)


_BINARY = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "PRelu", "Max", "Min", "Sum"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor", "BitwiseAnd"),
)
_AXES_NEEDED: dict[str, Callable[[Step, Sequence[Shape], Shape], int]] = {
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(("Pad", "TopK"), _every_axis),
    "Expand": _expand,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
    "Transpose": _transpose,
    "Where": _where,
}


def _add(other: str, **arguments: object) -> Example:
    text = f"g (float[{_NINE}] x, float[{other}] z) => (float[{_NINE}] y) {{ y = Add(x, z) }}"
    severity = "error" if arguments.get("target") == "cuda" else None
    return Example(text, at="y", severity=severity, lint=arguments)


def _permuted(order: str) -> Example:
    text = f"g (float[{_NINE}] x) => (float[{_NINE}] y) {{ y = Transpose <perm = [{order}]> (x) }}"
    return Example(text, at="y")


class CudaRankLimit(Rule):
    """A tensor has more axes than the CUDA kernel can index, so the model fails when it runs there.

    CUDA's kernels for broadcasting, Transpose, Expand, Slice, Tile, Pad and TopK hold at most 8 axes,
    and that for Resize 5. The model loads, passes every test on the CPU, and then fails on a GPU with
    "TArray size must be within range". Patchifying video and nested windows reach such ranks.

    Reshape so that neighbouring axes which are treated alike become one, or do the operation in two steps.

    It is an error under `--target cuda`, a warning by default, and silent under `--target cpu`. What the
    kernels simplify by themselves is left alone: equal shapes, a scalar or per-channel operand, and axes
    that they can merge.
    """

    name = "cuda-rank-limit"
    category = "kernels"
    severity = Severity.WARNING
    failing = (
        _add("2, 1, 2"),
        _add("2, 1, 2", target="cuda"),
        _permuted("8, 7, 6, 5, 4, 3, 2, 1, 0"),
        Example(
            """
            g (float[1, 1, 2, 2, 2, 2] x) => (y) <int64[6] sizes = {1, 1, 4, 4, 4, 4}> {
                y = Resize(x, , , sizes)
            }""",
            at="y",
        ),
    )
    passing = (
        _add(_NINE),
        _add("2, 1, 1"),
        _add("2, 1, 2", target="cpu"),
        _permuted("1, 0, 2, 3, 4, 5, 6, 7, 8"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        steps = [step for step in on_cuda(context, *_AXES_NEEDED) if _exceeds(step)]
        for first, *rest in grouped(steps, lambda step: step.operator):
            shape = first.output().shape or ()
            tensors = [facts for facts in (*first.inputs, first.output()) if facts is not None]
            is_proven = (
                all(facts.static_size and not facts.doubts for facts in tensors)
                and first.scope.guard is True
                and not first.scope.choices
                and not _may_be_merged(context, first)
            )
            yield self.finding(
                f"{first.operator} works on {len(shape)} axes, but its CUDA kernel takes at most {_limit(first)}",
                first,
                notes=[f"its result is {format_shape(shape)}", *others([first, *rest])],
                help="reshape so that neighbouring axes which are treated alike become one",
                severity=severity_on_cuda(context, is_proven),
            )


def _limit(step: Step) -> int:
    return _RESIZE_LIMIT if step.operator == "Resize" else _LIMIT


def _exceeds(step: Step) -> bool:
    result = step.output().shape
    if result is None or len(result) <= _limit(step) or 0 in result or step.scope.guard is False:
        return False
    shapes = [facts.shape for facts in step.inputs if facts is not None]
    inputs = [shape for shape in shapes if shape is not None]
    return len(inputs) == len(shapes) and _AXES_NEEDED[step.operator](step, inputs, result) > _limit(step)


def _may_be_merged(context: Context, step: Step) -> bool:
    """Graph optimizations push a Transpose through other nodes, and cancel it against another."""
    return step.operator == "Transpose" and len(context.steps("Transpose")) > 1
