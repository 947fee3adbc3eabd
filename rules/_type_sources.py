"""Follows an element type back to the Cast, constant or input that set it."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from onnxlint.plugin import (
    Certainty,
    Context,
    Facts,
    Model,
    Node,
    Requirement,
    Step,
    Trait,
    ValueKind,
    dtypes,
)

T = TypeVar("T")


def type_source(context: Context, facts: Facts) -> Facts:
    """The first tensor upstream from which this one has its type."""
    return context.trace(facts, type_source, _inherits_from)


def producer(facts: Facts) -> Node | None:
    return facts.step.node if facts.step else None


def declared_dtype(context: Context, facts: Facts) -> str | None:
    graph = facts.step.scope.graph if facts.step else context.model.graph
    info = graph.declared.get(facts.name)
    return info.dtype if info and info.type and info.type.kind == ValueKind.TENSOR else None


def describe_source(context: Context, facts: Facts) -> str:
    """`x is float32`, and where that type comes from."""
    source, node = type_source(context, facts), producer(type_source(context, facts))
    if source.stored is not None and (node is None or node.op_type == "Constant"):
        origin = f"the {'constant' if node else 'initializer'} `{source.name}`"
    elif node is not None:
        origin = f"node `{node.label}` ({node.op_type})"
    else:
        origin = f"the input `{source.name}`"
    if source is facts and (node is None or node.op_type == "Constant"):
        return f"{origin} is {facts.type_name}"
    return f"`{facts.name}` is {facts.type_name}, which comes from {origin}"


def remedy(source: Facts, wanted: str) -> str:
    """How to make a tensor that sets a type give the wanted one."""
    node, found = producer(source), source.dtype
    if node is not None and node.op_type == "Cast":
        advice = f"make `{node.label}` cast to {wanted}"
    elif source.stored is not None or (node is not None and node.op_type.startswith("Constant")):
        advice = f"store `{source.name}` as {wanted}"
    elif node is None:
        advice = f"export with `{source.name}` as {wanted}, or cast it first"
    else:
        advice = f"cast `{source.name}` to {wanted}"
    if wanted in ("float16", "bfloat16") and found == "float32":
        return f"{advice}; a conversion to {wanted} must also rewrite Casts and constants, in subgraphs too"
    if found == "float64" and wanted in dtypes.FLOATS:
        return f"{advice}; NumPy makes float64 by default, so give the value a dtype in the source model"
    return advice


def repackaging(facts: Facts, allowed: frozenset[str]) -> str | None:
    """The remedy where a tensor stands for a container or the reverse, which no Cast converts."""
    name, kinds = facts.name, {type_name.partition("(")[0] for type_name in allowed if "(" in type_name}
    if facts.kind in (None, *kinds):
        return None
    if facts.kind == ValueKind.TENSOR:
        is_wanted_bare = any("(" not in type_name for type_name in allowed)
        wrapper = "SequenceConstruct or SplitToSequence" if ValueKind.SEQUENCE in kinds else "Optional"
        return None if is_wanted_bare or ValueKind.MAP in kinds else f"pass `{name}` through {wrapper} first"
    if facts.kind == ValueKind.SEQUENCE:
        join = (
            "Concat in place of SequenceConstruct"
            if facts.made_by("SequenceConstruct")
            else "ConcatFromSequence"
        )
        return f"`{name}` is a list of tensors; join them into one (`torch.cat`, `torch.stack`) with {join}"
    if facts.kind == ValueKind.OPTIONAL:
        return f"take the value out of `{name}` with OptionalGetElement first"
    return f"give this node a tensor in place of the {facts.kind} `{name}`"


def sides(context: Context, requirement: Requirement) -> tuple[Facts, Facts]:
    """Of the two inputs of a type mismatch, the one that is probably at fault, and the other."""
    step = requirement.step
    later, earlier = (step.input(requirement.operands[key]) for key in ("index", "other_index"))
    infos = [step.scope.graph.declared.get(name) for name in step.node.outputs[:1]]
    results = [info.dtype for info in infos if info]
    schema = step.schema
    parameter = schema.input(requirement.operands["index"]) if schema else None

    def suspicion(facts: Facts, other: Facts) -> tuple[object, ...]:
        source = type_source(context, facts)
        return (
            parameter is not None and facts.type_name not in parameter.allowed,
            declared_dtype(context, source) not in (None, source.dtype),
            not source.made_by(Trait.GIVES_INDICES),
            other.dtype in results,
            -_popularity(context.model)[facts.dtype],
            facts.dtype == "float64",
            source.stored is not None,
            source.step is not None,
        )

    is_earlier = earlier.kind == ValueKind.TENSOR and suspicion(earlier, later) > suspicion(later, earlier)
    return (earlier, later) if is_earlier else (later, earlier)


def is_slice_bound(requirement: Requirement) -> bool:
    """`invalid-slice-bound` words these."""
    return requirement.step.operator == "Slice" and requirement.operands.get("index", 0) > 0


def blamed_sources(context: Context) -> set[Facts]:
    """The tensors that a type error is traced to."""
    return {
        type_source(context, sides(context, fault.requirement)[0])
        for fault in context.faults
        if fault.requirement.kind == "type-mismatch" and fault.certainty == Certainty.PROVEN
    }


def once_per_model(compute: Callable[[Model], T]) -> Callable[[Model], T]:
    """Unlike what `context.shared` keeps, this lasts from one repair of `onnxlint fix` to the next."""
    known = WeakKeyDictionary[Model, T]()

    def cached(model: Model) -> T:
        if model not in known:
            known[model] = compute(model)
        return known[model]

    return cached


@once_per_model
def _popularity(model: Model) -> Counter[str | None]:
    graph = model.graph
    interface = [info.dtype for info in (*graph.required_inputs, *graph.outputs)]
    return Counter(interface + [tensor.dtype for tensor in graph.tensors if tensor.size > 1])


def _inherits_from(step: Step, facts: Facts) -> Facts | None:
    if facts.kind != ValueKind.TENSOR or step.node.subgraphs or facts not in step.outputs:
        return None
    schema = step.schema
    result = schema.output(step.outputs.index(facts)) if schema else None
    if schema is None or result is None or not result.variable:
        return None
    alike = [
        item
        for index, item in enumerate(step.inputs)
        if item and (parameter := schema.input(index)) and parameter.variable == result.variable
    ]
    return next((item for item in alike if item.stored is None), alike[0] if alike else None)
