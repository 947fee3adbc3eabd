"""Pairs what the file declares about each tensor with what inference found."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import NamedTuple

from onnxlint.plugin import (
    Context,
    Facts,
    Fix,
    Graph,
    Inference,
    Shape,
    Step,
    ValueInfo,
    ValueKind,
    ValueType,
    Witness,
    format_shape,
)


class Role(StrEnum):
    OUTPUT = auto()  # of the model
    RESULT = auto()  # of a subgraph
    INNER = auto()
    OUTER = auto()  # a subgraph's note on an outer tensor
    PARAMETER = auto()  # an input of a loop body
    DEFAULT = auto()  # an input that an initializer backs


class Claim(NamedTuple):
    info: ValueInfo
    facts: Facts
    graph: Graph
    step: Step | None
    """The node of this graph that writes the tensor."""
    role: Role

    @property
    def label(self) -> str:
        kind = {Role.OUTPUT: "output ", Role.DEFAULT: "input ", Role.PARAMETER: "body input "}.get(
            self.role, ""
        )
        return f"{kind}`{self.info.name}`"


def claims_in(inference: Inference) -> Iterator[Claim]:
    """Those that do not plainly repeat the facts, producers first. The runtime ignores a function's."""
    main = inference.main

    @cache
    def repeats(declared: ValueType | None, dtype: str | None, shape: Shape | None) -> bool:
        if declared is None or shape is None or declared.shape is None or len(shape) != len(declared.shape):
            return declared is None
        return declared.dtype == dtype and all(
            said in (None, size) or (isinstance(said, str) and inference.inputs.size_named(said) == size)
            for said, size in zip(declared.shape, shape, strict=True)
        )

    for info in main.graph.inputs:
        if info.type and info.name in main.graph.initializers and info.name not in inference.inputs.infos:
            yield Claim(info, main.facts[info.name], main.graph, None, Role.DEFAULT)
    outputs: dict[Graph, set[str]] = {}
    for scope in inference.scopes:
        graph = scope.graph
        if not scope.in_training and (graph is main.graph or graph.owner is not None):
            outputs[graph] = {info.name for info in graph.outputs}
            inputs = {info.name for info in graph.inputs}
            for info in graph.inputs if graph.owner is not None else ():
                if info.type and info.name in scope.facts and info.name not in graph.producers:
                    yield Claim(info, scope.facts[info.name], graph, None, Role.PARAMETER)
            for name, info in graph.declared.items():
                facts = scope.lookup(name)
                if facts and info.type and name not in graph.producers and name not in inputs:
                    role = _role(graph, name, outputs[graph]) if name in graph.defined else Role.OUTER
                    yield Claim(info, facts, graph, None, role)
    for step in inference.steps:
        graph = step.scope.graph
        if graph in outputs and not (declared := graph.declared).keys().isdisjoint(step.node.outputs):
            for name, facts in zip(step.node.outputs, step.outputs, strict=True):
                is_open = name in declared and not repeats(declared[name].type, facts.dtype, facts.shape)
                if is_open and step.scope.facts.get(name) is facts:
                    yield Claim(declared[name], facts, graph, step, _role(graph, name, outputs[graph]))


def own_claims(context: Context) -> list[Claim]:
    return list(claims_in(context.inference))


def as_declared(context: Context) -> Inference:
    """Inference without the sizes that the user named, which are not the file's to answer for."""
    is_narrowed = context.scenario.shapes or context.scenario.dims or context.scenario.assume
    return context.infer_at(Witness({}, {})) if is_narrowed else context.inference


def declare_output(context: Context, name: str, *, safe: bool) -> Fix | None:
    """The fix that gives an output its inferred type, and its inferred shape unless it declares one."""
    inference = context.shared(as_declared)
    facts = inference.main.facts.get(name)
    if facts is None or context.scenario.values:
        return None
    if facts.kind != ValueKind.TENSOR or facts.dtype is None or facts.shape is None or facts.doubts:
        return None
    declared = next((info.shape for info in context.model.graph.outputs if info.name == name), None)
    if declared is not None:
        return _declaration(name, facts.dtype, declared, safe=safe)
    names = {axis.name: axis.declared_name for axis in inference.inputs.axes.values()}
    shape = [int(dim) if isinstance(dim, int) else names.get(str(dim)) for dim in facts.shape]
    return _declaration(name, facts.dtype, shape, safe=safe)


def free_output_axes(context: Context, claim: Claim, wrong: tuple[int, ...]) -> Fix | None:
    """The fix for an output that kept the example's size on axes that simply follow an input's.

    Any other declaration may be what was meant, and the only trace of a fault in the graph.
    """
    declared, facts = list(claim.info.shape or ()), claim.facts
    if not wrong or facts.shape is None or facts.dtype is None or facts.doubts or context.scenario.values:
        return None
    axes = context.shared(as_declared).inputs.axes
    followed = [axes.get(str(facts.shape[axis])) for axis in wrong]
    for position, axis in zip(wrong, followed, strict=True):
        if axis is None or not isinstance(declared[position], int):
            return None
        declared[position] = axis.declared_name
    is_safe = all(axis and axis.is_batch for axis in followed)
    return _declaration(claim.info.name, claim.info.dtype or facts.dtype, declared, safe=is_safe)


def _declaration(name: str, dtype: str, shape: Sequence[int | str | None], *, safe: bool) -> Fix:
    arguments = {"tensor": name, "dtype": dtype, "shape": list(shape)}
    return Fix(
        "declare-output", f"declare `{name}` as {dtype}{format_shape(shape)}", safe=safe, arguments=arguments
    )


def drop_annotations(claims: list[Claim]) -> Fix | None:
    """The fix that removes those of the claims that are mere annotations."""
    names = [claim.info.name for claim in claims if claim.info.name in claim.graph.value_info]
    if not any(claim.role in (Role.INNER, Role.OUTER) for claim in claims):
        return None
    return Fix("drop-annotations", "remove the wrong annotations", safe=True, arguments={"tensors": names})


def _role(graph: Graph, name: str, outputs: set[str]) -> Role:
    if name not in outputs:
        return Role.INNER
    return Role.OUTPUT if graph.owner is None else Role.RESULT
