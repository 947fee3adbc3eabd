"""Normalisation over batches, instances, layers and groups."""

from onnxlint.inference.call import Call
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Shape
from onnxlint.inference.ops._broadcasting import broadcast_to
from onnxlint.inference.ops._parameters import (
    MISMATCH,
    positive_attribute,
    require_count,
    require_shape,
    share,
)
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Roles, Trait


@operator("BatchNormalization", traits=Trait.LAYER, roles=Roles(bias=2))
def batch_normalization(op: Call) -> list[Shape]:
    source = op.shape_of_rank_at_least(0, 1)
    statistics = (source[1:2] if op.attribute("spatial", 1) else source[1:]) or (1,)
    for index, what in enumerate(("the scale", "the bias", "the mean", "the variance"), start=1):
        require_shape(op, index, statistics, what)
    return [source, *[statistics] * 4]


@operator("InstanceNormalization", traits=Trait.LAYER)
def instance_normalization(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 3)
    require_shape(op, 1, source[1:2], "the scale")
    require_shape(op, 2, source[1:2], "the bias")
    return source


@operator("GroupNormalization", traits=Trait.LAYER)
def group_normalization(op: Call) -> Shape:
    op.dtypes[0] = op.input(0).dtype
    source, groups = op.shape_of_rank_at_least(0, 2), positive_attribute(op, "num_groups")
    share(op, source[1], groups, "groups of channels", MISMATCH)
    or_one = op.departs(Departure.GROUP_NORM_BROADCASTS)
    count = source[1] if op.opset >= 21 else groups
    require_count(op, 1, count, "the scale", or_one=or_one)
    require_count(op, 2, count, "the bias", or_one=or_one)
    return source


# onnxruntime also has the first before opset 17, and the last in the default domain.
@operator(
    "LayerNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    traits=Trait.LAYER,
    roles=Roles(bias=2),
)
def layer_normalization(op: Call) -> list[Shape]:
    op.dtypes[0] = op.input(1).dtype
    if len(op.node.outputs) > 1:
        op.dtypes[1] = op.dtypes[2] = dtype_attribute(op, "stash_type", "float32")
    source = op.shape(0)
    axis = op.axis(op.int_attribute("axis", -1), len(source))
    for index, what in ((1, "the scale"), (2, "the bias")):
        if (shape := op.input(index).shape) is not None:
            broadcast_to(op, shape, source, MISMATCH, what)
    return [source, *[(*source[:axis], *(1 for _ in source[axis:]))] * 2]


@operator("LpNormalization", traits=Trait.BOUNDED)
@operator("LogCumSumExp")
def along_axis(op: Call) -> Shape:
    source = op.shape(0)
    op.axis(op.int_attribute("axis", -1), len(source))
    return source


@operator("LRN")
def local_response_normalization(op: Call) -> Shape:
    positive_attribute(op, "size")
    return op.shape_of_rank_at_least(0, 3)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(op: Call) -> Shape:
    source = op.shape(0)
    axes = op.ints_attribute("axes", () if source else (0,))
    missing = [axis for axis in axes if not -len(source) <= axis < len(source)]
    if missing:
        may_run = len(missing) < len(axes) and op.departs(Departure.MEAN_VARIANCE_SKIPS_MISSING_AXES)
        template = "axis {axis} of {op} does not exist at rank {rank}"
        op.require(False, "axis-out-of-range", template, advisory=may_run, axis=missing[0], rank=len(source))
    return source
