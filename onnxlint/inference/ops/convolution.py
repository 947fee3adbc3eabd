"""Convolutions and pools."""

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, at_least, at_most, divisible, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._parameters import loader_overlooks, share
from onnxlint.inference.ops._windows import Window, per_axis, read_windows, slide
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Roles, Trait

_CHANNELS = "{op} gets {left} input channels, but its weight is made for {right}"


def convolved(op: Call, source: Shape | None, weight_index: int, bias_index: int | None) -> Shape:
    """The shape of Conv on channels-first data, given the positions of its weight and bias."""
    return convolved_with(op, source, op.input(weight_index).shape, bias_index)


def convolved_with(op: Call, source: Shape | None, weight: Shape | None, bias_index: int | None) -> Shape:
    source, weight, groups = _operands(op, source, weight)
    expected = op.derived(weight[1] * groups, weight[1])
    op.equal(source[1], expected, "conv-channel-mismatch", _CHANNELS, groups=groups)
    template = "the {filters} filters of {op} do not divide into {groups} groups"
    op.require(
        divisible(weight[0], groups), "conv-channel-mismatch", template, filters=weight[0], groups=groups
    )
    _require_bias(op, bias_index, weight[0])
    return source[0], weight[0], *slide(op, source[2:], weight[2:], "convolution")


def pooled(op: Call, source: Shape | None) -> Shape:
    """The shape of a pool on channels-first data."""
    kernel = op.ints_attribute("kernel_shape")
    per_axis(op, "kernel_shape", len(kernel), 1)
    source = _of_rank(op, source, len(kernel) + 2)
    shape = *source[:2], *slide(op, source[2:], kernel, "pooling")
    _require_elements(op, source)
    return shape


@operator("Conv", traits=Trait.CONVOLVES | Trait.LAYER, roles=Roles(weights=(1,), bias=2))
def conv(op: Call) -> Shape:
    return convolved(op, op.input(0).shape, 1, 2)


@operator("ConvTranspose", traits=Trait.CONVOLVES | Trait.LAYER, roles=Roles(weights=(1,), bias=2))
def conv_transpose(op: Call) -> Shape:
    source, weight, groups = _operands(op, op.input(0).shape, op.input(1).shape)
    op.equal(source[1], weight[0], "conv-channel-mismatch", _CHANNELS, groups=groups)
    channels = op.derived(weight[1] * groups, weight[1])
    _require_bias(op, 2, channels)
    share(op, weight[0], groups, "groups of channels", "conv-channel-mismatch")
    space, fixed = source[2:], op.ints_attribute("output_shape", ())
    if fixed and len(fixed) not in (len(space), len(source)):
        template = "`output_shape` of {op} is {fixed}, but there are {count} spatial axes"
        op.fail("invalid-attribute", template, fixed=fixed, count=len(space))
    targets = fixed[-len(space) :] or (None,) * len(space)
    axes = zip(
        space,
        read_windows(op, weight[2:]),
        per_axis(op, "output_padding", len(space), 0),
        targets,
        strict=True,
    )
    return source[0], channels, *(op.resized(axis[0], _grown(op, *axis)) for axis in axes)


def _grown(op: Call, size: Dim, window: Window, extra: int, target: int | None) -> Dim:
    may_run = op.departs(Departure.CONV_CHECKS_LESS)
    template = "`output_padding` of {op} is {extra}, but must be less than its stride or dilation"
    op.require(
        extra < max(window.stride, window.dilation),
        "invalid-attribute",
        template,
        advisory=may_run,
        extra=extra,
    )
    reach = (size - 1) * window.stride + window.extent
    # The kernel reads -1 as a size that is left to it.
    if target is not None and not (target == -1 and loader_overlooks(op)):
        template = "`output_shape` of {op} asks for {left}, which an axis of size {right} cannot grow to"
        fits = target > 0 and at_most(target, reach + window.stride - 1)
        op.require(
            fits,
            "shape-mismatch",
            template,
            advisory=may_run and target > 0,
            left=op.derived(target),
            right=size,
        )
        if isinstance(size, int) and target < size:
            op.part_from_loader("give `pads` in place of an `output_shape` that is smaller than the input")
        return target
    grown = reach + extra - window.before - window.after
    if window.same and op.departs(Departure.SAME_PADS_NEVER_NEGATIVE):
        if op.bounds.is_at_least(window.stride - extra - window.extent, 1):
            op.part_from_loader("replace `auto_pad` with the `pads` and `output_padding` that are meant")
        grown = op.bounds.minimum(grown, size * window.stride)
    elif window.same:
        grown = size * window.stride
    template = "the pads of {op} leave nothing of an axis of size {size}"
    op.require(at_least(grown, 1), "conv-kernel-exceeds-input", template, size=size)
    return grown


@operator("MaxPool", traits=Trait.POOLS | Trait.RECTIFIES)
@operator("AveragePool", traits=Trait.POOLS | Trait.LAYER)
@operator("LpPool", traits=Trait.POOLS)
def pool(op: Call) -> list[Shape]:
    return [pooled(op, op.input(0).shape)] * 2


@operator("GlobalAveragePool", traits=Trait.LAYER)
@operator("GlobalMaxPool", traits=Trait.RECTIFIES)
@operator("GlobalLpPool")
def global_pool(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 3)
    _require_elements(op, source)
    return *source[:2], *(1 for _ in source[2:])


def _require_elements(op: Call, source: Shape) -> None:
    for axis, size in enumerate(source[1:], start=1):
        if not op.bounds.is_at_least(size, 1):
            fits = any_of(at_least(size, 1), equal(source[0], 0))
            op.require(fits, "empty-input", "{op} has nothing to pool on axis {axis}", axis=axis, size=size)


def _operands(op: Call, source: Shape | None, weight: Shape | None) -> tuple[Shape, Shape, int]:
    if op.attribute("pads") and (op.attribute("auto_pad") or "NOTSET") != "NOTSET":
        op.fail("invalid-attribute", "{op} has both `auto_pad` and `pads`", at_load=True)
    kernel = op.ints_attribute("kernel_shape", ())
    if weight is None:
        if source is None and not kernel:
            raise Unknown
        weight = (*op.unknown_shape(2), *(kernel or op.unknown_shape(len(source or ()) - 2)))
    if len(weight) < 3:
        op.fail("rank-mismatch", "the weight of {op} is {weight}, but needs at least 3 axes", weight=weight)
    template = "`kernel_shape` of {op} is {kernel}, but its weight is {weight}"
    if kernel and len(kernel) != len(weight) - 2:
        op.fail("parameter-shape-mismatch", template, kernel=kernel, weight=weight)
    for declared, actual in zip(kernel, weight[2:], strict=False):
        op.equal(actual, declared, "parameter-shape-mismatch", template, kernel=kernel, weight=weight)
    groups = op.int_attribute("group", 1)
    if groups < 1:
        op.fail("invalid-attribute", "`group` of {op} is {groups}", groups=groups)
    return _of_rank(op, source, len(weight)), weight, groups


def _of_rank(op: Call, source: Shape | None, rank: int) -> Shape:
    if source is None:
        return op.unknown_shape(rank)
    if len(source) != rank:
        template = "{op} over {count} spatial axes needs an input of rank {expected}, but gets {source}"
        op.fail("rank-mismatch", template, count=rank - 2, expected=rank, source=source, index=0)
    return source


def _require_bias(op: Call, index: int | None, channels: Dim) -> None:
    if index is not None and op.input(index).shape is not None:
        (length,) = op.shape(index, rank=1, kind="parameter-shape-mismatch")
        op.equal(
            length,
            channels,
            "parameter-shape-mismatch",
            "the bias of {op} has {left} entries for {right} channels",
        )
