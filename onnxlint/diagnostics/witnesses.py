"""Says a witness by its axes, where a shape for each of a decoder's many inputs would fill the screen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from weakref import WeakKeyDictionary

from onnxlint.diagnostics.findings import Finding, size_flags
from onnxlint.graph import Graph
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Inputs

_FEWEST_INPUTS = 3


class _Signature:
    """The sizes of all inputs in one row. A model may have as many witnesses as inputs, so this is made once."""

    def __init__(self, graph: Graph) -> None:
        inputs = Inputs(graph, Scenario())
        declared = {name: shape for name, shape in inputs.shapes.items() if shape is not None}
        self.ranks = {name: len(shape) for name, shape in declared.items()}
        self.row = [dim if isinstance(dim, int) else dim.text for shape in declared.values() for dim in shape]
        """Each fixed size, or the name of the axis."""
        first = {entry: position for position, entry in reversed(list(enumerate(self.row)))}
        self.axes = {name: first[name] for name in inputs.axes}
        ones = {name: (1,) * rank for name, rank in self.ranks.items()}
        self.saving = (
            _length(ones, {}) - len(self.row) - _length({}, dict.fromkeys(self.axes, 1)) + len(self.axes)
        )
        """How much shorter the flags are by axes, the digits aside."""


_SIGNATURES = WeakKeyDictionary[Graph, _Signature]()


def with_witness_dims(finding: Finding, graph: Graph) -> Finding:
    dims = witness_dims(finding.witness or {}, graph)
    return replace(finding, witness_dims=dims) if dims else finding


def witness_dims(shapes: Mapping[str, Sequence[int]], graph: Graph) -> dict[str, int]:
    """Empty unless they say the same as the shapes, and in fewer words."""
    if len(shapes) < _FEWEST_INPUTS:
        return {}
    if graph not in _SIGNATURES:
        _SIGNATURES[graph] = _Signature(graph)
    signature = _SIGNATURES[graph]
    if dict(zip(shapes, map(len, shapes.values()), strict=True)) != signature.ranks:
        return {}
    row = list(chain.from_iterable(map(shapes.__getitem__, signature.ranks)))
    dims = dict(zip(signature.axes, map(row.__getitem__, signature.axes.values()), strict=True))
    # Axes of one name may differ in the witness.
    if list(map(dims.get, signature.row, signature.row)) != row:  # type: ignore[arg-type]
        return {}
    return dims if signature.saving + _digits(row) > _digits(list(dims.values())) else {}


def _length(shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int]) -> int:
    return len(" ".join(size_flags(shapes, dims, {})))


def _digits(sizes: list[int]) -> int:
    return sum(len(str(size)) * count for size, count in Counter(sizes).items())
