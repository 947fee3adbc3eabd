"""Detection and sampling."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, at_least, equal
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, require_flag, unsupported

_AT_RANK = "at rank {rank}"


@operator("GridSample")
def grid_sample(op: Call) -> None:
    rank = len(op.shape(0))
    if rank not in (4, 5):
        remedy = "it samples images and volumes; give a signal a height of 1"
        unsupported(op, BOTH, _AT_RANK, remedy, rank=rank)
    elif rank == 5 and op.attribute("mode") in ("cubic", "bicubic"):
        unsupported(op, BOTH, "on a volume in cubic mode", "use linear or nearest mode")
    elif rank == 5 and op.opset < 20:
        unsupported(op, CUDA, "on a volume before opset 20", "export at opset 20 or later")


@operator("GridSample")
def samples_from_nothing(op: Call) -> None:
    source = op.shape(0)
    is_empty = any_of(*(equal(size, 0) for size in (*source[:2], *op.shape(1)[1:-1])))
    for axis, size in enumerate(source[2:], start=2):
        feature, remedy = "on an empty axis {axis}", "sample only what is not empty"
        fits = any_of(at_least(size, 1), is_empty)
        unsupported(op, CPU, feature, remedy, unless=fits, is_recent=True, axis=axis, size=size)


@operator("DeformConv")
def deform_conv(op: Call) -> None:
    if (rank := len(op.shape(0))) != 4:
        unsupported(op, BOTH, _AT_RANK, "it convolves only images; give a signal a height of 1", rank=rank)


@operator("RoiAlign")
def roi_align(op: Call) -> None:
    if (mode := op.attribute("mode", "avg")).lower() not in ("avg", "max"):
        unsupported(op, BOTH, "in `{mode}` mode", "use `avg` or `max`", at_load=True, mode=mode)
    if (ratio := op.int_attribute("sampling_ratio", 0)) < 0:
        remedy = "ONNX spells the adaptive ratio as 0"
        unsupported(op, BOTH, "with `sampling_ratio` = {ratio}", remedy, at_load=True, ratio=ratio)


@operator("NonMaxSuppression")
def non_max_suppression(op: Call) -> None:
    require_flag(op, BOTH, "center_point_box")
    threshold = next(iter(op.values(3) or ()), None)
    if isinstance(threshold, float) and not 0 <= threshold <= 1:
        feature, remedy = "with an IoU threshold of {threshold:g}", "give a fraction from 0 to 1"
        unsupported(op, BOTH, feature, remedy, threshold=threshold)
