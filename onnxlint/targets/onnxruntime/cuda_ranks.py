"""How many axes the CUDA kernels take, after they have merged those that they treat alike."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from onnxlint.inference.dims import Shape
from onnxlint.inference.facts import Step
from onnxlint.inference.traits import Trait

_LIMIT = 8


_RESIZE_LIMIT = 5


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


_AXES_NEEDED: dict[str, Callable[[Step, Sequence[Shape], Shape], int]] = {
    "PRelu": _binary,
    **dict.fromkeys(("Pad", "TopK"), _every_axis),
    "Expand": _expand,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
    "Transpose": _transpose,
    "Where": _where,
}


def most_axes(step: Step) -> int:
    return _RESIZE_LIMIT if step.operator == "Resize" else _LIMIT


def has_too_many_axes(step: Step) -> bool:
    result = step.output().shape
    if result is None or len(result) <= most_axes(step) or 0 in result or step.scope.guard is False:
        return False
    shapes = [facts.shape for facts in step.inputs if facts is not None]
    inputs = [shape for shape in shapes if shape is not None]
    is_binary = step.is_a(Trait.BROADCASTS) and not step.is_a("Mean")
    needed = _AXES_NEEDED.get(step.operator, _binary if is_binary else None)
    return (
        needed is not None and len(inputs) == len(shapes) and needed(step, inputs, result) > most_axes(step)
    )
