"""What Scan needs to be known on loading."""

from onnxlint.graph import Graph
from onnxlint.inference.call import Call
from onnxlint.inference.facts import Facts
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
    blind = [
        op.input(index)
        for index in range(len(op.inputs))
        if op.has(index) and not op.loader_knows_rank(index)
    ]
    for name in shapeless:
        sources = body.upstream([name])
        formals = [
            info.name
            for info, facts in zip(body.inputs, op.inputs[-len(body.inputs) :], strict=False)
            if facts in blind and _stays_unknown(op, facts)
        ]
        if not sources.isdisjoint(formals) and _hides_rank(op, body, name, formals):
            feature = "whose body gives no shape for its output `{name}`"
            unsupported(op, BOTH, feature, "declare the shapes of the body's inputs and outputs", name=name)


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


def _stays_unknown(op: Call, facts: Facts | None) -> bool:
    """Whether onnx has no inference for what computes a tensor, so that the runtime has none either."""
    while facts is not None and (step := facts.step) is not None and step.node.inputs:
        if (
            step.schema is None
            or step.schema.definition is None
            or step.is_a("Reshape", "Expand", "Squeeze", "Unsqueeze")
        ):
            return False
        if not step.schema.definition.has_type_and_shape_inference_function:
            return step.node.domain == "ai.onnx.ml"
        facts = step.inputs[0]
    return False
