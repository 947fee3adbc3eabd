from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from ._unused_inputs import unused_inputs


class DanglingLabelInput(Rule):
    """A training label is still an input, but reaches no output.

    The loss was cut off for inference and its label stayed behind, so every caller must make one up.
    Export the network without its loss, or drop the argument from `forward`. An input counts as a label
    by its name, by feeding a loss, or by having the type and shape of a label for one of the outputs.
    The shape alone does not count for the first input, nor for one named like data (`input_ids`, `image`).

    A label that a loss among the outputs or the training graph reads is in use. Other unused inputs are
    reported by `unused-input`.
    """

    name = "dangling-label-input"
    category = "interface"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(
            "g (float[N, 10] x, float[N] softmax_label) => (float[N, 10] y) { y = Softmax(x) }",
            at="softmax_label",
        ),
        Example("g (float[N, 10] x, int64[N] input_2) => (float[N, 10] y) { y = Softmax(x) }", at="input_2"),
        Example(
            """
            g (float[N, 10] x, int64[M] t) => (float[N, 10] y) {
                y = Softmax(x)
                loss = SoftmaxCrossEntropyLoss(x, t)
            }
            """,
            at="t",
        ),
    )
    passing = (
        Example("""
            g (float[N, 10] x, int64[N] labels) => (float y) {
                y = SoftmaxCrossEntropyLoss(x, labels)
            }
            """),
        Example("g (float[N, T, 8] x, int64[N, T] token_type_ids) => (float[N, T, 8] y) { y = Relu(x) }"),
        Example(
            "g (float[N, T, 8] embeds, int64[N, T] input_ids) => (float[N, T, 8] y) { y = Relu(embeds) }"
        ),
        Example("g (float[N, 8] h, float[N, 8] input) => (float[N, 8] y) { y = Relu(h) }"),
        Example('g (float[N, 8] h, int64[N] "input.1") => (float[N, 8] y) { y = Relu(h) }'),
        Example("g (float[N, 8] a, float[N, 8] b) => (float[N, 8] y) { y = Relu(b) }"),
        Example("g (float[N, 8] x, int64[N, 2] target_sizes) => (float[N, 8] y) { y = Relu(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for unused in context.shared(unused_inputs):
            if unused.label_evidence is not None:
                yield self.finding(
                    f"the input `{unused.name}` looks like a training label, and reaches no output",
                    key=f"`{unused.name}`",
                    tensor=unused.name,
                    notes=[unused.label_evidence, *unused.notes],
                    help="export the network without its loss and its label argument",
                    fix=unused.fix,
                )
