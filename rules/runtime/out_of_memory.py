from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Rule, Severity, Stage

from ._failures import failures, report


class OutOfMemory(Rule):
    """onnxruntime runs out of memory while loading or running the model.

    Either the model is too large for this machine, or a node builds a far larger tensor than was meant, as
    a broadcast of `[N]` against `[N, 1]` does. The finding names the node whose allocation failed. If the
    system killed the process instead, no node is known. A GPU that others have filled is not the
    model's fault, and is never reported here.

    It is a warning if smaller sizes ran, or if generated values decide the size of the tensor.
    """

    name = "out-of-memory"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.MEMORY):
            doing = "loading" if failure.stage == Stage.LOAD else "running"
            message = f"onnxruntime ran out of memory while {doing} the model: {failure.reason}"
            remedy = (
                "look for an oversized tensor with `onnxlint shapes`, or run at smaller sizes with `--dim`"
            )
            yield report(self, context, failure, message, remedy)
