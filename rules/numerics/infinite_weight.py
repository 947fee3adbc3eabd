from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from ._infinities import harmful_infinities, others_note
from ._nonfinite import FOLDED_HELP


def _weight(values: object, body: str) -> Example:
    text = f"g (float[N, 2] x, bool[N, 2] mask) => (float[A, B] y) {{ {body} }}"
    return Example(text, at="w", weights={"w": np.array(values, np.float32)})


class InfiniteWeight(Rule):
    """An infinite weight or constant is used in a way that gives NaN or infinity.

    Infinity in a layer's weights spoils all of its results, and so does a constant that folds to it.
    The other common case is an attention mask built as `(1 - mask) * -inf`: wherever the mask lets a
    position through, 0 times infinity is NaN.

    For weights, go back to a checkpoint from before training diverged. For a mask, use
    `scores.masked_fill(mask == 0, -inf)` or `torch.where`, or multiply by a large finite number.

    Infinity that is used properly is left alone: a `-inf` that is selected or added before a softmax, a
    bias that bans a class, the open end of a clip, padding for a max pool, or a bound in a comparison.
    Infinities in float16 are reported as `float16-overflow`.
    """

    name = "infinite-weight"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _weight([[1, 2], [np.inf, 4]], "y = MatMul(x, w)"),
        _weight(-np.inf, "m = Cast <to = 1> (mask) bias = Mul(m, w) s = Add(x, bias) y = Softmax(s)"),
        _weight([0.5, np.inf], "h = Add(x, w) r = Relu(h) y = Gemm <transB = 1> (r, x)"),
        _weight([0.5, np.inf], "h = Add(x, w) y = Softmax(h)"),
        _weight([[0.5, 1], [2, np.inf]], "y = Add(x, w)"),
        Example(
            """
            g (float[N, 2] x) => (float[N, 2] y) {
                y = ai.onnx.ml.Scaler <offset = [0.0, 0.0], scale = [1.0, inf]> (x)
            }""",
            at="y",
        ),
        Example("g (float[N] x) => (float[N] y) <float c = {100}> { w = Exp(c) y = Add(x, w) }", at="w"),
    )
    passing = (
        Example(
            "g (float[N, 2] x) => (float[N, 2] y) <float[2] c = {1, 0}> { w = Log(c) s = Add(x, w) y = Softmax(s) }"
        ),
        _weight(-np.inf, "s = Where(mask, x, w) y = Softmax(s)"),
        _weight(
            [0, -np.inf], "s = Add(x, w) t = Constant <value_float = 0.5> () u = Mul(s, t) y = Softmax(u)"
        ),
        _weight([0, np.inf], "s = Sub(x, w) y = Softmax(s)"),
        _weight([0.5, -np.inf], "y = Add(x, w)"),
        _weight(np.inf, 'c = Clip(x, "", w) y = Gemm <transB = 1> (c, x)'),
        _weight([0, np.inf], "far = Add(x, w) y = ReduceMin(far)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        harms = [harm for harm in harmful_infinities(context) if not harm.is_overflow]
        for harm in harms[:1]:
            source = harm.infinity.source
            yield self.finding(
                harm.message,
                harm.step,
                key=harm.key,
                tensor=source.tensor,
                notes=[*source.origin(), harm.note, *others_note(harms)],
                help=FOLDED_HELP
                if source.computed_by
                else "export a checkpoint from before training diverged"
                if source.summary.is_varied or harm.step.operator != "Mul"
                else "apply a mask with `masked_fill` or `where`, or multiply it by a large finite number",
            )
