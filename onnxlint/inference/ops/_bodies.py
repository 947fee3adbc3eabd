"""What Loop and Scan share."""

from collections.abc import Sequence

from onnxlint.graph import Graph, ValueKind
from onnxlint.inference.call import Call
from onnxlint.inference.dims import Dim
from onnxlint.inference.facts import Facts


def require_declared_types(
    op: Call, body: Graph, given: Sequence[Facts], *, offset: int, ranks: bool
) -> None:
    for info, facts in zip(body.inputs[offset:], given, strict=False):
        if info.type is None or info.type.kind != ValueKind.TENSOR or facts.kind != ValueKind.TENSOR:
            continue
        wrong_type = info.dtype and facts.dtype and info.dtype != facts.dtype
        wrong_rank = (
            ranks
            and info.shape is not None
            and facts.shape is not None
            and len(info.shape) != len(facts.shape)
        )
        if wrong_type or wrong_rank:
            template = "the body of {op} declares `{name}` as {dtype}{shape}, but is given {given}"
            operands = {"name": info.name, "dtype": info.dtype, "shape": info.shape or (), "given": facts}
            op.fail("subgraph-signature-mismatch", template, at_load=True, **operands)


def stacked(op: Call, facts: Facts, axis: int, count: Dim) -> Facts:
    result = Facts(None, facts.dtype)
    result.doubts = facts.doubts
    if facts.shape is not None:
        axis = op.axis(axis, len(facts.shape) + 1)
        result.shape = (*facts.shape[:axis], count, *facts.shape[axis:])
    return result
