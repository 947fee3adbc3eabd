from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, quoted


class NoOutputs(Rule):
    """The model has no outputs.

    onnxruntime cannot run such a model. Either `forward` returned nothing, or nothing that the exporter
    recognised as a tensor, or a script cleared `graph.output`. Return tensors, or tuples of them.

    An output that is listed but not produced is left to `unproduced-output`.
    """

    name = "no-outputs"
    category = "interface"
    severity = Severity.ERROR
    per_scenario = False
    failing = (Example("g (float[2] x) => () { y = Relu(x) }", at=Example.MODEL),)
    passing = (Example("g (float[2] x) => (float[2] y) { y = Relu(x) }"),)

    def check(self, context: Context) -> Iterator[Finding]:
        graph = context.model.graph
        if not graph.outputs:
            ends = [name for name in graph.producers if name not in graph.consumers]
            yield self.finding(
                "the model has no outputs",
                key="",
                notes=[f"nothing reads {quoted(ends)}"] if ends else [],
                help="return tensors from `forward`, or list the results in `graph.output`",
            )
