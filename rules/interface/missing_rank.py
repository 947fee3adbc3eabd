from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, ValueInfo, ValueKind, fold_many, quoted

from ._declarations import declare_output


class MissingRank(Rule):
    """An input or output is declared without a shape.

    `onnx.checker`, TensorRT and model servers need to know at least the number of axes. Without the rank of
    an input, nothing that depends on it can be checked either, unless you give one with `--shape`. Declare
    a shape, with names for the dynamic axes; for tf2onnx, pass an `input_signature`.

    For an output this is only worth knowing, and `onnxlint fix` can fill the shape in. A scalar has a
    shape, namely an empty one, and sequences need none.
    """

    name = "missing-rank"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example("g (float[] x) => (float[2] y) { y = Relu(x) }", at="x"),
        Example("g (float[2] x) => (float[] y) { y = Relu(x) }", at="y", severity="info"),
    )
    passing = (
        Example("g (float x) => (float y) { y = Relu(x) }"),
        Example("g (float[?, ?] x) => (seq(float[]) y) { y = SequenceConstruct(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        graph = context.model.graph
        if inputs := [info.name for info in graph.inputs if _lacks_rank(info)]:
            is_fed = not graph.initializers.keys() >= set(inputs)
            yield self.finding(
                f"no shape is declared for input{'s' * (len(inputs) > 1)} {quoted(inputs)}",
                key=f"input{'s' * (len(inputs) > 1)} {quoted(inputs)}",
                tensor=inputs[0],
                notes=["shapes that depend on it can be checked only with `--shape`"] if is_fed else [],
                help="declare a shape, with a name for each dynamic axis",
                severity=Severity.WARNING if is_fed else Severity.INFO,
            )
        yield from fold_many(
            (
                self.finding(
                    f"no shape is declared for output `{info.name}`",
                    key=f"output `{info.name}`",
                    tensor=info.name,
                    help="declare a shape; `onnx.checker` and some runtimes refuse an output without one",
                    severity=Severity.INFO,
                    fix=declare_output(context, info.name, safe=True),
                )
                for info in graph.outputs
                if _lacks_rank(info)
            ),
            few=1,
        )


def _lacks_rank(info: ValueInfo) -> bool:
    return info.type is not None and info.type.kind == ValueKind.TENSOR and info.shape is None
