from collections import Counter
from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Graph, Node, Rule, Severity, fold_many

from .._breaches import describe, error_if, graphs_in_file, tolerance
from .._frames import in_branch

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


class MalformedModel(Rule):
    """A field that ONNX requires is empty, or a key is repeated.

    Graphs, inputs and initializers need names, nodes need an operator, and the keys of `metadata_props`
    must differ. Models that are put together by hand, or stamped with metadata twice, break this. The
    functions of `onnx.helper` fill in what is needed, and `set_model_props` replaces keys.

    onnxruntime overlooks most of this in the main graph, but not in subgraphs. Nodes need no names.
    """

    name = "malformed-model"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(
            in_branch("a = Relu(x)"), at="y", edit=lambda m: m.graph.node[0].attribute[0].g.ClearField("name")
        ),
        Example(
            _RELU, at=Example.MODEL, edit=lambda model: model.graph.ClearField("name"), severity="warning"
        ),
        Example(_RELU, edit=lambda model: model.graph.node[0].ClearField("op_type"), at="y"),
        Example(in_branch("a = ai.onnx.Relu(x)"), at="a"),
        Example(
            f'<ir_version: 10, opset_import: ["": 18], metadata_props: ["a": "1", "a": "2"]> {_RELU}',
            at=Example.MODEL,
            severity="warning",
        ),
    )
    passing = (Example(_RELU), Example(in_branch("a = Relu(x)")))

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        model = context.model
        for key, count in Counter(entry.key for entry in model.skeleton.metadata_props).items():
            if count > 1:
                help = "set metadata with `onnx.helper.set_model_props`, which replaces the old entries"
                yield self._breach(f"the metadata key `{key}` occurs {count} times", None, help, False)
        for graph in graphs_in_file(context):
            for what in _nameless(graph):
                refused = context.loader.checks(graph) and what != "an input of "
                yield self._breach(f"{what}{describe(graph)} has no name", graph.owner, "name it", refused)
        unusual = {node for graph in model.graphs for node in graph.unusual_nodes}
        for node in model.nodes:
            if not node.op_type:
                refused = context.loader.loads(node.graph) and any(node.inputs + node.outputs)
                yield self._breach("a node has no operator", node, "set its `op_type`, or remove it", refused)
            elif node in unusual and not node.domain and node.proto.domain:
                message = f"{node.op_type} spells its domain `ai.onnx`"
                help = "leave the domain of standard operators empty"
                yield self._breach(message, node, help, context.loader.checks(node.graph))

    def _breach(self, message: str, node: Node | None, help: str, refused: bool) -> Finding:
        return self.finding(message, node, notes=tolerance(refused), help=help, severity=error_if(refused))


def _nameless(graph: Graph) -> Iterator[str]:
    if not graph.name:
        yield ""
    if "" in graph.initializers:
        yield "an initializer of "
    if any(not info.name for info in graph.inputs):
        yield "an input of "
