"""Finds a learned weight that fixes an axis. A constant that only repeats its size is not to blame."""

from collections.abc import Collection, Iterator, Sequence

from onnxlint.plugin import Axis, Context, Facts, Requirement, Step, origin_of

# For each layer: the axis of its data that the weight's shape fixes, and the weight's position.
_LAYERS = {
    "Conv": (1, 1),
    "ConvInteger": (1, 1),
    "ConvTranspose": (1, 1),
    "QLinearConv": (1, 3),
    "com.microsoft.FusedConv": (1, 1),
    "Gemm": (-1, 1),
    "MatMul": (-1, 1),
    "MatMulInteger": (-1, 1),
    "QLinearMatMul": (-1, 3),
    "com.microsoft.DynamicQuantizeMatMul": (-1, 1),
    "com.microsoft.FusedGemm": (-1, 1),
    "com.microsoft.MatMulIntegerToFloat": (-1, 1),
    "com.microsoft.MatMulNBits": (-1, 1),
    "com.microsoft.QGemm": (-1, 3),
}
_MOST_STEPS_BACK = 8


def fixing_weight(context: Context, requirement: Requirement, axes: Sequence[Axis]) -> Facts | None:
    sizes = [size for size in map(requirement.operands.get, ("left", "right")) if isinstance(size, int)]
    tables = (table for facts in requirement.step.inputs if facts for table in _whole_tables(facts, sizes))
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
    for layer in context.steps(*_LAYERS):
        position, index = _LAYERS[layer.operator]
        shape, weight = layer.input(0).shape or (), _stored(layer.input(index))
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


def _whole_tables(facts: Facts, sizes: list[int]) -> Iterator[Facts]:
    """The learned table that a tensor looks up in full: by every position, or by every pair of them."""
    step = facts.step
    for _ in range(_MOST_STEPS_BACK):
        if step is None or step.operator == "Gather":
            break
        step = step.input(0).step
    if step is None or step.operator != "Gather" or (table := _stored(step.input(0))) is None:
        return
    count, rows = step.input(1).static_size, (table.shape or (None,))[0]
    if table.dtype not in ("bool", "int32", "int64") and any(
        count == n**2 or count == n == rows for n in sizes
    ):
        yield table


def _stored(facts: Facts) -> Facts | None:
    """The stored tensor that this is, perhaps dequantized, cast or transposed."""
    for _ in range(_MOST_STEPS_BACK):
        if facts.stored is not None:
            return facts
        if facts.step is None or facts.step.node.op_type not in (
            "DequantizeLinear",
            "QuantizeLinear",
            "Cast",
            "Transpose",
        ):
            break
        facts = facts.step.input(0)
    return None
