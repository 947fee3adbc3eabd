from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Node, Severity, Step

from ._clauses import ClauseRule, changes_rank, reportable


class SizeDependentRank(ClauseRule):
    """A tensor has another rank at some input size, typically at batch 1.

    `squeeze()` without an axis also removes the batch axis when the batch is 1, and an If on a shape may
    return different ranks. What follows then fails, or callers get an output with an axis missing. Name
    the axes: `squeeze(-1)`, or `flatten(1)`.

    A change that a later Reshape undoes is left alone.
    """

    name = "size-dependent-rank"
    severity = Severity.WARNING
    failing = (
        Example(
            """
            g (float[batch, 4, 1] x) => (float[batch, 4] y) {
                flat = Squeeze(x)
                y = Softmax<axis = 1>(flat)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[batch, 4, 1] x) => (float[batch, 4] y) {
                flat = Squeeze(x)
                y = Relu(flat)
            }
            """,
            at="flat",
        ),
        Example(
            """
            g (float[batch, 4, 1] x) => (float[batch, 4] y) {
                flat = Squeeze(x)
                y = Softmax<axis = 1>(flat)
            }
            """,
            at="y",
            severity="error",
            lint={"dims": {"batch": (1, 8)}},
        ),
    )
    passing = (
        Example("""
            g (float[batch, 4, 1] x) => (float[batch, 4] y)
            <int64[2] target = {-1, 4}> {
                flat = Squeeze(x)
                y = Reshape(flat, target)
            }
            """),
        Example(
            """
            g (float[batch, 4, 1] x) => (float[batch, 4] y) {
                flat = Squeeze(x)
                y = Relu(flat)
            }
            """,
            lint={"dims": {"batch": (2, 8)}},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        failing = {
            clause.assumption: clause for clause in reversed(reportable(context)) if changes_rank(clause)
        }
        reported: set[Node] = set()
        for assumption, condition, inference in context.contract.special_cases:
            step = assumption.step
            if not assumption.changes_rank or step.node in reported:
                continue
            axes = [
                context.contract.axes[str(symbol)] for symbol in getattr(assumption.condition, "symbols", ())
            ]
            severity = Severity.WARNING if any(axis.is_batch for axis in axes) else Severity.INFO
            note = f"at `{step.node.label}`, {assumption.otherwise} there"
            if (clause := failing.get(assumption)) is not None:
                reported.add(step.node)
                message = f"the model fails when {condition}, where a tensor changes its rank"
                yield self.report(
                    context,
                    clause,
                    message,
                    key=str(condition),
                    severity=severity,
                    notes=[note],
                    help=_help(step),
                    cause=step.node,
                )
                continue
            outputs = zip(
                context.model.graph.outputs,
                context.inference.main.results,
                inference.main.results,
                strict=True,
            )
            for info, usual, special in outputs:
                if usual.shape is None or special.shape is None or len(usual.shape) == len(special.shape):
                    continue
                if (point := context.contract.find(condition)) is not None:
                    reported.add(step.node)
                    yield self.finding(
                        f"the output `{info.name}` has rank {len(special.shape)} when {condition}, "
                        f"and else {len(usual.shape)}",
                        step,
                        key=f"`{info.name}` {len(special.shape)} {condition} {len(usual.shape)}",
                        notes=[note],
                        help=_help(step),
                        severity=severity,
                        witness=context.contract.witness_at(point),
                        witness_fails=False,
                    )
                break


def _help(step: Step) -> str:
    if step.operator == "Squeeze":
        return "name the axes to remove (`squeeze(-1)`), or use `flatten(1)`"
    return "a `squeeze` of a dynamic axis exports as this If; index the axis (`x[:, 0]`) or leave it in"
