from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, counted, format_bytes, quoted

from .._frames import in_branch
from ._wiring import live_tensors


class UnusedInitializer(Rule):
    """The file stores a weight that nothing reads.

    It makes the file larger, and onnxruntime logs a warning for each one whenever it loads the model.
    Optimizers and quantizers leave the originals of weights that they replaced; `onnxlint fix` removes
    them. If a weight should be in use, its layer was skipped while the model was traced.

    Weights that only a subgraph or `training_info` reads are in use. Those that only dead nodes read are
    left to `dead-node`.
    """

    name = "unused-initializer"
    category = "structure"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example("g (float[2] x) => (float[2] y) <float[2] bias = {1, 2}> { y = Relu(x) }", at="bias"),
        Example(in_branch("a = Relu(x)").replace("a) {", "a) <float[1] k = {1}> {"), at="k"),
    )
    passing = (
        Example(in_branch("a = Add(x, w)"), weights={"w": (2,)}),
        Example("g (float[2] x) => (float[2] x, float[2] w) { }", weights={"w": (2,)}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        unused = [
            tensor
            for graph, live in context.shared(live_tensors).items()
            for name, tensor in graph.initializers.items()
            if name and name not in live and name not in graph.consumers
        ]
        if not unused:
            return
        unused.sort(key=lambda tensor: -tensor.nbytes)
        what = counted(len(unused), "initializer") if len(unused) > 1 else f"initializer `{unused[0].name}`"
        size = format_bytes(sum(tensor.nbytes for tensor in unused if not tensor.problem))
        yield self.finding(
            f"nothing reads {what} ({size})",
            key=f"{what} {size}",
            tensor=unused[0].name,
            notes=[f"largest first: {quoted(tensor.name for tensor in unused)}"] if len(unused) > 1 else [],
            help="remove what is unused; if a weight should matter, check that its layer ran during the export",
            fix=Fix("remove-dead", "remove the nodes and weights that no output depends on", safe=True),
        )
