"""All that a rule or a shape function may import. The built-in rules use nothing else."""

from onnxlint.bundles import hugging_face, triton
from onnxlint.bundles.bundle import Bundle, Spot
from onnxlint.contract import Clause, Fault, Witness
from onnxlint.contract.clauses import ClauseKind
from onnxlint.contract.counts import CountFault
from onnxlint.contract.faults import Certainty
from onnxlint.contract.pins import Pin, TargetChange, mend_batch_pins
from onnxlint.dataflow.axes import (
    axis_sources,
    input_origin,
    is_full_reduction,
    normalised_axes,
    sizes_held,
    without_ones,
)
from onnxlint.dataflow.constants import Constant
from onnxlint.dataflow.intervals import Interval
from onnxlint.dataflow.norms import norm_squaring
from onnxlint.dataflow.ordinary import role_of
from onnxlint.dataflow.scales import meant_ratio, scaling
from onnxlint.dataflow.searches import Found
from onnxlint.dataflow.weights import Summary, bits_of, summarise
from onnxlint.diagnostics.findings import Finding, Fix, Repeats, Severity
from onnxlint.diagnostics.folding import FEW, fold_identical, fold_many, grouped, standing_for
from onnxlint.engine.bundle_rule import BundleContext, BundleRule
from onnxlint.engine.context import Context
from onnxlint.engine.rule import Example, FolderExample, RequirementRule, Rule, Wording
from onnxlint.errors import UsageError
from onnxlint.execution.fidelity.results import Along, Cause, Infidelity
from onnxlint.execution.observations import Excuse, Failure, FailureKind, Refusal, Stage, provider_name
from onnxlint.graph import (
    AttributeReference,
    Function,
    Graph,
    GraphRole,
    Model,
    Node,
    Tensor,
    ValueInfo,
    ValueKind,
    ValueType,
    dtypes,
    source_of,
)
from onnxlint.graph.exported_ranges import exported_maxima
from onnxlint.graph.native import is_beyond_onnx
from onnxlint.graph.storage import ProblemKind
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference, Scenario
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
from onnxlint.inference.dims import Dim, Shape, SymbolKind, depends_on_inputs_only, product, symbols_of
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.facts import DoubtKind, Facts, Step
from onnxlint.inference.inputs import Axis, is_extent_name
from onnxlint.inference.origins import Origin, OriginKind, is_batch, origin_of
from onnxlint.inference.registry import operator
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.schemas import newest_opset, newest_schema, schema_for, standard_operators
from onnxlint.inference.traits import Kind, Roles, Scale, Trait
from onnxlint.targets.onnxruntime.cuda_ranks import has_too_many_axes, most_axes
from onnxlint.targets.onnxruntime.kernels import Obstacle, ObstacleKind
from onnxlint.targets.onnxruntime.placement import Placement
from onnxlint.targets.onnxruntime.releases import runtime_for
from onnxlint.targets.unsupported import Unsupported, UnsupportedKind
from onnxlint.text import closest, counted, format_bytes, format_shape, listed, quoted

__all__ = [
    "FEW",
    "Along",
    "Array",
    "AttributeReference",
    "Axis",
    "Bundle",
    "BundleContext",
    "BundleRule",
    "Call",
    "Cause",
    "Certainty",
    "Clause",
    "ClauseKind",
    "Condition",
    "Constant",
    "Context",
    "CountFault",
    "Dim",
    "DoubtKind",
    "Evaluator",
    "Example",
    "Excuse",
    "Facts",
    "Failure",
    "FailureKind",
    "Fault",
    "Finding",
    "Fix",
    "FolderExample",
    "Found",
    "Function",
    "Graph",
    "GraphRole",
    "Inference",
    "Infidelity",
    "Interval",
    "Kind",
    "Model",
    "Node",
    "Obstacle",
    "ObstacleKind",
    "Origin",
    "OriginKind",
    "Pin",
    "Placement",
    "ProblemKind",
    "Refusal",
    "Repeats",
    "Requirement",
    "RequirementRule",
    "Roles",
    "Rule",
    "Scale",
    "Scenario",
    "Severity",
    "Shape",
    "Spot",
    "Stage",
    "Step",
    "Summary",
    "SymbolKind",
    "TargetChange",
    "Tensor",
    "Trait",
    "Unsupported",
    "UnsupportedKind",
    "UsageError",
    "ValueInfo",
    "ValueKind",
    "ValueType",
    "Witness",
    "Wording",
    "all_of",
    "any_of",
    "at_least",
    "at_most",
    "axis_sources",
    "bits_of",
    "closest",
    "counted",
    "depends_on_inputs_only",
    "divisible",
    "dtypes",
    "equal",
    "exported_maxima",
    "fold_identical",
    "fold_many",
    "format_bytes",
    "format_shape",
    "grouped",
    "has_too_many_axes",
    "hugging_face",
    "input_origin",
    "is_batch",
    "is_beyond_onnx",
    "is_extent_name",
    "is_full_reduction",
    "listed",
    "meant_ratio",
    "mend_batch_pins",
    "most_axes",
    "newest_opset",
    "newest_schema",
    "norm_squaring",
    "normalised_axes",
    "operator",
    "origin_of",
    "product",
    "provider_name",
    "quoted",
    "role_of",
    "runtime_for",
    "scaling",
    "schema_for",
    "sizes_held",
    "source_of",
    "standard_operators",
    "standing_for",
    "summarise",
    "symbols_of",
    "triton",
    "unequal",
    "without_ones",
]
