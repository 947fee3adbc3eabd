"""Numpy-style broadcasting, in both directions and in one."""

from onnxlint.inference.call import Call, more_telling
from onnxlint.inference.conditions import any_of, equal
from onnxlint.inference.dims import Dim, Shape, SymbolKind, has_symbols

_MISMATCH = "{op} cannot broadcast {left_shape} with {right_shape}: sizes {left} and {right} differ"


def broadcast(op: Call, first: Shape, *others: Shape, kind: str = "broadcast-mismatch") -> Shape:
    result = first
    for other in others:
        if not other or not result:
            result = result or other
            continue
        rank = max(len(result), len(other))
        merged = list((result if len(result) == rank else other)[: abs(len(result) - len(other))])
        for axis in range(len(merged) - rank, 0):
            left, right = result[axis], other[axis]
            if left == right:
                merged.append(more_telling(left, right))
            elif right == 1 or left == 1:
                merged.append(left if right == 1 else right)
            elif op.holds(equal(left, right)):
                merged.append(left)
            else:
                fits = any_of(equal(left, right), equal(left, 1), equal(right, 1))
                shapes = {"left_shape": result, "right_shape": other, "axis": rank + axis}
                op.require(fits, kind, _MISMATCH, advisory=False, left=left, right=right, **shapes)
                merged.append(_joined(op, left, right))
        result = tuple(merged)
    return result


def broadcast_to(op: Call, source: Shape, target: Shape, kind: str, what: str) -> None:
    """Require that `source` broadcasts to `target` without changing it."""
    template = "{what} {source} of {op} does not broadcast to {target}"
    if len(source) > len(target):
        op.fail(kind, template, what=what, source=source, target=target)
    for left, right in zip(source[::-1], target[::-1], strict=False):
        if left != right and left != 1:
            fits = any_of(equal(left, right), equal(left, 1))
            op.require(fits, kind, template, left=left, right=right, what=what, source=source, target=target)


def _joined(op: Call, left: Dim, right: Dim) -> Dim:
    """The size that two sizes broadcast to, given that they do."""
    bounds = op.bounds
    for size in (left, right):
        if isinstance(size, int):
            return size
    for size, other in ((left, right), (right, left)):
        if op.holds(equal(other, 1)) or (bounds.is_at_least(size, 2) and _is_known(size)):
            return size
    largest = bounds.maximum(left, right)
    if not (bounds.is_at_least(left, 1) and bounds.is_at_least(right, 1)):
        # An empty axis wins against 1.
        largest = largest * bounds.minimum(left, right, 1)
    return (
        largest if largest in (left, right) else op.resized(more_telling(left, right), largest, left, right)
    )


def _is_known(size: Dim) -> bool:
    return not has_symbols(size, SymbolKind.UNKNOWN)
