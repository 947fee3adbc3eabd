from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Rule, Severity, Stage

from ._failures import failures, report


class RuntimeCrash(Rule):
    """onnxruntime takes its whole process down while loading or running the model.

    A server would die in the same way, with no exception to catch. Typical causes are an integer division
    that overflows, an index that a kernel does not check, and a faulty custom operator. onnxlint runs the
    model in a child process, so it survives to report the signal, and then runs ever fewer nodes to find the one.

    If plainer input values do not crash it, the generated ones were the cause, and this is only an `info`.
    """

    name = "runtime-crash"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.CRASH):
            doing = "loading" if failure.stage == Stage.LOAD else "running"
            message = f"onnxruntime crashed while {doing} the model: {failure.reason}"
            yield report(
                self,
                context,
                failure,
                message,
                "try another release of onnxruntime, and report the crash to it",
            )
