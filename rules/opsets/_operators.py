"""Sorts a model's operators by what the target runtime makes of them, so that each has one rule."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from onnxlint.plugin import Context, Node, counted, is_beyond_onnx, newest_opset, runtime_for, schema_for

_PYTORCH_DOMAINS = ("org.pytorch.aten", "org.pytorch.prim", "pkg.torch.ops", "aten", "prim")


class Standing(StrEnum):
    ATEN = auto()
    CUSTOM = auto()
    DEPRECATED = auto()
    NEWER = auto()
    NONSTANDARD = auto()
    UNCHECKED = auto()  # the installed onnx is too old to have it
    UNKNOWN = auto()


_BY_SPECIFICATION = (Standing.DEPRECATED, Standing.NEWER, Standing.UNCHECKED)


class Use(NamedTuple):
    """All the nodes of one operator at one opset."""

    domain: str
    op_type: str
    opset: int
    nodes: list[Node]

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

    @property
    def notes(self) -> list[str]:
        return [f"{counted(len(self.nodes), 'node')} use it"] if len(self.nodes) > 1 else []


def uses(context: Context, standing: Standing) -> list[Use]:
    if standing not in _BY_SPECIFICATION and not context.deployment.is_onnxruntime:
        return []
    return context.shared(_by_standing).get(standing, [])


def domain_label(domain: str) -> str:
    return domain or "ai.onnx"


def first_opset(domain: str, op_type: str) -> int | None:
    """Where a standard operator begins. The kernel table has those that the installed onnx is too old for."""
    runtime = runtime_for(None)
    for opset in range(1, max(newest_opset(domain) or 0, runtime.max_opset_of(domain) or 0) + 1):
        registration = runtime.registration(domain, op_type, opset)
        if schema_for(domain, op_type, opset) or (
            registration and is_beyond_onnx(domain, registration.since)
        ):
            return opset
    return None


def _by_standing(context: Context) -> dict[Standing, list[Use]]:
    found: dict[Standing, list[Use]] = {}
    for use in _uses(context):
        if standing := _standing(context, use):
            found.setdefault(standing, []).append(use)
    return found


def _uses(context: Context) -> Iterator[Use]:
    model, runtime = context.model, context.deployment.runtime
    nodes: dict[tuple[str, str, int | None], list[Node]] = {}
    for graph in model.graphs:
        opsets = model.opsets_in(graph)
        for node in graph.nodes if context.loader.loads(graph) else ():
            if node.op_type and not context.loader.stores(node) and not model.function_run_by(node):
                nodes.setdefault((node.domain, node.op_type, opsets.get(node.domain)), []).append(node)
    for (domain, op_type, opset), alike in nodes.items():
        # The nodes of a function are inlined, and then run at the model's opset.
        if domain in model.opsets and runtime.knows(domain, op_type, model.opsets[domain]):
            opset = model.opsets[domain]
        if opset is None:
            opset = runtime.max_opset_of(domain) or newest_opset(domain) or 1
        yield Use(domain, op_type, opset, alike)


def _standing(context: Context, use: Use) -> Standing | None:
    domain, op_type, opset, _ = use
    runtime = context.deployment.runtime
    schema, registration = schema_for(domain, op_type, opset), runtime.registration(domain, op_type, opset)
    if (registration and registration.deprecated) or (schema and schema.deprecated):
        return Standing.DEPRECATED
    if runtime.knows(domain, op_type, opset):
        if schema is None and is_beyond_onnx(domain, registration.since if registration else opset):
            return Standing.UNCHECKED
        # It knows the signatures of a few TensorRT plugins, but has no kernels for them.
        return None if schema or op_type.endswith("_TRT") else Standing.NONSTANDARD
    if domain in context.custom_domains or domain_label(domain) in context.custom_domains:
        return None
    if domain in _PYTORCH_DOMAINS or op_type in ("ATen", "PythonOp"):
        return None if _is_vouched_for(context) else Standing.ATEN
    limit = runtime.max_opset_of(domain)
    if limit is not None and not 1 <= opset <= limit:
        # The import itself is at fault, and is reported.
        return None
    if schema is None and (first_opset(domain, op_type) or 0) > opset:
        return Standing.NEWER
    has_functions = any(function.domain == domain for function in context.model.functions)
    if limit is not None or newest_opset(domain) or is_beyond_onnx(domain, opset) or has_functions:
        return Standing.UNKNOWN
    return None if _is_vouched_for(context) else Standing.CUSTOM


def _is_vouched_for(context: Context) -> bool:
    """Whether a real session, with the user's libraries, was asked and missed no operator."""
    execution = context.execution
    if execution is None or execution.provider is None or execution.build is not None:
        return False
    return not any("is not a registered function/op" in failure.text for failure in execution.failures)
