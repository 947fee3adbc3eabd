"""Finds a learned weight that fixes an axis. A constant that only repeats its size is not to blame."""

from collections.abc import Collection, Iterator, Sequence

from onnxlint.plugin import Axis, Context, Facts, Requirement, Step, Trait, origin_of


def fixing_weight(context: Context, requirement: Requirement, axes: Sequence[Axis]) -> Facts | None:
    sizes = [size for size in map(requirement.operands.get, ("left", "right")) if isinstance(size, int)]
    tables = (
        table for facts in requirement.step.inputs if facts for table in _whole_tables(context, facts, sizes)
    )
    return next(tables, None) or next(_layer_weights(context, requirement, axes, sizes), None)


def _layer_weights(
    context: Context, requirement: Requirement, axes: Sequence[Axis], sizes: list[int]
) -> Iterator[Facts]:
    """The weights of layers that take the axis, or the size that pins it, as their channels or features."""
    step = requirement.step
    places = {place for axis in axes for place in axis.places}
    pins = set(map(origin_of, sizes))
    is_reshape = step.operator == "Reshape"
    splits_features = is_reshape and _splits_last_axis(step, places)
    if is_reshape and (result := step.output().shape) and (splits_features or len(result) == 2):
        pins = {origin_of(result[-1])}
    features = sizes if splits_features else []
    for layer in context.steps(Trait.CONVOLVES, Trait.PRODUCT):
        position, shape = 1 if layer.is_a(Trait.CONVOLVES) else -1, layer.input(0).shape or ()
        weight = _stored(context, layer.input(layer.roles.weights[0])) if layer.roles.weights else None
        origin = origin_of(shape[position]) if len(shape) > 1 else None
        if weight is None or origin is None or layer is step:
            continue
        if origin.input_axis in places or not pins.isdisjoint(origin.trail()) or shape[position] in features:
            yield weight


def _splits_last_axis(reshape: Step, places: Collection[object]) -> bool:
    """As into the heads of an attention layer."""
    source, result = reshape.input(0).shape or (), reshape.output().shape or ()
    origin = origin_of(source[-1]) if source else None
    return origin is not None and origin.input_axis in places and result[: len(source) - 1] == source[:-1]


def _whole_tables(context: Context, facts: Facts, sizes: list[int]) -> Iterator[Facts]:
    """The learned table that a tensor looks up in full: by every position, or by every pair of them."""
    step = context.trace(facts, _whole_tables, lambda s, _: None if s.is_a("Gather") else s.input(0)).step
    if step is None or (table := _stored(context, step.input(0))) is None:
        return
    count, rows = step.input(1).static_size, (table.shape or (None,))[0]
    if table.dtype not in ("bool", "int32", "int64") and any(
        count == n**2 or count == n == rows for n in sizes
    ):
        yield table


def _stored(context: Context, facts: Facts) -> Facts | None:
    """The stored tensor that this is, perhaps dequantized, cast or transposed."""

    def earlier(step: Step, result: Facts) -> Facts | None:
        is_recoded = step.node.op_type in ("DequantizeLinear", "QuantizeLinear", "Cast", "Transpose")
        return step.input(0) if is_recoded and result.stored is None else None

    source = context.trace(facts, _stored, earlier)
    return source if source.stored is not None else None
