from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import Constant, Context, Example, Finding, Rule, Severity, Step, fold_identical

_HELP = (
    "check `running_var` in the source model: its statistics were overwritten, loaded in the wrong order, "
    "or extrapolated; reload or re-estimate them"
)
_FUSED = "y = BatchNormalization(x, scale, bias, mean, var)"
_SPELLED_OUT = "eps = Constant <value_float = 1e-5> () sum = Add(var, eps) root = Sqrt(sum) y = Div(x, root)"


def _normalised(variance: float, body: str, severity: str | None = None, opset: int = 18) -> Example:
    weights = {"scale": (2,), "bias": (2,), "mean": (2,), "var": np.array([1, variance], np.float32)}
    text = f"g (float[N, 2] x) => (float[N, 2] y) {{ {body} }}"
    return Example(text, at="var", weights=weights, severity=severity, opset=opset)


class NegativeVariance(Rule):
    """A normalisation has a stored variance that is negative, so its square root is NaN.

    No data has a negative variance. It comes from a converter that swapped mean and variance, from
    weight averaging or noise applied to buffers too, or from a damaged checkpoint.

    Check `running_var` (Keras: `moving_variance`) in the source model, and reload or re-estimate the
    statistics. A frozen normalisation that is spelled out with Sqrt is found too, as a warning.

    A variance of 0, or one so slightly negative that the epsilon makes up for it, is left alone.
    """

    name = "negative-variance"
    category = "numerics"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        _normalised(-0.5, _FUSED),
        _normalised(-0.5, _FUSED, opset=9),
        _normalised(0, _FUSED.replace("(", "<epsilon = 0.0> ("), severity="warning"),
        _normalised(-0.5, _SPELLED_OUT, severity="warning"),
    )
    passing = (
        _normalised(0, _FUSED),
        _normalised(-1e-7, _FUSED),
        _normalised(-1e-7, _SPELLED_OUT),
        _normalised(-0.5, "y, m, v = BatchNormalization <training_mode = 1> (x, scale, bias, mean, var)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("BatchNormalization"):
            epsilon = step.attributes.get("epsilon", 1e-5)
            if (
                any(step.node.outputs[1:])
                or step.attributes.get("training_mode")
                or not isinstance(epsilon, float)
            ):
                continue
            variance = context.constant(step.input(4))
            if variance is not None and variance.values.lowest + epsilon <= 0:
                is_nan = variance.values.lowest + epsilon < 0
                yield self._finding(step, variance, epsilon, is_proven=is_nan and step.always_runs)
        for step in context.running("Sqrt"):
            if context.depends_on_data(step.input(0)):
                continue
            radicand, shift = context.source_of(step.input(0)), 0.0
            if radicand.step is not None and radicand.made_by("Add"):
                terms = sorted(
                    (radicand.step.input(0), radicand.step.input(1)), key=lambda f: f.static_size == 1
                )
                if (added := context.scalar(terms[1])) is None:
                    continue
                radicand, shift = terms[0], added
            variance = context.constant(radicand)
            if variance is not None and variance.values.lowest + shift < 0:
                yield self._finding(step, variance, shift, is_proven=False)

    def _finding(self, step: Step, variance: Constant, epsilon: float, *, is_proven: bool) -> Finding:
        lowest, name = variance.values.lowest, step.node.op_type
        if lowest + epsilon == 0:
            message = f"{name} divides by 0, since a variance and its epsilon add up to 0"
        elif name == "Sqrt":
            message = "Sqrt is taken of a negative stored value, which gives NaN"
        else:
            message = f"{name} has a negative variance, which makes its channel NaN"
        return self.finding(
            message,
            step,
            key="",
            tensor=variance.name,
            notes=[
                f"the lowest value in `{variance.name}` is {lowest:.3g}, and the epsilon is {epsilon:.3g}"
            ],
            help=_HELP,
            severity=Severity.ERROR if is_proven else Severity.WARNING,
        )
