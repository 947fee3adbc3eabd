"""The shapes of scales and zero points that the integer kernels take."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, equal
from onnxlint.inference.dims import Shape
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, CPU, CUDA, rank_of, unsupported

_SHAPED = "with {what} of shape {found}"


@operator("MatMulInteger")
def matmul_integer(op: Call) -> None:
    _require_per_tensor(op, BOTH, 2, "a zero point for A")
    _require_per_column(op, 1, 3, "a zero point for B")
    if op.input(0).dtype == op.input(1).dtype == "int8":
        _require_per_tensor(op, CUDA, 3, "a zero point for B")


@operator("QLinearMatMul")
def qlinear_matmul(op: Call) -> None:
    for index, tensor in ((1, "A"), (6, "the result")):
        _require_per_tensor(op, BOTH, index, f"a scale for {tensor}")
        _require_per_tensor(op, BOTH, index + 1, f"a zero point for {tensor}")
    _require_per_column(op, 3, 4, "a scale for B")
    _require_per_column(op, 3, 5, "a zero point for B")


@operator("ConvInteger")
def conv_integer(op: Call) -> None:
    _require_per_tensor(op, BOTH, 3, "a zero point for the weight")


@operator("QLinearConv")
def qlinear_conv(op: Call) -> None:
    for index, what in ((4, "a scale for the weight"), (5, "a zero point for the weight")):
        if len(found := op.input(index).shape or ()) > 1:
            unsupported(op, BOTH, _SHAPED, "flatten it to a vector", what=what, found=found)


def _is_single(shape: Shape) -> Condition:
    return not shape or (len(shape) == 1 and equal(shape[0], 1))


def _require_per_tensor(op: Call, providers: tuple[str, ...], index: int, what: str) -> None:
    if found := op.input(index).shape:
        remedy = "quantize that tensor as a whole, with one scalar scale and zero point"
        unsupported(op, providers, _SHAPED, remedy, unless=_is_single(found), what=what, found=found)


def _require_per_column(op: Call, weight_index: int, index: int, what: str) -> None:
    found, weight = op.input(index).shape, op.input(weight_index).shape
    if not found or weight is None or not weight or (len(found) == 1 and len(weight) <= 2):
        return
    expected = (*weight[:-2], 1, weight[-1])
    fits = all_of(*map(equal, found, expected)) if len(found) == len(weight) else _is_single(found)
    remedy = "give one scalar, or one value for each column in the shape of B with a single row"
    unsupported(op, BOTH, _SHAPED, remedy, unless=fits, what=what, found=found)


@operator("QuantizeLinear", "DequantizeLinear", since=21)
def blocked(op: Call) -> None:
    if not op.attribute("block_size") or _may_fuse_into_product(op):
        return
    dtype = op.dtypes.get(0) if op.node.op_type == "QuantizeLinear" else op.input(0).dtype
    if dtype is not None and not dtype.endswith("int4"):
        remedy = "quantize per axis or to 4 bits; for a MatMul, lay the blocks along the rows of its weight"
        unsupported(op, CUDA, "in blocks on {dtype}", remedy, unless=_is_single(op.shape(1)), dtype=dtype)


@operator("QuantizeLinear", "DequantizeLinear", since=21)
def one_block(op: Call) -> None:
    if op.attribute("block_size") and op.input(1).shape in ((), (1,)):
        unsupported(op, CPU, "with `block_size` and a single scale", "leave `block_size` out")


def _may_fuse_into_product(op: Call) -> bool:
    """With the MatMul that reads it, a stored weight becomes MatMulNBits."""
    readers = op.node.graph.consumers.get(op.node.outputs[0], ())
    return (
        op.node.op_type == "DequantizeLinear"
        and rank_of(op, 0) == 2
        and op.int_attribute("axis", 1) % 2 == 0
        and any(reader.op_type in ("MatMul", "Gemm", "Cast") for reader in readers)
    )
