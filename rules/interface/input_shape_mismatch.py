from collections.abc import Iterator

from onnxlint.plugin import Context, Dim, Example, Finding, Rule, Severity, quoted


class InputShapeMismatch(Rule):
    """A shape that was asked about contradicts the model's signature.

    onnxruntime refuses an input whose rank or fixed sizes differ from those declared. Feed the declared
    size, or export again with that axis dynamic.

    Any size is accepted on a dynamic axis; whether the graph can take it is for the other rules.
    """

    name = "input-shape-mismatch"
    category = "interface"
    severity = Severity.ERROR
    failing = (
        Example(
            "g (float[N, 3, 224] x) => (float[N, 3, 224] y) { y = Relu(x) }",
            at="x",
            lint={"shapes": {"x": [1, 3, 256]}},
        ),
        Example(
            "g (float[N, 3, 224] x) => (float[N, 3, 224] y) { y = Relu(x) }",
            at="x",
            lint={"shapes": {"x": [3, 224]}},
        ),
    )
    passing = (
        Example(
            "g (float[N, 3, 224] x) => (float[N, 3, 224] y) { y = Relu(x) }",
            lint={"shapes": {"x": [7, 3, 224]}},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for contradiction in context.inference.inputs.contradictions:
            help = "feed the declared shape, or export again with this axis dynamic"
            yield self.finding(contradiction.message, tensor=contradiction.input, help=help)
        if names := _given_two_sizes(context):
            context.skip(
                self.name,
                f"the shapes give {quoted(names)} more than one size; onnxruntime reuses buffers by the names of "
                "axes, and only `--run` shows whether that fails",
            )


def _given_two_sizes(context: Context) -> list[str]:
    inputs, sizes = context.inference.inputs, dict[str, set[Dim]]()
    for name in context.scenario.shapes:
        for said, size in zip(inputs.infos[name].shape or (), inputs.shapes[name] or (), strict=False):
            if isinstance(said, str):
                sizes.setdefault(said, set()).add(size)
    return [name for name, found in sizes.items() if len(found) > 1]
