"""Resize and Upsample."""

from collections.abc import Sequence

from onnxlint import limits
from onnxlint.graph import Graph
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import Condition, all_of, any_of, at_least, equal, negate
from onnxlint.inference.dims import Dim, Expr, Shape
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import (
    BOTH,
    CPU,
    CUDA,
    rank_of,
    refused_by_loader,
    unsupported,
)

_RANKS = {"linear": (2, 3, 4, 5), "cubic": (2, 4)}
_ROI, _SIZES = 1, 3
_KEEPS_LENGTH_OPEN = (
    *("Concat", "Slice", "Cast", "Identity", "Abs", "Neg", "Sqrt", "Floor", "Ceil", "Round", "Clip"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Where"),
)


@operator("Resize", "Upsample")
def interpolation(op: Call) -> None:
    mode = op.attribute("mode", "nearest")
    if mode not in _RANKS:
        return
    source = op.shape(0)
    at_load = "scales" in op.step.attributes or (_has_scales(op) and op.loader_knows_value(_scales_index(op)))
    if len(source) not in _RANKS[mode]:
        feature, remedy = "in `{mode}` mode at rank {rank}", "reshape the input to [N, C, H, W], and back"
        unsupported(op, BOTH, feature, remedy, at_load=at_load, mode=mode, rank=len(source))
        return
    needs_float = mode == "cubic" and not op.attribute("antialias") and "int" in (op.input(0).dtype or "")
    if len(source) < 4 and not needs_float:
        return
    kept, grown = zip(*_changes(op, source), strict=True)
    if len(source) >= 4:
        _require_outer_axes_kept(op, mode, kept, grown, at_load)
    if needs_float:
        is_spared = any_of(all_of(*kept), len(source) == 4 and negate(kept[1]))
        feature, remedy = "in `cubic` mode on {dtype}", "cast to float32 before resizing"
        unsupported(op, CPU, feature, remedy, unless=is_spared, dtype=op.input(0).dtype)


def _require_outer_axes_kept(
    op: Call, mode: str, kept: Sequence[Condition], grown: Sequence[Condition], at_load: bool
) -> None:
    remedy = (
        "keep the batch and channel axes: give them a scale of 1, or take their sizes from the input's shape"
    )
    feature = "in `{mode}` mode along the batch axis"
    unsupported(op, BOTH, feature, remedy, unless=kept[0], at_load=at_load, mode=mode)
    channels = kept[1]
    if len(kept) == 4:
        shrinks_channels_last = mode == "linear" or bool(op.attribute("antialias"))
        channels = any_of(channels, all_of(kept[3], any_of(shrinks_channels_last, all_of(*grown[1:3]))))
        if op.input(0).made_by("Transpose"):
            # The optimizer may move the Transpose past the node, which puts other axes first.
            channels = any_of(*kept[1:])
    feature = "in `{mode}` mode along axis 1, which it takes for the channels"
    unsupported(op, BOTH, feature, remedy, unless=channels, at_load=at_load, mode=mode)


def _scales_index(op: Call) -> int:
    return 2 if op.node.op_type == "Resize" and op.opset >= 11 else 1


def _has_scales(op: Call) -> bool:
    return bool(op.input(_scales_index(op)).static_size)


def _changes(op: Call, source: Shape) -> list[tuple[Condition, Condition]]:
    """For each axis, when its scale is 1, and when it is at least 1."""
    axes = [axis % len(source) for axis in op.ints_attribute("axes", ())] or range(len(source))
    scales = op.attribute("scales") or op.values(_scales_index(op))
    changes: list[tuple[Condition, Condition]] = [(True, True)] * len(source)
    if not scales and op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        scales = [_common_scale(op, [source[axis] for axis in axes])] * len(axes)
    given = scales or op.values(_SIZES)
    if given is None or len(given) != len(axes):
        raise Unknown
    for axis, value in zip(axes, given, strict=True):
        if scales and isinstance(value, float):
            changes[axis] = value == 1, value >= 1
        elif not scales and isinstance(value, int | Expr):
            changes[axis] = equal(value, source[axis]), at_least(value, source[axis])
    return changes


def _common_scale(op: Call, sizes: Sequence[Dim]) -> float:
    wanted = op.ints(_SIZES) if op.values(_SIZES) else ()
    if not wanted or min(op.ints_attribute("axes", ()), default=0) < 0:
        raise Unknown
    ratios = [new / op.number(old) if op.number(old) else 1 for new, old in zip(wanted, sizes, strict=False)]
    return min(ratios) if op.attribute("keep_aspect_ratio_policy") == "not_larger" else max(ratios)


@operator("Resize", since=11)
def resize_options(op: Call) -> None:
    mode, antialias = op.attribute("mode", "nearest"), op.attribute("antialias")
    if antialias and mode == "nearest":
        remedy = "drop `antialias`, or use `linear` or `cubic` mode"
        unsupported(op, BOTH, "with `antialias` in `nearest` mode", remedy, at_load=True)
    if op.attribute("exclude_outside") and mode != "cubic" and not antialias:
        remedy = "drop `exclude_outside`; it is for `cubic` mode and for `antialias`"
        unsupported(op, BOTH, "with `exclude_outside` in `{mode}` mode", remedy, at_load=True, mode=mode)
    if op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch" and _has_scales(op):
        refused_by_loader(
            op, "invalid-resize", "{op} can keep the aspect ratio with sizes, but not with scales"
        )
    if antialias and op.input(0).dtype == "uint8" and rank_of(op, 0) == 4:
        kept = [kept for kept, _ in _changes(op, op.shape(0))]
        feature, remedy = "with `antialias` on channels-last uint8", "cast to float32 before resizing"
        unsupported(op, CUDA, feature, remedy, unless=any_of(kept[1], negate(kept[3])), is_recent=True)


@operator("Resize", since=11)
def countable_sizes(op: Call) -> None:
    """The loader takes `sizes` of a length that it does not know for an empty list."""
    if (
        op.has(_SIZES)
        and _is_uncounted(op, op.node.graph, op.node.inputs[_SIZES])
        and op.loader_knows_rank(0)
    ):
        remedy = (
            "pick single sizes with Gather, or Reshape `sizes` to its length, so that the length is known"
        )
        unsupported(op, BOTH, "with `sizes` of a length that it cannot work out", remedy, at_load=True)


def _is_uncounted(op: Call, graph: Graph, name: str) -> bool:
    """Whether a vector has the length of an input that declares none, or of a shape of unknown rank."""
    loader, pending = op.ledger.loader, [name]
    fed = {info.name: info.shape for info in loader.model.graph.required_inputs}
    for item in pending:
        home = graph.defining_graph(item)
        if (node := home.producers.get(item) if home else None) is None:
            is_open = home is loader.model.graph and not all(
                isinstance(dim, int) for dim in fed.get(item, (1,)) or [None]
            )
        else:
            is_open = node.operator == "Shape" and any(
                loader.never_knows_rank(node.graph, item) for item in node.inputs
            )
            pending += [
                item for item in node.inputs if node.operator in _KEEPS_LENGTH_OPEN and item not in pending
            ]
        if is_open:
            return not loader.knows_shape(graph, name)
        if len(pending) > limits.FOLDED_ELEMENTS:
            break
    return False


@operator("Resize", since=11)
def empty_axes(op: Call) -> None:
    if sizes := op.values(_SIZES):
        source = op.shape(0)
        for axis, size in zip(op.ints_attribute("axes", ()) or range(len(source)), sizes, strict=False):
            if isinstance(size, int | Expr) and not op.bounds.is_at_least(source[axis], 1):
                fits = any_of(at_least(source[axis], 1), equal(size, 0))
                feature, remedy = "from an empty axis {axis} to size {size}", "resize only what is not empty"
                unsupported(op, BOTH, feature, remedy, unless=fits, axis=axis, size=size, before=source[axis])


@operator("Resize", since=11)
def crop(op: Call) -> None:
    if op.attribute("coordinate_transformation_mode") != "tf_crop_and_resize":
        return
    roi, rank = op.input(_ROI), len(op.shape(0))
    if roi.dtype in ("float16", "float64") and roi.static_size:
        # The CPU widens a node on float16, and all its inputs with it.
        providers = CUDA if roi.dtype == op.input(0).dtype == "float16" else BOTH
        feature, remedy = "with a `roi` of {dtype}", "give `roi` in float32"
        unsupported(op, providers, feature, remedy, at_load=op.loader_knows_value(_ROI), dtype=roi.dtype)
    needed = 2 * (len(op.ints_attribute("axes", ())) or rank)
    # Surplus scales get this far only where the result is empty, and then the kernel reads neither.
    has_surplus = (op.input(_scales_index(op)).static_size or 0) > rank
    if roi.static_size not in (None, needed, 2 * rank) and not has_surplus:
        feature, remedy = "with {count} entries in `roi`", f"give {needed}: all the starts, then all the ends"
        unsupported(op, CPU, feature, remedy, is_recent=True, count=roi.static_size)


@operator("Upsample")
def upsample(op: Call) -> None:
    mode, rank = op.attribute("mode", "nearest"), len(op.shape(0))
    if (mode == "cubic" and rank in (2, 4)) or (mode, rank) in (("linear", 3), ("linear", 5), ("nearest", 5)):
        feature, remedy = "in `{mode}` mode at rank {rank}", "export at opset 11 or later, which uses Resize"
        unsupported(op, CUDA, feature, remedy, mode=mode, rank=rank)
