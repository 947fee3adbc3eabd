"""What Loop and Scan need to be known on loading."""

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, unsupported


@operator("Scan")
def directions(op: Call) -> None:
    scanned = op.int_attribute("num_scan_inputs")
    gathered = len(op.node.outputs) - (len(op.inputs) - scanned)
    counts = {"directions": scanned, "scan_input_directions": scanned, "scan_output_directions": gathered}
    for name, count in counts.items():
        values = op.ints_attribute(name, ())
        if values and (len(values) != count or not set(values) <= {0, 1}):
            template = "`{name}` of {op} is {values}, but needs {count} entries that are 0 or 1"
            op.fail("invalid-attribute", template, at_load=True, name=name, values=values, count=count)


@operator("Loop")
@operator("Scan", since=9)
def inputs_without_defaults(op: Call) -> None:
    body = op.attribute("body")
    if isinstance(body, Graph) and len(body.required_inputs) < len(body.inputs) == len(op.inputs):
        feature = "whose body has an initializer under the name of one of its inputs"
        unsupported(op, BOTH, feature, "remove that initializer", at_load=True, is_recent=True)


@operator("Scan")
def outputs_need_shapes(op: Call) -> None:
    """It allocates the outputs before the first iteration, from what its loader worked out."""
    body = op.attribute("body")
    if not isinstance(body, Graph) or body.root is not op.ledger.loader.model.graph:
        return
    shapeless = [
        info.name
        for info in body.outputs
        if info.shape is None and op.ledger.loader.sizes(body, info.name) is None
    ]
    given = zip(body.inputs, op.node.inputs[-len(body.inputs) :], strict=False)
    formals = [
        info.name
        for info, name in given
        if shapeless and op.ledger.loader.never_knows_rank(op.node.graph, name)
    ]
    for name in shapeless:
        feature, remedy = (
            "whose body gives no shape for its output `{name}`",
            "declare the shapes of the body's inputs and outputs",
        )
        if not body.upstream([name]).isdisjoint(formals) and _hides_rank(op, body, name, formals):
            unsupported(op, BOTH, feature, remedy, name=name)
        elif not any(node.domain for node in op.ledger.loader.model.nodes):
            # With operators of its own, it works out more than onnx can tell.
            unsupported(
                op, BOTH, feature, remedy, escape="graph optimizations may work the shape out", name=name
            )


def _hides_rank(op: Call, body: Graph, name: str, formals: list[str]) -> bool:
    """Whether the rank of an output is that of one of these inputs, whatever an optimiser folds."""
    while (
        (node := body.producers.get(name)) is not None
        and not node.domain
        and node.op_type != "Reshape"
        and node.inputs
    ):
        name = next((item for item in node.inputs if item and op.ledger.loader.sizes(body, item) is None), "")
    return name in formals
