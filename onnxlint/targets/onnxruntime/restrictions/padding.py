"""What Pad needs where there is no axis, or one is empty or is cropped to nothing."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, any_of, at_least, at_most, equal
from onnxlint.inference.ops.slicing import pads_of
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, rank_of, unsupported


@operator("Pad")
def scalar(op: Call) -> None:
    if rank_of(op, 0) == 0:
        unsupported(op, CPU, "on a scalar", "remove the node, which has no axis to pad")


@operator("Pad")
def copies_from_nothing(op: Call) -> None:
    mode = op.attribute("mode", "constant")
    if mode == "constant":
        return
    source, pads = op.shape(0), pads_of(op)
    is_empty = any_of(*(equal(dim, 0) for dim in source))
    kept = [source[axis] + op.bounds.minimum(a, 0) + op.bounds.minimum(b, 0) for axis, a, b in pads]
    unsupported(
        op,
        BOTH,
        f"{mode} padding where negative pads leave nothing of an axis",
        "crop with Slice before padding, or keep the input longer than what is cropped",
        unless=any_of(is_empty, all_of(*(at_least(size, 1) for size in kept))),
        is_recent=True,
    )
    stays_empty = (any_of(at_least(source[axis], 1), at_most(a + b, 0)) for axis, a, b in pads)
    unsupported(
        op,
        BOTH,
        f"{mode} padding of an empty tensor",
        "pad with a constant, or keep the input from being empty",
        unless=all_of(*((at_least(dim, 1) for dim in source) if mode == "wrap" else stays_empty)),
    )
