"""Completes what a shape function returned: implied types, origins, and symbols for unknown integers."""

from __future__ import annotations

from onnxlint import limits
from onnxlint.graph import ValueKind, dtypes
from onnxlint.graph.native import is_beyond_onnx
from onnxlint.inference.call import Call
from onnxlint.inference.constants import INDEX_TYPES
from onnxlint.inference.dims import Dim, Expr, SymbolKind, depends_on_inputs_only, of_atom
from onnxlint.inference.facts import DoubtKind, Facts, Scaled, Value
from onnxlint.inference.formulas import Abbreviation
from onnxlint.inference.origins import TracedInt
from onnxlint.inference.registry import Outputs
from onnxlint.inference.schemas import Schema

# Long enough for the pads of a rank-4 tensor.
_SYMBOLIC_ELEMENTS = 8
_LIMIT = 2**63
_TENSOR = ValueKind.TENSOR


def as_facts(result: Outputs, count: int) -> list[Facts]:
    """One `Facts` of its own for each output of the node."""
    if count == 1 and type(result) is Facts:
        return [result.copy() if result.name or result.step else result]
    if count == 1 and type(result) is tuple:
        return [Facts(result)]
    items = result[:count] if isinstance(result, list) else [result][:count]
    facts = [
        (item.copy() if item.name or item.step else item) if isinstance(item, Facts) else Facts(item)
        for item in items
    ]
    if count > 1:
        facts = [item.copy() for item in facts] + [Facts() for _ in range(count - len(facts))]
    return facts or [Facts() for _ in range(count)]


def imply_type(op: Call, facts: Facts, index: int, schema: Schema | None, bound: dict[str, int]) -> None:
    """For an output whose shape function left its type open."""
    if facts.kind is not None and facts.kind != _TENSOR:
        return
    parameter = schema.output(index) if schema else None
    if index in op.dtypes:
        facts.dtype = op.dtypes[index]
    elif parameter is None:
        facts.dtype = _guessed_type(op)
    elif parameter.variable in bound:
        model = op.input(bound[parameter.variable])
        facts.kind, facts.dtype = model.kind, model.dtype
        if model.element is not None and model.element.kind == ValueKind.TENSOR:
            facts.element = Facts(None, model.element.dtype)
    elif len(parameter.allowed) == 1 and "(" not in (only := next(iter(parameter.allowed))):
        facts.dtype = only
    if facts.dtype is not None and facts.kind is None:
        facts.kind = ValueKind.TENSOR
    elif facts.dtype is None and facts.shape is None and facts.kind == ValueKind.TENSOR:
        facts.kind = None


def _guessed_type(op: Call) -> str | None:
    """Without a signature, that of the first input; for a new standard operator, only if all floats agree."""
    first = op.input(0).dtype
    if not is_beyond_onnx(op.node.domain, op.opset):
        return first
    floats = {facts.dtype for facts in op.inputs if facts is not None and facts.dtype in dtypes.FLOATS}
    return first if floats == {first} else None


def settle(op: Call, facts: Facts) -> None:
    """Keep the facts within the limits, and give every size an origin."""
    shape = facts.shape
    if shape is None or len(shape) > limits.RANK:
        facts.shape = facts.values = facts.ranges = None
        return
    for dim in shape:
        # As `_is_settled`, which is too slow to call for every size of every tensor.
        if not (
            dim.origin is not None and len(dim.text) <= limits.EXPRESSION_LENGTH
            if type(dim) is Expr
            else type(dim) is TracedInt and 0 <= dim < _LIMIT
        ):
            facts.shape = tuple(_settled(op, dim) for dim in shape)
            break
    if facts.values is not None and (
        len(facts.values) != facts.static_size or any(map(_unwieldy, facts.values))
    ):
        facts.values = None
    if facts.ranges is not None and any(span and any(map(_unwieldy, span)) for span in facts.ranges):
        facts.ranges = None
    if facts.values is None and (facts.dtype in INDEX_TYPES or facts.dtype == "bool"):
        count = facts.static_size
        if count is not None and (count <= 1 or (count <= _SYMBOLIC_ELEMENTS and len(shape) == 1)):
            facts.values = tuple(_unknown_element(op, facts) for _ in range(count))


def _is_settled(dim: Dim) -> bool:
    return isinstance(dim, Expr) and dim.origin is not None and len(dim.text) <= limits.EXPRESSION_LENGTH


def _settled(op: Call, dim: Dim) -> Dim:
    if isinstance(dim, Expr) and _unwieldy(dim) and depends_on_inputs_only(dim):
        short = Abbreviation(dim)
        if short.depth <= limits.ABBREVIATION_DEPTH:
            return op.resized(dim, of_atom(short))
    if _unwieldy(dim) or (isinstance(dim, int) and dim < 0):
        return op.derived(op.unknown_size())
    return dim if type(dim) is TracedInt or _is_settled(dim) else op.derived(dim)


def _unwieldy(value: Value) -> bool:
    if isinstance(value, int):
        return not -_LIMIT <= value < _LIMIT
    if isinstance(value, Scaled):
        return _unwieldy(value.size)
    return not isinstance(value, float) and len(value.text) > limits.EXPRESSION_LENGTH


def _unknown_element(op: Call, facts: Facts) -> Dim:
    # A symbol of its own lets two uses of one computed number be seen to agree.
    is_lost = any(doubt.kind in (DoubtKind.FAILED, DoubtKind.UNKNOWN_OPERATOR) for doubt in op.doubts)
    kind = SymbolKind.UNKNOWN if is_lost else SymbolKind.DATA
    lower, upper = (0, 1) if facts.dtype == "bool" else (None, None)
    return op.ledger.symbol(op.node.op_type, kind, op.step, lower, upper)
