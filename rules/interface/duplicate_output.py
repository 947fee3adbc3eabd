from collections import Counter
from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many


class DuplicateOutput(Rule):
    """The model lists one output name more than once.

    Callers that bind outputs by name get fewer than those that bind by position, and model servers refuse
    the repeat. It comes from a script that appends an output that is already there. Remove the repeat, or
    pass the tensor through an `Identity` with a name of its own.

    Two outputs with different names may hold the same values.
    """

    name = "duplicate-output"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (Example("g (float[2] x) => (float[2] y, float[2] y) { y = Relu(x) }", at="y"),)
    passing = (Example("g (float[2] x) => (float[2] y, float[2] z) { y = Relu(x) z = Identity(y) }"),)

    def check(self, context: Context) -> Iterator[Finding]:
        counts = Counter(info.name for info in context.model.graph.outputs)
        return fold_many(
            self.finding(
                f"output `{name}` is listed {count} times",
                key=f"`{name}` {count}",
                tensor=name,
                help="list each output once",
            )
            for name, count in counts.items()
            if count > 1
        )
