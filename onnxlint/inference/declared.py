"""Facts from what the file declares: for inputs, and where inference has nothing of its own."""

from __future__ import annotations

from collections.abc import Callable

from onnxlint import limits
from onnxlint.graph import ValueKind, ValueType
from onnxlint.inference.dims import Dim, SymbolKind
from onnxlint.inference.facts import Facts
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.ledger import Ledger


class Declarations:
    def __init__(self, inputs: Inputs, ledger: Ledger) -> None:
        self._inputs = inputs
        self._ledger = ledger
        self._named: dict[str, Dim] = {}

    def facts(self, declared: ValueType | None) -> Facts:
        return facts_of_type(declared, self._size, self._length)

    def _size(self, dim: int | str | None) -> Dim:
        if isinstance(dim, int):
            return dim
        if dim is None:
            return self._ledger.symbol("unknown", SymbolKind.UNKNOWN, None)
        if dim not in self._named:
            known = self._inputs.size_named(dim)
            self._named[dim] = self._size(None) if known is None else known
        return self._named[dim]

    def _length(self, upper: int | None) -> Dim:
        return self._ledger.symbol("length", SymbolKind.DATA, None, 0, upper)


def facts_of_type(
    declared: ValueType | None, size: Callable[[int | str | None], Dim], length: Callable[[int | None], Dim]
) -> Facts:
    if declared is None:
        return Facts(kind=None)
    if declared.kind == ValueKind.TENSOR:
        usable = declared.shape is not None and len(declared.shape) <= limits.RANK
        return Facts(tuple(map(size, declared.shape or ())) if usable else None, declared.dtype)
    if declared.kind == ValueKind.OPAQUE:
        return Facts(kind=None)
    element = facts_of_type(declared.element, size, length)
    count = length(1 if declared.kind == ValueKind.OPTIONAL else None)
    return Facts(None, declared.dtype, kind=declared.kind, element=element, length=count)
