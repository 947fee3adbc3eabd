"""Normalisation over batches, instances, layers and groups."""

from onnxlint.graph import dtypes
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, any_of, at_least, equal, unequal
from onnxlint.inference.origins import OriginKind, origin_of
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import (
    BOTH,
    CPU,
    CUDA,
    refused_by_loader,
    unsupported,
)

_AT_RANK = "at rank {rank}"
_CUDNN_RANK = 5
_KEEP_FILLED = "keep the normalized axes from being empty"
_MERGE_SPACE = "merge the spatial axes with a Reshape, and split them again afterwards"


@operator("BatchNormalization")
def batch_normalization(op: Call) -> None:
    outputs = op.node.outputs
    if op.opset >= 14 and len(outputs) != (needed := 3 if op.attribute("training_mode") else 1):
        template = "{op} has {count} outputs, empty names included, but this `training_mode` needs {needed}"
        remedy = "for inference, give it one output and leave `training_mode` out"
        refused_by_loader(op, "invalid-attribute", template, count=len(outputs), needed=needed, remedy=remedy)
    elif not all(outputs[1:3]):
        remedy = "give it one output; further ones mean training, and then need names"
        unsupported(op, CPU, "with unnamed running statistics", remedy)
    if (rank := len(op.shape(0))) > _CUDNN_RANK:
        unsupported(op, CUDA, _AT_RANK, _MERGE_SPACE, rank=rank)


@operator("InstanceNormalization")
def instance_normalization(op: Call) -> None:
    if len(source := op.shape(0)) > _CUDNN_RANK:
        feature = "at rank {rank} on a batch of 1"
        unsupported(op, CUDA, feature, _MERGE_SPACE, unless=unequal(source[0], 1), rank=len(source))
    # It reads a first element, which crashes unless the empty array is the caller's.
    computed = (dim for dim in source[2:] if (origin := origin_of(dim)) and origin.kind != OriginKind.INPUT)
    fits = any_of(all_of(*(at_least(dim, 1) for dim in computed)), *(equal(dim, 0) for dim in source[:2]))
    unsupported(op, CPU, "over an empty axis", _KEEP_FILLED, unless=fits, is_recent=True)


@operator("LayerNormalization", "GroupNormalization", "RMSNormalization")
def stash_type(op: Call) -> None:
    if (code := op.int_attribute("stash_type", 1)) == dtypes.CODES["float32"]:
        return
    stash, name = dtypes.NAMES.get(code), op.node.op_type
    feature, remedy = "with `stash_type` = {code}", "leave `stash_type` out, which means float32"
    if name == "RMSNormalization" and not stash == op.input(0).dtype == "float64":
        unsupported(op, CUDA, feature, remedy, at_load=True, is_recent=True, code=code)
    elif name == "GroupNormalization" and stash not in dtypes.FLOATS:
        unsupported(op, BOTH, feature, remedy, at_load=True, code=code)
    elif name == "LayerNormalization" and op.opset >= 17 and stash != "bfloat16" and any(op.node.outputs[1:]):
        unsupported(
            op, BOTH, feature + " and its statistics", remedy, at_load=True, is_recent=True, code=code
        )


@operator("LpNormalization")
def lp_normalization(op: Call) -> None:
    if (power := op.int_attribute("p", 2)) not in (1, 2):
        remedy = "only 1 and 2 exist; write another norm with Pow and ReduceSum"
        unsupported(op, BOTH, "with `p` = {power}", remedy, at_load=True, power=power)


@operator("LRN")
def local_response_normalization(op: Call) -> None:
    if (size := op.int_attribute("size")) % 2 == 0:
        remedy = "use an odd size, or write it with Pad and AveragePool"
        unsupported(op, BOTH, "with the even `size` {size}", remedy, at_load=True, size=size)
    for name in ("alpha", "beta"):
        if (value := op.attribute(name, 1)) <= 0:
            feature = "with `{name}` = {value:g}"
            unsupported(op, BOTH, feature, "make it positive", at_load=True, name=name, value=value)
    if (rank := len(op.shape(0))) != 4:
        remedy = "reshape the input to [N, C, H, W], and back"
        unsupported(op, CPU if rank == _CUDNN_RANK else BOTH, _AT_RANK, remedy, rank=rank)


@operator("LayerNormalization", "RMSNormalization")
def nothing_to_normalize(op: Call) -> None:
    shape = op.shape(0)
    axis = op.int_attribute("axis", -1)
    if -len(shape) <= axis < len(shape):
        fits = all_of(*(at_least(dim, 1) for dim in shape[axis:]))
        unsupported(op, CPU, "over an empty axis", _KEEP_FILLED, unless=fits, is_recent=True)
