from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Refusal, Rule, Severity, Stage

from ._failures import failures, report

_REMEDIES = {
    Refusal.UNKNOWN_OPERATOR: "if this is a custom operator, pass its library with `--custom-op-library`; "
    "otherwise export again without the fallback to framework operators",
    Refusal.NO_KERNEL: "cast this node's inputs to a type that the provider supports, such as float32",
    Refusal.NEW_OPSET: "export with an older opset, or upgrade onnxruntime",
    Refusal.NEW_IR_VERSION: "lower `model.ir_version`, or upgrade onnxruntime",
}


class LoadFailure(Rule):
    """onnxruntime refuses to load the model.

    With `--run`, the model is loaded as a deployment would load it, graph optimizations included. The
    finding names the node where the runtime does, and keeps the runtime's own words.

    Where a static error already explains the failure, this is only an `info` that confirms it. A machine
    without the provider is not the model's fault, and is never reported here.
    """

    name = "load-failure"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.ERROR):
            if failure.stage == Stage.LOAD:
                remedy = _REMEDIES[failure.refusal] if failure.refusal else None
                yield report(self, context, failure, f"the model does not load: {failure.reason}", remedy)
