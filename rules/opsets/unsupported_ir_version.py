from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from .._breaches import error_if, graphs_in_file, knows_all_types, tolerance
from .._frames import in_branch

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
_WEIGHTED = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
_FIRST_WITH_OPSETS = 3
_FIRST_WITH_PLAIN_WEIGHTS = 4


def _at(version: int, graph: str) -> str:
    return f'<ir_version: {version}, opset_import: ["": 9]> {graph}'


class UnsupportedIrVersion(Rule):
    """The model's IR version is missing, too new for the runtime, or too old for its contents.

    The IR version is that of the file format. `onnx.helper.make_model` and graphsurgeon stamp a model with
    the newest that the installed onnx knows, which is often ahead of onnxruntime. Unless the model uses the
    newest element types, set `model.ir_version` to a lower number before saving.

    Name the release that you deploy with `--runtime-version`. A version that is too old is a warning where
    onnxruntime overlooks it.
    """

    name = "unsupported-ir-version"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(_at(99, _RELU), at=Example.MODEL),
        Example(_RELU, at=Example.MODEL, edit=lambda model: model.ClearField("ir_version")),
        Example(_at(2, _RELU), at=Example.MODEL, severity="warning"),
        Example(_at(3, _WEIGHTED), at="w", severity="warning"),
        Example(_at(3, in_branch("a = Neg(k)").replace("a) {", "a) <float[2] k = {1, 2}> {")), at="k"),
    )
    passing = (Example(_at(3, _RELU)), Example(_at(4, _WEIGHTED)))

    def check(self, context: Context) -> Iterator[Finding]:
        version, runtime = context.model.ir_version, context.deployment.runtime
        if not knows_all_types(context):
            context.skip("element-types", f"the installed onnx lacks those that IR version {version} may add")
        if not context.model.skeleton.HasField("ir_version"):
            yield self.finding(
                "the model has no IR version", key="no", help="set `model.ir_version` before saving"
            )
        elif version > runtime.max_ir_version and context.deployment.is_onnxruntime:
            limit = runtime.max_ir_version
            yield self.finding(
                f"the model has IR version {version}, but onnxruntime {runtime.version} reads up to {limit}",
                key=str(version),
                help=f"set `model.ir_version = {limit}` before saving, or deploy a newer onnxruntime",
            )
        elif version < _FIRST_WITH_PLAIN_WEIGHTS:
            yield from self._too_old(context, version)

    def _too_old(self, context: Context, version: int) -> Iterator[Finding]:
        help = f"set `model.ir_version` to {_FIRST_WITH_PLAIN_WEIGHTS} or more before saving"
        unlisted = [
            (graph, name)
            for graph in graphs_in_file(context)
            for name in sorted(graph.initializers.keys() - {info.name for info in graph.inputs})
        ]
        if unlisted:
            graph, name = max(unlisted, key=lambda entry: context.loader.checks(entry[0]))
            refused = context.loader.checks(graph)
            yield self.finding(
                f"initializer `{name}` is not listed as an input, which IR version {version} demands",
                graph.owner,
                key=f"`{name}` {version}",
                tensor=name,
                notes=tolerance(refused),
                help=help,
                severity=error_if(refused),
            )
        elif version < _FIRST_WITH_OPSETS and context.model.opsets:
            message = f"the model imports opsets, which its IR version {version} does not have"
            yield self.finding(
                message, key=f"opsets {version}", notes=tolerance(False), help=help, severity=Severity.WARNING
            )
