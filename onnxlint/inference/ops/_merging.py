"""The facts that hold for a value that may be either of two."""

from collections.abc import Callable

from onnxlint.inference.dims import Dim, Expr
from onnxlint.inference.facts import Facts, Value

Either = Callable[[Dim, Dim], Dim]


def merged(first: Facts, second: Facts, either: Either, either_value: Either | None = None) -> Facts:
    """`either` gives the size for two that differ. Contents that differ need `either_value`, or are lost."""

    def size(left: Dim, right: Dim) -> Dim:
        return left if left == right else either(left, right)

    if first.kind and second.kind and first.kind != second.kind:
        return Facts(kind=None).copy(doubts=first.doubts | second.doubts)
    result = Facts(None, first.dtype or second.dtype, kind=first.kind or second.kind)
    result.doubts = first.doubts | second.doubts
    if first.shape is not None and second.shape is not None and len(first.shape) == len(second.shape):
        result.shape = tuple(map(size, first.shape, second.shape))
    if first.values is not None and second.values is not None and first.shape == second.shape:
        result.values = _merged_values(first.values, second.values, either_value)
    if first.length is not None and second.length is not None:
        result.length = size(first.length, second.length)
    elements = [facts.element for facts in (first, second) if facts.length != 0]
    if len(elements) == 2 and elements[0] is not None and elements[1] is not None:
        result.element = merged(elements[0], elements[1], either)
    elif len(elements) < 2:
        result.element = elements[0] if elements else first.element
    return result


def _merged_values(
    first: tuple[Value, ...], second: tuple[Value, ...], either: Either | None
) -> tuple[Value, ...] | None:
    values: list[Value] = []
    for left, right in zip(first, second, strict=True):
        if left == right:
            values.append(left)
        elif either is not None and isinstance(left, int | Expr) and isinstance(right, int | Expr):
            values.append(either(left, right))
        else:
            return None
    return tuple(values)
