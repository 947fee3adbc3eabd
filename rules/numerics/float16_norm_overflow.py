from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_many, norm_squaring

_LARGEST_ROOT = 255.9
_NORM = """
    g (float16[N, 8] x) => (float16[N, 8] y) <int64[1] last = {{-1}}> {{
        {source}
        [square] squares = Mul(h, h)
        mean = ReduceMean(squares, last)
        root = Sqrt(mean)
        y = Div(h, root)
    }}
"""


class Float16NormOverflow(Rule):
    """A normalisation squares activations in float16, and nothing bounds them.

    The square of 256 is infinite in float16, and activations of a few hundred are usual in transformers. The norm
    then divides by infinity and gives zeros, without any NaN to show for it. The CPU provider hides this. Compute
    the norm in float32, as the source frameworks do, or export it as one operator: LayerNormalization from opset
    17, RMSNormalization from 23. `--run cpu --feed` tells whether it happens on your inputs.

    A layer norm, which subtracts the mean first, is an info, since onnxruntime fuses it and sums in float32.
    """

    name = "float16-norm-overflow"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        Example(_NORM.format(source="h = Relu(x)"), at="square"),
        Example(
            _NORM.format(source="m = ReduceMean(x, last)\n        h = Sub(x, m)"),
            at="square",
            severity="info",
        ),
    )
    passing = (
        Example(_NORM.format(source="h = Tanh(x)")),
        Example(_NORM.format(source="h = Relu(x)").replace("float16", "float")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context), few=1)

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.steps("Mul", "Pow"):
            source = step.input(0)
            norm = norm_squaring(context, step) if step.output().dtype == "float16" else None
            if (
                norm
                and step.runs
                and context.depends_on_data(source)
                and context.interval(source).magnitude > _LARGEST_ROOT
            ):
                notes = ["the sum is then infinite, and what is divided by its root becomes 0"]
                notes += [
                    "onnxruntime fuses a layer norm, which hides this; other runtimes may not"
                ] * norm.is_centred
                yield self.finding(
                    f"a norm squares `{source.name}` in float16, which overflows from a magnitude of 256 on",
                    step,
                    key=f"`{source.name}`",
                    notes=notes,
                    help="compute the norm in float32; `--run cpu --feed` shows whether your inputs get that large",
                    severity=Severity.INFO
                    if norm.is_centred and context.deployment.is_onnxruntime
                    else Severity.WARNING,
                )
