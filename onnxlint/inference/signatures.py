"""Holds a node against its operator's signature: arity, attributes and input types."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from onnxlint.graph import ValueKind
from onnxlint.inference.facts import Step
from onnxlint.inference.schemas import Schema
from onnxlint.text import listed

_TENSOR = ValueKind.TENSOR


class Flaw(NamedTuple):
    kind: str
    template: str
    operands: dict[str, Any]


class Checker:
    """Nodes of one form on the same types fit alike, and a model repeats few forms."""

    def __init__(self) -> None:
        self._fitting: dict[Hashable, dict[str, int]] = {}

    def check(self, step: Step, schema: Schema) -> tuple[dict[str, int], Flaw | None]:
        """As `bind_types`, once the form is right."""
        node = step.node
        types = [
            facts and (facts.dtype or "?" if facts.kind is _TENSOR else facts.type_name)
            for facts in step.inputs
        ]
        # Nodes with attributes of the same names and types share one table of them.
        key = (schema, len(node.outputs), id(node.attribute_types), *types)
        is_plain = step.attributes is node.attributes and "" not in node.inputs and "" not in node.outputs
        if is_plain and (bound := self._fitting.get(key)) is not None:
            return bound, None
        if (flaw := form_flaw(step, schema)) is not None:
            return {}, flaw
        bound, flaw = bind_types(step, schema)
        if is_plain and flaw is None:
            self._fitting[key] = bound
        return bound, flaw


def form_flaw(step: Step, schema: Schema) -> Flaw | None:
    """The first thing wrong with a node's attributes, or with the number of its inputs and outputs."""
    return next(_form_flaws(step, schema), None)


def _form_flaws(step: Step, schema: Schema) -> Iterator[Flaw]:
    node = step.node
    for name in step.attributes:
        expected, found = schema.attribute_types.get(name), node.attribute_types[name]
        # By convention, attributes that start with two underscores belong to tools.
        if expected is None and not name.startswith("__") and not schema.takes_any_attribute:
            yield Flaw(
                "unknown-attribute", "{op} has no attribute `{name}` at opset {opset}", _about(step, name)
            )
        elif expected is not None and found != expected:
            operands = _about(step, name) | {"found": found, "expected": expected}
            yield Flaw(
                "attribute-type-mismatch", "attribute `{name}` of {op} is {found}, not {expected}", operands
            )
    for name in schema.required_attributes:
        if name not in step.attributes:
            yield Flaw("missing-attribute", "{op} lacks its attribute `{name}`", _about(step, name))
    for side, names, count, parameters in (
        ("input", node.inputs, schema.input_count, schema.inputs),
        ("output", node.outputs, schema.output_count, schema.outputs),
    ):
        if len(names) not in count:
            operands = {"side": side, "found": len(names), "expected": _describe(count), "opset": step.opset}
            yield Flaw(
                "wrong-arity", "{op} has {found} {side}(s), but takes {expected} at opset {opset}", operands
            )
        if "" in names:
            for name, parameter in zip(names, parameters, strict=False):
                if not name and not parameter.optional and not parameter.variadic:
                    operands = {"side": side, "name": parameter.name}
                    yield Flaw("wrong-arity", "{op} leaves its required {side} `{name}` empty", operands)


def bind_types(step: Step, schema: Schema) -> tuple[dict[str, int], Flaw | None]:
    """For each type variable the first input that fixes it, and the first input that does not fit."""
    bound: dict[str, int] = {}
    forbidden = None
    for index, facts in enumerate(step.inputs):
        parameter = schema.input(index)
        if facts is None or parameter is None or "?" in (found := facts.type_name):
            continue
        first = bound.setdefault(parameter.variable, index) if parameter.variable else index
        if first != index and (other := step.input(first).type_name) != found:
            operands = {"index": index, "found": found, "other_index": first, "other": other}
            return {}, Flaw(
                "type-mismatch", "{op} needs inputs of one type, but gets {other} and {found}", operands
            )
        if found not in parameter.allowed and forbidden is None:
            allowed = listed(sorted(parameter.allowed), limit=6).replace(" and ", " or ")
            operands = {"index": index, "found": found, "name": parameter.name, "allowed": allowed}
            forbidden = Flaw(
                "type-not-allowed", "input `{name}` of {op} is {found}, but must be {allowed}", operands
            )
    return ({} if forbidden else bound), forbidden


def _about(step: Step, name: str) -> dict[str, Any]:
    return {"name": name, "opset": step.opset}


def _describe(count: range) -> str:
    if len(count) == 1:
        return str(count.start)
    return f"at least {count.start}" if len(count) > 1000 else f"{count.start} to {count[-1]}"
