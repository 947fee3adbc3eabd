from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, quoted


class NegativeDimension(Rule):
    """An input or output marks a dynamic axis with a negative number.

    ONNX marks a dynamic axis with a name, or by leaving its size out. onnxruntime reads -1 as dynamic too,
    but `onnx.shape_inference` and the optimizers built on it calculate with it as if it were a size. Set
    `dim_param` on the axis in place of `dim_value`.

    A name or an empty dimension is fine.
    """

    name = "negative-dimension"
    category = "interface"
    severity = Severity.INFO
    per_scenario = False
    failing = (Example("g (float[-1, 4] x) => (float[-1, 4] y) { y = Relu(x) }", at="x"),)
    passing = (Example("g (float[batch, ?] x) => (float[batch, ?] y) { y = Relu(x) }"),)

    def check(self, context: Context) -> Iterator[Finding]:
        graph, proto = context.model.graph, context.model.skeleton.graph
        declared = zip((*graph.inputs, *graph.outputs), (*proto.input, *proto.output), strict=True)
        names = [
            info.name
            for info, raw in declared
            if any(d.dim_value < 0 for d in raw.type.tensor_type.shape.dim)
        ]
        if names:
            yield self.finding(
                f"a negative size stands for a dynamic axis in {quoted(names)}",
                tensor=names[0],
                help="name the axis with `dim_param`; tools other than onnxruntime may take -1 for a size",
            )
