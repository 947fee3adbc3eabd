from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, counted, quoted

from .._breaches import describe, tolerance
from .._frames import in_branch

_IN_BRANCH = in_branch("a = Neg(k)").replace(
    "() => (float[2] a)", "(float[2] k) => (a) <float[2] k = {1, 2}>"
)
_EXPOSED = "g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }"


class InitializerAsInput(Rule):
    """Weights are also listed as inputs of the model.

    A caller may then override them, so onnxruntime cannot treat them as constants: it skips constant
    folding and fusions such as Conv with BatchNormalization, and logs a warning for each. Export with
    `keep_initializers_as_inputs=False`, or remove them from `graph.input`. If they are meant as inputs with
    default values, nothing is wrong. In a subgraph it breaks the specification, and is a warning.

    IR version 3 demands that all weights be listed, and is left alone, as is a model with `training_info`.
    """

    name = "initializer-as-input"
    category = "interface"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example(_EXPOSED, weights={"w": (2,)}, at="w"),
        Example(_IN_BRANCH, at="y", severity="warning"),
    )
    passing = (
        Example("g (float[2] x) => (float[2] y) { y = Add(x, w) }", weights={"w": (2,)}),
        Example(f'<ir_version: 3, opset_import: ["": 8]> {_EXPOSED}', weights={"w": (2,)}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        model = context.model
        for graph in model.graphs if model.ir_version >= 4 else ():
            if graph.owner is not None and len(graph.required_inputs) < len(graph.inputs):
                yield self.finding(
                    f"{describe(graph)} lists an initializer among its inputs",
                    graph.owner,
                    key="",
                    notes=tolerance(False),
                    help="remove the initializers from the inputs of the subgraph",
                    severity=Severity.WARNING,
                )
                break
        names = [info.name for info in model.graph.inputs if info.name in model.graph.initializers]
        if names and model.ir_version >= 4 and not model.training:
            yield self.finding(
                f"the model's inputs include {counted(len(names), 'initializer')}: {quoted(names)}",
                key=f"{len(names)} {quoted(names)}",
                tensor=names[0],
                notes=["onnxruntime cannot fold or fuse a weight that the caller may override"],
                help="export with `keep_initializers_as_inputs=False`, or remove them from `graph.input`",
            )
