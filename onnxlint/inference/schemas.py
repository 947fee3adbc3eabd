"""Operator signatures in a form that is quick to check against, and the specification's, from `onnx.defs`."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from onnxlint.graph import dtypes
from onnxlint.graph.native import LARGEST_OPSET, defs, has_schema


class Parameter(NamedTuple):
    name: str
    variable: str
    """Parameters with the same variable must have the same type; empty where that is not so."""
    allowed: frozenset[str]
    """Type names, as `Facts.type_name` spells them."""
    optional: bool
    variadic: bool


@dataclass(frozen=True, eq=False)
class Schema:
    since: int
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    input_count: range
    output_count: range
    attribute_types: dict[str, str]
    required_attributes: tuple[str, ...]
    takes_any_attribute: bool = False
    deprecated: bool = False
    definition: Any = None
    """onnx's `OpSchema`; None for an operator that only a runtime defines."""

    def input(self, index: int) -> Parameter | None:
        return _at(self.inputs, index)

    def output(self, index: int) -> Parameter | None:
        return _at(self.outputs, index)

    @cached_property
    def is_function(self) -> bool:
        """Whether the specification also defines it through other operators."""
        definition = self.definition
        return definition is not None and bool(
            definition.has_function or definition.has_context_dependent_function
        )


@cache
def schema_for(domain: str, op_type: str, opset: int) -> Schema | None:
    """The signature that holds at this opset, or None if the operator did not exist yet."""
    if not has_schema(domain, op_type, opset):
        return None
    return _from_definition(defs.get_schema(op_type, min(opset, LARGEST_OPSET), domain))


def newest_schema(domain: str, op_type: str) -> Schema | None:
    return schema_for(domain, op_type, LARGEST_OPSET)


def standard_operators(domain: str) -> list[str]:
    return [schema.name for schema in defs.get_all_schemas() if schema.domain == domain]


def newest_opset(domain: str) -> int | None:
    """The newest version of a domain that the installed onnx knows."""
    versions = defs.schema_version_map().get(domain)
    return versions[1] if versions else None


@cache
def type_name(spelling: str) -> str:
    """`sequence(float32)` for the specification's `seq(tensor(float))`."""
    spelling = re.sub(r"(?:sparse_)?tensor\((\w+)\)", r"\1", spelling).replace("seq(", "sequence(")
    spelling = re.sub(r",\s*", ", ", spelling)
    return re.sub(r"\b\w+\b(?!\()", lambda name: dtypes.from_onnx_name(name[0]), spelling)


def _from_definition(definition: Any) -> Schema:
    variables = {item.type_param_str: item.allowed_type_strs for item in definition.type_constraints}
    attributes = definition.attributes
    return Schema(
        definition.since_version,
        tuple(_parameter(formal, variables) for formal in definition.inputs),
        tuple(_parameter(formal, variables) for formal in definition.outputs),
        range(definition.min_input, definition.max_input + 1),
        range(definition.min_output, definition.max_output + 1),
        {name: attribute.type.name for name, attribute in attributes.items()},
        tuple(name for name, attribute in attributes.items() if attribute.required),
        # Its schema allows unchecked attributes, which onnx.defs does not expose.
        takes_any_attribute=definition.name == "LayerNormalization",
        deprecated=definition.deprecated,
        definition=definition,
    )


def _parameter(formal: Any, variables: dict[str, list[str]]) -> Parameter:
    variadic = formal.option.name == "Variadic"
    shared = formal.type_str in variables and (formal.is_homogeneous or not variadic)
    # `formal.types` says the same, but raises in onnx 1.20.0.
    allowed = frozenset(map(type_name, variables.get(formal.type_str, [formal.type_str])))
    return Parameter(
        formal.name, formal.type_str if shared else "", allowed, formal.option.name == "Optional", variadic
    )


def _at(parameters: tuple[Parameter, ...], index: int) -> Parameter | None:
    if index < len(parameters):
        return parameters[index]
    return parameters[-1] if parameters and parameters[-1].variadic else None
