from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Rule, Severity, Stage

from ._failures import failures, report

_REMEDIES = {
    "is not a registered function": "if this is a custom operator, pass its library with `--custom-op-library`; "
    "otherwise export again without the fallback to framework operators",
    "NOT_IMPLEMENTED": "cast this node's inputs to a type that the provider supports, such as float32",
    "is under development": "export with an older opset, or upgrade onnxruntime",
    "Unsupported model IR version": "lower `model.ir_version`, or upgrade onnxruntime",
}


class LoadFailure(Rule):
    """onnxruntime refuses to load the model.

    With `--run`, the model is loaded as a deployment would load it, graph optimizations included. The
    finding names the node where the runtime does, and keeps the runtime's own words.

    Where a static error already explains the failure, this is only an `info` that confirms it. A machine
    without usable CUDA is not the model's fault, and is never reported here.
    """

    name = "load-failure"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.ERROR):
            if failure.stage == Stage.LOAD:
                remedy = next((text for sign, text in _REMEDIES.items() if sign in failure.text), None)
                yield report(self, context, failure, f"the model does not load: {failure.reason}", remedy)
