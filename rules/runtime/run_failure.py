from collections.abc import Iterator

from onnxlint.plugin import Context, FailureKind, Finding, Rule, Severity, Stage

from ._failures import failures, report


class RunFailure(Rule):
    """The model loads, but onnxruntime raises an error while running it.

    With `--run`, the model is executed at sizes that its contract admits. A failure is an error if the
    sizes were fixed or named by you, or if no size worked. It is a warning if other sizes ran, or if
    generated values steer the node, as indices or as a shape do: supply real ones with `--feed`.

    It is only an `info` where plainer values got through, or where a static error already explains it.
    """

    name = "run-failure"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        for failure in failures(context, FailureKind.ERROR):
            if failure.stage != Stage.LOAD:
                what = failure.node.op_type if failure.node else "the model"
                remedy = "`onnxlint shapes` shows the shapes that reach this node" if failure.node else None
                yield report(self, context, failure, f"{what} fails when run: {failure.reason}", remedy)
