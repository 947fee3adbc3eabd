from collections import Counter
from collections.abc import Iterator
from typing import Any

from onnxlint.plugin import (
    AttributeReference,
    Context,
    Example,
    Finding,
    GraphRole,
    Node,
    Rule,
    Severity,
    fold_many,
)

from .._breaches import error_if, tolerance
from .._frames import in_function

_LEAKY = "g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.1>(x) }"
_FIELDS = {
    "f": "FLOAT",
    "i": "INT",
    "s": "STRING",
    "t": "TENSOR",
    "g": "GRAPH",
    "tp": "TYPE_PROTO",
    **{name: name.upper() for name in ("floats", "ints", "strings", "tensors", "graphs", "type_protos")},
    **{name: name.upper() for name in ("sparse_tensor", "sparse_tensors")},
}


def _attribute(model: Any) -> Any:
    return model.graph.node[0].attribute[0]


class MalformedAttribute(Rule):
    """An attribute is repeated, or its record is inconsistent.

    Each attribute needs a name of its own, a type, and a value in the field for that type. Scripts break
    this when they append an attribute that the node already has, or assign to `attribute.i` where the value
    is in `attribute.f`. Remove the old attribute and add one made by `onnx.helper.make_attribute`.

    A value of zero may be left out of the record. Inside a function, an attribute may refer to one of the
    caller's.
    """

    name = "malformed-attribute"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.1, alpha = 0.2>(x) }", at="y"),
        Example(_LEAKY, edit=lambda model: setattr(_attribute(model), "i", 1), at="y"),
        Example(_LEAKY, edit=lambda model: _attribute(model).ClearField("type"), at="y"),
        Example(
            "g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha: float = @k>(x) }",
            at="y",
            severity="warning",
        ),
        Example(in_function("b = LeakyRelu<alpha = 0.1, alpha = 0.2>(a)"), at="b", severity="warning"),
    )
    passing = (
        Example(_LEAKY, edit=lambda model: _attribute(model).ClearField("f")),
        Example(in_function("b = LeakyRelu<alpha: float = @k>(a)", signature="<k> (a) => (b)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        nodes = (node for graph in context.model.graphs for node in graph.unusual_nodes)
        return fold_many(finding for node in nodes for finding in self._at(context, node))

    def _at(self, context: Context, node: Node) -> Iterator[Finding]:
        graph = node.graph
        if problem := _problem(node):
            is_overlooked = context.loader.stores(node) and node.proto.attribute[0].HasField("type")
            refused = context.loader.checks(graph) or (graph is context.model.graph and not is_overlooked)
            yield self.finding(
                problem,
                node,
                notes=tolerance(refused or context.loader.loads(graph)),
                help="remove the attribute, and add one made by `onnx.helper.make_attribute`",
                severity=error_if(refused),
            )
        for name, value in node.attributes.items():
            if isinstance(value, AttributeReference) and graph.root.role != GraphRole.FUNCTION:
                yield self.finding(
                    f"attribute `{name}` of {node.op_type} refers to `{value.name}` outside any function",
                    node,
                    key=f"`{name}` `{value.name}`",
                    notes=["it has no value of its own, so the runtime reads it as zero or empty"],
                    help="when you inline a function, put in the values of the caller's attributes",
                    severity=Severity.WARNING,
                )


def _problem(node: Node) -> str | None:
    protos = node.proto.attribute
    if "" in node.attributes:
        return f"an attribute of {node.op_type} has no name"
    if len(protos) > len(node.attributes):
        name = Counter(proto.name for proto in protos).most_common(1)[0][0]
        return f"attribute `{name!s}` of {node.op_type} is given twice"
    for proto, (name, kind) in zip(protos, node.attribute_types.items(), strict=True):
        if not proto.HasField("type"):
            return f"attribute `{name}` of {node.op_type} has no type"
        for field, _ in proto.ListFields():
            if (held := _FIELDS.get(field.name, kind)) != kind:
                return (
                    f"attribute `{name}` of {node.op_type} is marked {kind}, but holds a value of kind {held}"
                )
    return None
