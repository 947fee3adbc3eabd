from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, quoted

from ._failures import place


class ExpectedOutputMismatch(Rule):
    """The model's outputs differ from those that `--expect` gives.

    An export can run and still answer wrongly: a branch or a loop was frozen by tracing, the model was in
    training mode, or inputs changed places. Save real inputs and the source framework's outputs with
    `numpy.savez`, and pass them as `--feed` and `--expect`. Inputs other than the export's own example
    catch the most.

    The tolerance follows the narrowest type that the model computes in, and is widened by the model's own
    noise; `--atol` and `--rtol` replace both. Outputs that are random or unstable are listed as skipped.
    """

    name = "expected-output-mismatch"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        mismatch = context.execution.expectation_mismatch if context.execution else None
        if mismatch is None:
            return
        output = next(iter(mismatch.outputs))
        differences = [f"`{name}` {text}" for name, text in mismatch.outputs.items()]
        yield self.finding(
            f"{quoted(mismatch.outputs)} {'is' if len(differences) == 1 else 'are'} not as expected",
            place(context, context.model.graph.producers.get(output)),
            key=quoted(mismatch.outputs),
            tensor=output,
            notes=[*differences[:4], f"observed {mismatch.setting}"],
            help="export in evaluation mode, and look for Python control flow that tracing froze; "
            "if the difference is acceptable, set `--atol` and `--rtol`",
        )
