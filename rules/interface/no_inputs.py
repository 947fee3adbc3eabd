from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity


class NoInputs(Rule):
    """The model takes no inputs.

    The tracer saw no tensor go from the arguments to the results, and stored the example's results as
    constants. That happens when `forward` leaves PyTorch, through `.numpy()`, `.data`, `.item()` or
    `torch.tensor(x)`, or when the arguments are not tensors. Keep the computation in tensor operations.

    An input that an initializer backs still counts as an input.
    """

    name = "no-inputs"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (Example("g () => (float[2] y) { y = Relu(w) }", at="y", weights={"w": (2,)}),)
    passing = (Example("g (float[2] x) => (float[2] y) { y = Relu(x) }"),)

    def check(self, context: Context) -> Iterator[Finding]:
        graph = context.model.graph
        # Before IR version 4, every weight is listed as an input.
        inputs = graph.inputs if context.model.ir_version >= 4 else graph.required_inputs
        if not inputs and graph.outputs and not graph.captures:
            yield self.finding(
                "the model has no inputs",
                graph.producers.get(graph.outputs[0].name),
                key="",
                tensor=graph.outputs[0].name,
                help="pass tensors as the example inputs, and keep `forward` free of `.numpy()`, `.data` "
                "and `.item()`, which cut the trace",
            )
