from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, format_shape, listed

_STATIC = "g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }"
_TOKENS = "g (int64[batch, {0}] ids) => (int64[batch, {0}] y) {{ y = Abs(ids) }}"
_BOTH = {"dims": {"batch": (1, 32), "seq": (1, 512)}}


class MissingDynamicAxis(Rule):
    """Sizes were asked of an axis that the model does not have as a dynamic one.

    An export without `dynamic_axes` or `dynamic_shapes`, or a simplifier that was given an input shape, fixes
    the axis at the size of the example, and onnxruntime refuses any other. Export again with the axis dynamic.

    The file does not record what a fixed axis was called. A name for the batch stands for the first axis of
    the first input that has it fixed, and one for a length or a side for any fixed axis. If the name is meant
    for other models, give it to those alone with `[[overrides]]`.
    """

    name = "missing-dynamic-axis"
    category = "sizes"
    severity = Severity.ERROR
    failing = (
        Example(_STATIC, at="x", lint={"dims": {"batch": (1, 32)}}),
        Example(_STATIC, at="x", lint={"dims": {"batch": 4}}),
        Example(_TOKENS.format(128), at=Example.MODEL, lint=_BOTH),
    )
    passing = (
        Example(_STATIC, lint={"dims": {"batch": 1}}),
        Example(_TOKENS.format("seq"), lint=_BOTH),
        Example(_TOKENS.format("seq"), lint={"dims": {**_BOTH["dims"], "past": (0, 511)}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        for name, (lowest, highest), fixed in context.missing_axes:
            sizes = str(lowest) if lowest == highest else f"{lowest}..{highest or ''}"
            help = "export again with this axis dynamic"
            if fixed is None:
                fault = "the model has no dynamic axis of that name"
                help += (
                    f"; if `{name}` is meant for other models, give it to those alone with `[[overrides]]`"
                )
            else:
                fault = f"axis {fixed.axis} of `{fixed.input.name}` is fixed at {fixed.size}"
            inputs = [fixed.input] if fixed else context.model.graph.required_inputs
            yield self.finding(
                f"`{name}` must take {sizes}, but {fault}",
                key=f"`{name}` {sizes}" + (f" {fixed.size}" if fixed else ""),
                tensor=fixed.input.name if fixed else None,
                notes=[listed([f"`{info.name}` is {format_shape(info.shape)}" for info in inputs])],
                help=help,
            )
