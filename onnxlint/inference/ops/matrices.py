"""Matrix products and their relatives."""

from onnxlint.inference.call import Call
from onnxlint.inference.dims import Shape
from onnxlint.inference.ops._broadcasting import broadcast, broadcast_to
from onnxlint.inference.ops._parameters import require_count, require_shape
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Roles, Trait

_INNER = "{op} inner dimensions differ: {left} and {right}"


def matrix_product(op: Call, left: Shape, right: Shape) -> Shape:
    """The shape of numpy's `matmul`."""
    if not left or not right:
        op.fail("rank-mismatch", "{op} cannot multiply a scalar")
    if left[-1] != (inner := right[-min(2, len(right))]):
        op.equal(left[-1], inner, "matmul-inner-mismatch", _INNER, left_shape=left, right_shape=right)
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(op, left[:-2], right[:-2]), *left[-2:-1], *columns)


def general_product(op: Call, left: int, right: int, addend: int) -> Shape:
    """The shape of Gemm, given the positions of its three inputs."""
    a, b = op.input(left).shape, op.shape(right, rank=2)
    if op.opset >= 29:
        a = op.shape(left)
    elif a is not None and len(a) == 1 and not op.loader_knows_rank(left):
        # A kernel reads a vector as one row.
        a = (1, *a)
    else:
        a = op.shape(left, rank=2)
    shape = matrix_product(
        op,
        (*a[:-2], *a[-2:][::-1]) if op.attribute("transA") else a,
        b[::-1] if op.attribute("transB") else b,
    )
    if (bias := op.input(addend).shape) is not None:
        broadcast_to(op, bias, shape, "parameter-shape-mismatch", "the bias")
    return shape


@operator("MatMul", traits=Trait.PRODUCT | Trait.LAYER, roles=Roles(weights=(1,)))
def matmul(op: Call) -> Shape:
    return matrix_product(op, op.shape(0), op.shape(1))


@operator("Gemm", traits=Trait.PRODUCT | Trait.LAYER, roles=Roles(weights=(1,), bias=2))
def gemm(op: Call) -> Shape:
    return general_product(op, 0, 1, 2)


@operator("GroupedMatMul")
def grouped_matmul(op: Call) -> Shape:
    groups, *matrix = op.shape(1, rank=3)
    rows, columns = matrix_product(
        op, op.shape(0, rank=2), tuple(matrix[::-1] if op.attribute("transB") else matrix)
    )
    require_shape(op, 2, (rows, None), "`group_indices`", "index-shape-mismatch")
    require_shape(op, 3, (groups, columns), "the bias")
    require_in_range(op, op.input(2), groups, 0)
    return rows, op.shape(2, rank=2)[1], columns


@operator("Trilu", traits=Trait.PICKS)
def trilu(op: Call) -> Shape:
    require_count(op, 1, 1, "`k`", "invalid-argument")
    return op.shape_of_rank_at_least(0, 2)


@operator("Det")
def determinant(op: Call) -> Shape:
    shape = op.shape_of_rank_at_least(0, 2)
    op.equal(shape[-2], shape[-1], "shape-mismatch", "{op} needs square matrices, but gets {left}x{right}")
    return shape[:-2]
