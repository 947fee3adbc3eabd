"""Which axis is which: across reshapes and transposes, and back to the model's inputs."""

from onnxlint.inference.dims import Dim, Expr, Shape, depends_on_inputs_only
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.origins import Origin, origin_of
from onnxlint.inference.traits import Trait


def without_ones(shape: Shape) -> Shape:
    return tuple([dim for dim in shape if type(dim) is Expr or dim != 1])


def axis_sources(step: Step) -> list[tuple[int, ...]] | None:
    """For each output axis of a copy, reshape or transpose, the input axes that it consists of.

    Axes of size 1 are left out. None if the step does anything but move and merge axes.
    """
    before, after = step.input(0).shape, step.output().shape
    if before is None or after is None or 0 in before:
        return None
    if step.operator == "Transpose":
        order = step.attributes.get("perm") or range(len(before))[::-1]
        return [(axis,) if before[axis] != 1 else () for axis in order] if len(order) == len(before) else None
    if not step.is_a(Trait.RESHAPES, Trait.COPIES):
        return None
    waiting = [axis for axis, dim in enumerate(before) if dim != 1]
    sources = []
    for dim in after:
        count = 0
        size: Dim = 1
        while size != dim:
            if count == len(waiting):
                return None
            size, count = size * before[waiting[count]] if count else before[waiting[0]], count + 1
        sources.append(tuple(waiting[:count]))
        del waiting[:count]
    return None if waiting else sources


def normalised_axes(step: Step) -> range:
    """The axes that a softmax or a cross-entropy spreads over; none if they are not known."""
    shape = step.input(0).shape
    if step.operator == "SoftmaxCrossEntropyLoss":
        return range(1, 2) if shape and len(shape) > 1 else range(0)
    axis = step.attributes.get("axis", -1 if step.opset >= 13 else 1)
    if shape is None or not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        return range(0)
    axis %= len(shape)
    return range(axis, axis + 1 if step.opset >= 13 else len(shape))


def is_full_reduction(step: Step) -> bool:
    return step.is_a(Trait.REDUCES) and step.output().static_size == 1


def input_origin(dim: Dim) -> Origin | None:
    """The input axis that this one is, if it still has that size."""
    origin = origin_of(dim)
    if origin is None or origin.input_axis is None:
        return None
    while origin.continues is not None:
        origin = origin.continues
    return origin if origin.size == dim else None


def sizes_held(facts: Facts) -> tuple[Dim, ...] | None:
    """The contents of a small integer tensor, if each is a number or follows from the inputs' sizes."""
    sizes = tuple(v for v in facts.values or () if isinstance(v, int | Expr) and depends_on_inputs_only(v))
    return sizes if facts.values is not None and len(sizes) == len(facts.values) else None
