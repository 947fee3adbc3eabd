from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Severity, format_shape, quoted, symbols_of, unequal

from ._clauses import ClauseRule, reportable
from ._wildcards import absorptions

_FLATTEN = "keep the batch size in the target and let -1 stand for the rest: `x.view(x.shape[0], -1)`"


class ReshapeAbsorbsDynamicAxis(ClauseRule):
    """A Reshape's -1 stands in the batch's place and takes up another dynamic axis.

    `view(-1, 400)` is right at the example size. At a larger one it does not fail: it returns more rows
    than there are samples, each cut from the wrong elements. Write the batch size out and let the -1
    stand for the features: `flatten(1)`, or `view(x.shape[0], -1)`.

    Folding time into the batch and unfolding it again is left alone, and so is an output that is declared
    to have one row for each token.
    """

    name = "reshape-absorbs-dynamic-axis"
    severity = Severity.WARNING
    failing = (
        Example(
            """
            g (float[batch, seq, 4] x) => (float[batch, 32] y)
            <int64[2] target = {-1, 32}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[batch, seq, 4] x) => (float[batch, 4] y)
            <int64[2] target = {-1, 4}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[batch, seq, 4] x) => (float[tokens, 4] y)
            <int64[2] target = {-1, 4}> {
                y = Reshape(x, target)
            }
            """),
        Example(
            """
            g (float[batch, seq, 4] x) => (float[batch, 32] y)
            <int64[2] target = {-1, 32}> {
                y = Reshape(x, target)
            }
            """,
            lint={"dims": {"seq": 8}},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for step, batch, size, output in context.shared(absorptions).values():
            point = context.contract.find(unequal(size, batch))
            if point is None:
                continue
            target = step.input(1)
            absorbed = quoted(sorted(map(str, symbols_of(size) - symbols_of(batch))))
            message = (
                f"the -1 in the target {format_shape(target.values)} moves {absorbed} into the batch axis"
            )
            key = f"{format_shape(target.values)} {absorbed}"
            notes = [f"the output `{output}` has {size} rows for {batch} samples"]
            help = _FLATTEN
            if len(target.values or ()) > 2:
                help = (
                    f"build the target from `x.shape`, so that it follows {absorbed} and keeps the batch size"
                )
            clauses = [
                c for c in reportable(context) if c.requirement.step.node is step.node and not c.breaks_intent
            ]
            if clauses:
                notes.append(f"and the Reshape fails unless {clauses[0].text}")
                yield self.report(
                    context,
                    clauses[0],
                    message,
                    key=key,
                    severity=self.severity,
                    notes=notes,
                    help=help,
                    tensor=target.name,
                )
            else:
                witness = context.contract.witness_at(point)
                yield self.finding(
                    message,
                    step,
                    key=key,
                    tensor=target.name,
                    notes=notes,
                    help=help,
                    witness=witness,
                    witness_fails=False,
                )
