from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Graph,
    GraphRole,
    Rule,
    Severity,
    ValueInfo,
    ValueKind,
    ValueType,
    fold_many,
)

from .._breaches import error_if, knows_all_types, tolerance
from .._frames import in_branch
from ._declarations import declare_output

_RELU = "g (float[2] x) => (float[2] y) <float[2] h> { h = Relu(x) y = Neg(h) }"
_HELP = "declare it with `onnx.helper.make_tensor_value_info`; with graphsurgeon, set the variable's `dtype`"


def _clear_element_type(info: Any) -> None:
    info.type.tensor_type.elem_type = 0


class MissingType(Rule):
    """An input or output has no type, or a declaration names no valid element type.

    This comes from adding inputs or outputs by name alone, as scripts do that cut a model or expose an inner
    tensor. Declare the element type, or run `onnx.shape_inference` and copy the declaration from
    `value_info`.

    onnxruntime works out the type of an output that has none at all, which makes that a warning. The inputs
    and outputs of subgraphs may be left without types.
    """

    name = "missing-type"
    category = "interface"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (x) => (float[2] y) { y = Relu(x) }", at="x"),
        Example("g (float[2] x) => (y) { y = Relu(x) }", at="y", severity="warning"),
        Example(_RELU, edit=lambda model: _clear_element_type(model.graph.output[0]), at="y"),
        Example(_RELU, edit=lambda model: _clear_element_type(model.graph.value_info[0]), at="h"),
    )
    passing = (Example(_RELU), Example(in_branch("a = Relu(x)", returns="a")))

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        main = context.model.graph
        for info in main.inputs:
            if info.type is None:
                refused = info.name not in main.initializers
                yield self._finding(f"input `{info.name}` has no type", info, refused)
        for info in main.outputs:
            if info.type is None and info.name in main.defined:
                finding = self._finding(f"output `{info.name}` has no type", info, refused=False)
                yield replace(finding, fix=declare_output(context, info.name, safe=True))
        if not knows_all_types(context):
            return
        for graph in context.model.graphs:
            if graph.role != GraphRole.FUNCTION and context.loader.loads(graph):
                for info in _incomplete(graph):
                    refused = info.name not in graph.initializers and not (
                        (node := graph.producers.get(info.name)) and context.loader.stores(node)
                    )
                    yield self._finding(
                        f"`{info.name}` is declared without a valid element type", info, refused
                    )

    def _finding(self, message: str, info: ValueInfo, refused: bool) -> Finding:
        return self.finding(
            message,
            key=f"`{info.name}`",
            tensor=info.name,
            notes=tolerance(refused),
            help=_HELP,
            severity=error_if(refused),
        )


def _incomplete(graph: Graph) -> list[ValueInfo]:
    """Of the declarations that count for each tensor, those that lack an element type."""
    infos = {**graph.declared, **{info.name: info for info in graph.inputs if info.type}}
    return [
        info
        for name, info in infos.items()
        if info.type and name in graph.defined and _lacks_element(info.type)
    ]


def _lacks_element(declared: ValueType | None) -> bool:
    if declared is None:
        return True
    if declared.kind in (ValueKind.TENSOR, ValueKind.OPAQUE):
        return declared.kind == ValueKind.TENSOR and declared.dtype is None
    return _lacks_element(declared.element)
