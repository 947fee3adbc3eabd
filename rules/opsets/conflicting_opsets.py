from collections.abc import Iterator

from onnxlint.plugin import (
    AttributeReference,
    Context,
    Example,
    Finding,
    Function,
    Node,
    Rule,
    Severity,
    fold_many,
    grouped,
    listed,
    runtime_for,
    schema_for,
)

from .._breaches import error_if
from .._frames import in_function
from ._imports import imports_of
from ._operators import domain_label

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


class ConflictingOpsets(Rule):
    """One domain is imported at two versions.

    Either the model lists the domain twice, or a local function imports another version than the model.
    onnxruntime takes the model's last entry for every node, also for those of functions, so a node may run
    with another meaning than it was written for. It is an error where the node does not fit that version.
    This comes from merging models or raising the opset of the main graph alone. Convert every part to one
    opset; for onnxscript functions, use the opset that you export at.

    A repeated entry with the same version is harmless, and so is a function whose operators are the same in
    both versions.
    """

    name = "conflicting-opsets"
    category = "opsets"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(f'<ir_version: 10, opset_import: ["": 11, "ai.onnx": 18]> {_RELU}', at=Example.MODEL),
        Example(in_function("b = Softmax<axis = 0>(a)", imports='"": 11'), at="b"),
        Example(in_function("b = ReduceMean<axes = [0]>(a)", imports='"": 13'), at="b", severity="error"),
        Example(in_function("b = Gelu(a)", imports='"": 20'), at="b", severity="error"),
    )
    passing = (
        Example(f'<ir_version: 10, opset_import: ["": 18, "": 18]> {_RELU}'),
        Example(in_function("b = Neg(a)", imports='"": 13')),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for entries in grouped(imports_of(context.model), lambda entry: entry[0]):
            versions = list(dict.fromkeys(str(version) for _, version in entries))
            if len(versions) > 1:
                yield self.finding(
                    f"the model imports `{domain_label(entries[0][0])}` at opsets {listed(versions)}",
                    key=f"`{domain_label(entries[0][0])}` {listed(versions)}",
                    notes=[f"onnxruntime takes the last entry, {entries[-1][1]}; other tools may not"],
                    help="keep the one entry that the nodes were written for",
                )
        findings = (
            finding for function in context.model.functions for finding in self._in(context, function)
        )
        yield from fold_many(findings, few=1)

    def _in(self, context: Context, function: Function) -> Iterator[Finding]:
        opsets = context.model.opsets
        changed = []
        for node in (node for graph in function.body.walk() for node in graph.nodes):
            if node.domain in opsets and node.domain in function.opsets:
                own, models = (
                    schema_for(node.domain, node.op_type, side[node.domain])
                    for side in (function.opsets, opsets)
                )
                if (own and own.since) != (models and models.since):
                    changed.append(node)
        misfits = [node for node in changed if not _fits(context, node, opsets[node.domain])]
        for node in (misfits or changed)[:1]:
            outcome = "does not fit" if misfits else "has another definition at"
            yield self.finding(
                f"function `{function.name}` is written for opset {function.opsets[node.domain]}, "
                f"and its {node.op_type} {outcome} the model's opset {opsets[node.domain]}",
                node,
                key=f"`{function.name}` {function.opsets[node.domain]} {opsets[node.domain]}",
                help="write the functions and the main graph for the same opset",
                severity=error_if(bool(misfits) and context.loader.loads(function.body)),
            )


def _fits(context: Context, node: Node, opset: int) -> bool:
    schema = schema_for(node.domain, node.op_type, opset)
    if context.loader.stores(node) or runtime_for(None).knows(node.domain, node.op_type, opset) != (
        schema is not None
    ):
        return True
    # An attribute that refers to one of the caller's may turn out not to be set.
    given = [name for name, value in node.attributes.items() if not isinstance(value, AttributeReference)]
    return (
        schema is not None
        and len(node.inputs) in schema.input_count
        and all(name in schema.attribute_types or name.startswith("__") for name in given)
        and all(name in node.attributes for name in schema.required_attributes)
    )
