from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Rule, Severity, Stage

from ._failures import failures, report


class RuntimeTimeout(Rule):
    """Loading or running the model takes longer than `--timeout`.

    The usual cause is a `Loop` whose condition never turns false. The runtime's process is stopped, and
    the remaining sizes are not tried. The node is found by running ever fewer of them.

    Where generated values decide how long a loop runs, this is a warning: supply real ones with `--feed`.
    """

    name = "runtime-timeout"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.HANG):
            doing = "loading" if failure.stage == Stage.LOAD else "running"
            message = f"onnxruntime did not finish {doing} the model: {failure.reason}"
            remedy = "if the model is merely slow, raise `--timeout`"
            if context.steps("Loop"):
                remedy = f"check that every loop ends; {remedy}"
            yield report(self, context, failure, message, remedy)
