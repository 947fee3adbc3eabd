from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Failure,
    FailureKind,
    Finding,
    Refusal,
    Rule,
    Severity,
    fold_identical,
    format_shape,
    listed,
)

from ._failures import place

_WORDS = {
    FailureKind.CRASH: (
        "crashed on the model",
        "try another release of TensorRT, and report the crash to it",
    ),
    FailureKind.HANG: ("did not finish with the model", "builds are slow, so raise `--timeout`"),
    FailureKind.MEMORY: ("ran out of memory on the model", "name smaller sizes with `--dim`"),
}
_PLUGIN = (
    "if a plugin supplies it, pass its library with `--custom-op-library`; otherwise use other operators"
)
_GUESSED = "onnxlint chose these sizes; name those that must work with `--dim` or `--shape`"


class TensorrtBuildFailure(Rule):
    """The installed TensorRT does not parse or build the model.

    With `--run tensorrt`, the model is parsed and then built with a profile from the named sizes. The finding
    names the node where TensorRT does, and keeps its words. No engine is executed.

    TensorRT only warns where the smallest or largest shape of a profile does not work, as with a batch that is
    baked into a Reshape, and the engine then fails when it is given that shape. Here that is an error.

    It is a warning if the model builds once the sizes that onnxlint chose for it are narrowed, and an `info` where
    a static error at the same node explains it. A machine without TensorRT, or without the GPU that the full
    edition needs, is never reported here.
    """

    name = "tensorrt-build-failure"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        build = context.execution and context.execution.build
        if build:
            verb = (
                "does not build the model for the whole profile"
                if build.is_built
                else "does not build the model"
            )
            verb = verb if build.is_parsed else "does not parse the model"
            yield from fold_identical(
                self._finding(context, item, build.edition, verb) for item in build.failures
            )

    def _finding(self, context: Context, failure: Failure, edition: str, verb: str) -> Finding:
        remedy = _PLUGIN if failure.refusal == Refusal.UNKNOWN_OPERATOR else None
        verb, remedy = _WORDS.get(failure.kind, (verb, remedy))
        notes, severity = [f"observed with {edition}"], Severity.ERROR
        if failure.inputs and failure.inputs.shapes:
            shapes = [f"`{name}` {format_shape(shape)}" for name, shape in failure.inputs.shapes.items()]
            notes.append(f"it refuses {listed(shapes)}")
        if failure.doubt:
            severity, remedy = Severity.WARNING, _GUESSED
        if _is_foreseen(context, failure):
            severity, remedy = Severity.INFO, None
            notes.append("this confirms what was found without TensorRT")
        if failure.kind == FailureKind.ERROR:
            notes.append(f"TensorRT says: {failure.text[:1000]}")
        at = place(context, failure.node)
        message = f"TensorRT {verb}: {failure.reason}"
        return self.finding(message, at, key=failure.key, notes=notes, help=remedy, severity=severity)


def _is_foreseen(context: Context, failure: Failure) -> bool:
    """Whether an error that is reported already explains it. One that is ignored does not count."""
    errors = [item for item in context.reported if item.severity == Severity.ERROR]
    node = failure.node
    if node is None:
        return False
    return any(item.place and item.place.address == (node.graph.position, node.index) for item in errors)
