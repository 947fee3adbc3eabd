"""The ranks of small inputs, omitted slots, and attributes that no shape depends on."""

from collections.abc import Mapping

from onnxlint.graph import Tensor
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import equal
from onnxlint.inference.dims import product
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import (
    BOTH,
    CPU,
    rank_of,
    refused_by_loader,
    unsupported,
)

_RANKS_AT_LOAD: Mapping[str, Mapping[int, int]] = {
    "AffineGrid": {1: 1},
    "Col2Im": {1: 1, 2: 1},
    "ConstantOfShape": {0: 1},
    "DFT": {1: 0, 2: 0},
    "Dropout": {1: 0, 2: 0},
    "MaxUnpool": {2: 1},
    "Pad": {1: 1},
    "STFT": {2: 1, 3: 0},
}
_AT_MOST_A_VECTOR = {"CumProd": 1, "CumSum": 1, "Split": 1, "Trilu": 1, "Unsqueeze": 1}
_CANNOT_BE_EMPTY = {
    "DFT": (2, BOTH),
    "LayerNormalization": (2, BOTH),
    "MaxUnpool": (2, BOTH),
    "Squeeze": (1, CPU),
}
_SHAPED = "with input {index} of shape {found}"


@operator(*_RANKS_AT_LOAD)
def ranks_at_load(op: Call) -> None:
    for index, expected in _RANKS_AT_LOAD[op.node.op_type].items():
        if (found := rank_of(op, index)) not in (None, expected):
            template = "input {index} of {op} has rank {found}, but must have rank {expected}"
            refused_by_loader(op, "rank-mismatch", template, index=index, found=found, expected=expected)
            if _kernel_minds_rank(op, index):
                unsupported(
                    op,
                    CPU,
                    _SHAPED,
                    "flatten it to a vector",
                    is_recent=True,
                    index=index,
                    found=op.shape(index),
                )


def _kernel_minds_rank(op: Call, index: int) -> bool:
    shape = op.shape(index)
    if op.node.op_type == "Pad":
        return shape[:-1] != (1,)
    return (
        not shape
        if op.node.op_type == "ConstantOfShape"
        else op.step.is_a("AffineGrid", "Col2Im", "MaxUnpool")
    )


@operator("ArgMax", "ArgMin", "Compress", "OneHot", "TfIdfVectorizer")
def scalar_at_load(op: Call) -> None:
    if op.input(0).shape == () and op.loader_knows_rank(0):
        template = "input {index} of {op} has rank {found}, but must have at least rank {expected}"
        op.fail("rank-mismatch", template, at_load=True, index=0, found=0, expected=1)
    if op.input(0).shape == () and op.node.op_type == "OneHot":
        unsupported(op, CPU, "on a scalar", "unsqueeze the index first", is_recent=True)


@operator(*_AT_MOST_A_VECTOR)
def at_most_a_vector(op: Call) -> None:
    index = _AT_MOST_A_VECTOR[op.node.op_type]
    if len(found := op.input(index).shape or ()) > 1:
        unsupported(op, BOTH, _SHAPED, "flatten it to a vector", index=index, found=found)


@operator(*_CANNOT_BE_EMPTY)
def trailing_empty_name(op: Call) -> None:
    """These kernels count the inputs, and then read one that is not there."""
    index, providers = _CANNOT_BE_EMPTY[op.node.op_type]
    if op.node.inputs[index:] == ("",):
        remedy = "leave the input out, in place of giving it an empty name"
        unsupported(op, providers, "with an empty name for its last input", remedy, is_recent=True)


@operator("ConstantOfShape")
def constant_of_shape(op: Call) -> None:
    if isinstance(fill := op.attribute("value"), Tensor) and len(fill.shape) != 1:
        template = "the value of {op} has shape {found}, but must have shape [1]"
        remedy = "store the value as a vector of one element"
        op.fail("invalid-attribute", template, at_load=True, found=tuple(fill.shape), remedy=remedy)


@operator("Flatten")
def flatten(op: Call) -> None:
    if op.opset < 11 and (axis := op.int_attribute("axis", 1)) < 0:
        refused_by_loader(op, "invalid-attribute", "{op} takes the axis {axis} only from opset 11", axis=axis)


@operator("Pad")
def pad(op: Call) -> None:
    if found := op.input(2).shape:
        remedy = "give one number to pad with, or leave the input out"
        unsupported(op, BOTH, _SHAPED, remedy, unless=equal(product(found), 1), index=2, found=found)
    if op.input(3).dtype == "int32" and op.ledger.loader.refuses(op.node):
        unsupported(op, BOTH, "with constant `axes` in int32", "store them in int64", at_load=True)


@operator("Reshape", since=14)
def reshape(op: Call) -> None:
    if (value := op.int_attribute("allowzero", 0)) not in (0, 1):
        template = "`allowzero` of {op} is {value}, which the loader takes for 1 and the kernel for 0"
        refused_by_loader(op, "invalid-attribute", template, value=value, remedy="set it to 0 or 1")


@operator("Split")
def split(op: Call) -> None:
    if op.opset >= 18 and op.has(1) == ("num_outputs" in op.step.attributes):
        template = "{op} has {which} `num_outputs`, but needs exactly one from opset 18"
        which = "sizes and" if op.has(1) else "neither sizes nor"
        remedy = "keep one of the two" if op.has(1) else f"set `num_outputs` to {len(op.node.outputs)}"
        if op.has(1) and op.attribute("num_outputs") != -1:
            op.fail("split-mismatch", template, at_load=True, which=which, remedy=remedy)
        refused_by_loader(op, "split-mismatch", template, which=which, remedy=remedy)


@operator("If", "Loop", "Scan", "SequenceMap", "Split")
def unnamed_output(op: Call) -> None:
    if all(op.node.outputs):
        return
    is_inlined = op.node.op_type == "If" and op.values(0) in ((0,), (1,))
    escape = "graph optimizations may put the branch in the node's place" if is_inlined else None
    remedy = "name every output, even one that nothing reads"
    unsupported(op, BOTH, "with an unnamed output", remedy, escape=escape)


@operator("DFT")
def dft(op: Call) -> None:
    source = op.shape(0)
    if op.attribute("onesided") and not op.attribute("inverse") and source[-1] == 2:
        refused_by_loader(op, "shape-mismatch", "a one-sided {op} needs a real input, but gets a complex one")
    axis = op.scalar(2) if op.has(2) else op.int_attribute("axis", 1 if op.opset < 20 else -2)
    if axis in (-1, len(source) - 1):
        template = "axis {axis} of {op} is the last, which holds the real and imaginary parts"
        refused_by_loader(op, "invalid-argument", template, axis=axis)
    elif isinstance(axis, int) and not -len(source) <= axis < len(source):
        template = "axis {axis} of {op} does not exist at rank {rank}"
        refused_by_loader(op, "axis-out-of-range", template, axis=axis, rank=len(source))


@operator("STFT")
def stft(op: Call) -> None:
    if not op.has(2) and not op.has(3):
        unsupported(op, BOTH, "with neither a window nor a frame length", "give one of the two")
