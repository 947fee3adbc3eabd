from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from ._unused_inputs import unused_inputs


class UnusedInput(Rule):
    """An input reaches no output.

    Callers must feed it, and it changes nothing. Either it is left over, or it was meant to matter and
    tracing turned its use into a constant, as `.item()`, `int()` and a Python `if` do.

    An input that only a subgraph reads, or only for its shape, is in use.
    """

    name = "unused-input"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(
            "g (float[N, 8] x, float temperature) => (float[N, 8] y) { y = Softmax(x) }", at="temperature"
        ),
        Example(
            """
            g (float[N, 8] x, bool[N, 8] mask) => (float[N, 8] y) {
                y = Relu(x)
                inverse = Not(mask)
            }
            """,
            at="mask",
        ),
    )
    passing = (
        Example("g (float[N, 8] x, float[M] like) => (int64[1] y, float[N, 8] x) { y = Shape(like) }"),
        Example("g (float[N, 10] x, float[N] label) => (float[N, 10] y) { y = Softmax(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for unused in context.shared(unused_inputs):
            if unused.label_evidence is None:
                yield self.finding(
                    f"the input `{unused.name}` reaches no output",
                    key=f"`{unused.name}`",
                    tensor=unused.name,
                    notes=unused.notes,
                    help="remove it; if it should matter, look for an `.item()` or a Python `if` that the export froze",
                    fix=unused.fix,
                )
