"""The specification's operator signatures, from `onnx.defs`, in a form that is quick to check against."""

import re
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


class Schema:
    """Wraps an `OpSchema`, whose published types lack half of its members."""

    def __init__(self, definition: Any) -> None:
        self.definition = definition
        self.since: int = definition.since_version
        self.deprecated: bool = definition.deprecated
        variables = {constraint.type_param_str for constraint in definition.type_constraints}
        self.inputs = tuple(_parameter(formal, variables) for formal in definition.inputs)
        self.outputs = tuple(_parameter(formal, variables) for formal in definition.outputs)
        self.input_count = range(definition.min_input, definition.max_input + 1)
        self.output_count = range(definition.min_output, definition.max_output + 1)
        self.attribute_types: dict[str, str] = {
            name: a.type.name for name, a in definition.attributes.items()
        }
        self.required_attributes = tuple(name for name, a in definition.attributes.items() if a.required)

    def input(self, index: int) -> Parameter | None:
        return _at(self.inputs, index)

    def output(self, index: int) -> Parameter | None:
        return _at(self.outputs, index)

    @cached_property
    def is_function(self) -> bool:
        """Whether the specification also defines it through other operators."""
        return bool(self.definition.has_function or self.definition.has_context_dependent_function)


@cache
def schema_for(domain: str, op_type: str, opset: int) -> Schema | None:
    """The signature that holds at this opset, or None if the operator did not exist yet."""
    if not has_schema(domain, op_type, opset):
        return None
    return Schema(defs.get_schema(op_type, min(opset, LARGEST_OPSET), domain))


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


def _parameter(formal: Any, variables: set[str]) -> Parameter:
    variadic = formal.option.name == "Variadic"
    shared = formal.type_str in variables and (formal.is_homogeneous or not variadic)
    allowed = frozenset(map(type_name, formal.types))
    return Parameter(
        formal.name, formal.type_str if shared else "", allowed, formal.option.name == "Optional", variadic
    )


def _at(parameters: tuple[Parameter, ...], index: int) -> Parameter | None:
    if index < len(parameters):
        return parameters[index]
    return parameters[-1] if parameters and parameters[-1].variadic else None
