"""All that a rule or a shape function may import. The built-in rules use nothing else."""

from onnxlint.context import Context
from onnxlint.contract import Clause, Fault, Witness
from onnxlint.errors import UsageError
from onnxlint.findings import Finding, Fix, Repeats, Severity
from onnxlint.graph import (
    AttributeReference,
    Function,
    Graph,
    Model,
    Node,
    Tensor,
    ValueInfo,
    ValueType,
    dtypes,
    source_of,
)
from onnxlint.inference import Inference
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import (
    Condition,
    all_of,
    any_of,
    at_least,
    at_most,
    divisible,
    equal,
    unequal,
)
from onnxlint.inference.dims import Dim, Shape, depends_on_inputs_only, product, symbols_of
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.inputs import Axis
from onnxlint.inference.origins import Origin, is_batch, origin_of
from onnxlint.inference.registry import operator
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.schemas import newest_opset, newest_schema, schema_for
from onnxlint.rule import Example, RequirementRule, Rule, Wording
from onnxlint.runtime.kernels import Obstacle
from onnxlint.runtime.observations import Failure
from onnxlint.runtime.placement import Placement
from onnxlint.runtime.releases import runtime_for
from onnxlint.text import closest, counted, format_bytes, format_shape, listed, quoted

__all__ = [
    "AttributeReference",
    "Axis",
    "Call",
    "Clause",
    "Condition",
    "Context",
    "Dim",
    "Example",
    "Facts",
    "Failure",
    "Fault",
    "Finding",
    "Fix",
    "Function",
    "Graph",
    "Inference",
    "Model",
    "Node",
    "Obstacle",
    "Origin",
    "Placement",
    "Repeats",
    "Requirement",
    "RequirementRule",
    "Rule",
    "Severity",
    "Shape",
    "Step",
    "Tensor",
    "UsageError",
    "ValueInfo",
    "ValueType",
    "Witness",
    "Wording",
    "all_of",
    "any_of",
    "at_least",
    "at_most",
    "closest",
    "counted",
    "depends_on_inputs_only",
    "divisible",
    "dtypes",
    "equal",
    "format_bytes",
    "format_shape",
    "is_batch",
    "listed",
    "newest_opset",
    "newest_schema",
    "operator",
    "origin_of",
    "product",
    "quoted",
    "runtime_for",
    "schema_for",
    "source_of",
    "symbols_of",
    "unequal",
]
