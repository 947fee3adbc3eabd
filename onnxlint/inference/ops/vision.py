"""Detection, sampling and other operators on images."""

import math

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_least
from onnxlint.inference.dims import Shape, product
from onnxlint.inference.ops._parameters import (
    distinct_axes,
    fail_unless_overlooked,
    positive_attribute,
    require_choice,
    require_count,
    require_shape,
    share,
)
from onnxlint.inference.ops._windows import per_axis, read_windows, slide
from onnxlint.inference.ops.convolution import convolved
from onnxlint.inference.ops.generators import nonnegative, shape_input
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_KIND = "shape-mismatch"


@operator("NonMaxSuppression", traits=Trait.DISCRETE | Trait.BREAKS_TIES | Trait.STEERED)
def non_max_suppression(op: Call) -> Shape:
    require_shape(op, 0, (None, None, 4), "`boxes`", _KIND)
    batch, boxes, _ = op.shape(0, rank=3)
    require_shape(op, 1, (batch, None, boxes), "`scores`", _KIND)
    most = op.bounds.minimum(op.bounds.maximum(op.scalar(2), 0), boxes) if op.has(2) else 0
    # Without a threshold on scores, the best box is always kept.
    return op.count(op.input(1), batch * op.shape(1, rank=3)[1] * most, fewest=int(not op.has(4))), 3


@operator("RoiAlign", traits=Trait.STEERED)
def roi_align(op: Call) -> Shape:
    if (found := len(op.input(0).shape or ())) > 4:
        template = "input {index} of {op} has rank {found}, but must have rank {expected}"
        fail_unless_overlooked(op, "rank-mismatch", template, index=0, found=found, expected=4)
    batch, channels, _, _ = op.shape(0, rank=4)
    require_shape(op, 1, (None, 4), "`rois`", _KIND)
    count = op.shape(1, rank=2)[0]
    require_shape(op, 2, (count,), "`batch_indices`", _KIND)
    require_in_range(op, op.input(2), batch, 0)
    names = ("output_height", "output_width")
    return count, channels, *(op.int_attribute(name, 1) and positive_attribute(op, name, 1) for name in names)


@operator("MaxRoiPool", traits=Trait.STEERED)
def max_roi_pool(op: Call) -> Shape:
    require_shape(op, 1, (None, 5), "`rois`", _KIND)
    batch, channels, _, _ = op.shape(0, rank=4)
    for index in {
        int(value) for value in (op.values(1) or ())[::5] if isinstance(value, float) and math.isfinite(value)
    }:
        template = "a box of {op} lies in image {index} of a batch of {size}"
        fits = index >= 0 and at_least(batch, index + 1)
        op.require(fits, "index-out-of-range", template, index=index, axis=0, size=batch)
    return op.shape(1, rank=2)[0], channels, *per_axis(op, "pooled_shape", 2, 1)


@operator("GridSample")
def grid_sample(op: Call) -> Shape:
    prefix = "" if op.opset >= 20 else "bi"
    require_choice(op, "mode", "nearest", f"{prefix}linear", f"{prefix}cubic")
    require_choice(op, "padding_mode", "zeros", "border", "reflection")
    batch, channels, *space = op.shape_of_rank_at_least(0, 3)
    require_shape(op, 1, (batch, *(None for _ in space), len(space)), "the grid", _KIND)
    return batch, channels, *op.shape(1, rank=len(space) + 2)[1:-1]


@operator("AffineGrid")
def affine_grid(op: Call) -> Shape:
    size = shape_input(op, 1)
    if len(size) not in (4, 5):
        op.fail("invalid-argument", "the size {size} given to {op} needs 4 or 5 entries", size=size)
    batch, _, *space = size
    require_shape(op, 0, (batch, len(space), len(space) + 1), "`theta`", _KIND)
    return batch, *space, len(space)


@operator("DeformConv")
def deform_conv(op: Call) -> Shape:
    batch, _, *space = shape = convolved(op, op.input(0).shape, 1, 3)
    taps = positive_attribute(op, "offset_group", 1) * product(op.shape(1, rank=len(shape))[2:])
    require_shape(op, 2, (batch, taps * len(space), *space), "the offset")
    require_shape(op, 4, (batch, taps, *space), "the mask")
    return shape


@operator("MaxUnpool")
def max_unpool(op: Call) -> Shape:
    kernel = op.ints_attribute("kernel_shape")
    per_axis(op, "kernel_shape", len(kernel), 1)
    source = op.shape(0, rank=len(kernel) + 2)
    require_shape(op, 1, source, "the indices", "index-shape-mismatch")
    windows = read_windows(op, kernel)
    sizes = (
        op.resized(size, (size - 1) * window.stride + window.extent - window.before - window.after)
        for size, window in zip(source[2:], windows, strict=True)
    )
    least = (*source[:2], *sizes)
    if not op.has(2):
        return nonnegative(op, least)
    require_count(op, 2, len(source), "the output shape", "invalid-argument")
    given, template = (
        shape_input(op, 2),
        "the output shape {given} of {op} is smaller than the {least} that it fills",
    )
    op.require(at_least(product(given), product(least)), _KIND, template, given=given, least=least)
    return given


@operator("Col2Im")
def col2im(op: Call) -> Shape:
    batch, columns, blocks = op.shape(0, rank=3)
    image, block = shape_input(op, 1), shape_input(op, 2)
    require_count(op, 2, len(image), "the block shape", "invalid-argument")
    op.require(
        at_least(product(block), 1), "invalid-argument", "the block {block} of {op} is empty", block=block
    )
    channels = share(op, columns, product(block), "positions of a block", _KIND)
    template = "{op} gets {left} blocks, but an image of {image} holds {right}"
    op.equal(blocks, product(slide(op, image, block, "convolution")), _KIND, template, image=image)
    return batch, channels, *image


@operator("CenterCropPad")
def center_crop_pad(op: Call) -> Shape:
    shape = list(op.shape(0))
    named = op.ints_attribute("axes", ()) or range(len(shape))
    axes = distinct_axes(op, named, len(shape))
    if len(axes) > 1 and op.input(1).static_size == 1:
        # The function body broadcasts it.
        template = "{what} of {op} has {left} elements, but needs {right}"
        fail_unless_overlooked(
            op, "invalid-argument", template, what="the shape", index=1, left=1, right=len(axes)
        )
    if len(op.input(1).shape or ()) > 1:
        op.shape(1, rank=1)
    require_count(op, 1, len(axes), "the shape", "invalid-argument")
    for axis, size in zip(axes, op.sizes(1), strict=True):
        shape[axis] = op.resized(shape[axis], op.bounds.maximum(size, 0), size)
    return tuple(shape)


@operator("ImageDecoder")
def image_decoder(op: Call) -> Shape:
    return op.data_size(), op.data_size(), 1 if op.attribute("pixel_format") == "Grayscale" else 3
