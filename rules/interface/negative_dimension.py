from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, quoted

from .._breaches import graphs_in_file


class NegativeDimension(Rule):
    """A declaration marks a dynamic axis with a negative number.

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
        names = []
        for graph in graphs_in_file(context):
            # Loading reads a negative size as an unknown one.
            infos = (*graph.inputs, *graph.outputs, *graph.value_info.values())
            suspects = {info.name for info in infos if None in (info.shape or ())}
            names += [
                info.name
                for info in (
                    (*graph.proto.input, *graph.proto.output, *graph.proto.value_info) if suspects else ()
                )
                if info.name in suspects and any(dim.dim_value < 0 for dim in info.type.tensor_type.shape.dim)
            ]
        if names:
            yield self.finding(
                f"a negative size stands for a dynamic axis in {quoted(dict.fromkeys(names))}",
                key=quoted(dict.fromkeys(names)),
                tensor=names[0],
                help="name the axis with `dim_param`; tools other than onnxruntime may take -1 for a size",
            )
