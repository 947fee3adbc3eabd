from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import Context, Example, Finding, Rule, Severity

from ._infinities import harmful_infinities, others_note

_MULTIPLIED = "m = Cast <to = 10> (mask) bias = Mul(m, fill) s = Add(x, bias) y = Softmax(s)"
_SELECTED = "s = Where(mask, fill, x) y = Softmax(s)"
_CAST = "fill = Cast <to = 10> (big) "


def _attention(body: str, **weights: object) -> Example:
    text = f"g (float16[N, 2] x, bool[N, 2] mask) => (float16[N, 2] y) {{ {body} }}"
    return Example(text, at=next(iter(weights)), weights=weights)


class Float16Overflow(Rule):
    """A constant is too large for float16, and the infinity that it became does harm.

    float16 ends at 65,504. Converting a model turns the `-1e9` or `finfo(float32).min` of an attention
    mask into `-inf`, and `(1 - mask) * -inf` is NaN wherever the mask is 1. Large weights and
    BatchNormalization variances overflow in the same way.

    Take the constant from the type in use (`torch.finfo(x.dtype).min`), or keep the layer in float32
    (`op_block_list` or `node_block_list` in the float16 converters).

    A `-inf` that is only selected or added before a softmax is fine, and is left alone.
    """

    name = "float16-overflow"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _attention(_MULTIPLIED, fill=np.float16(-np.inf)),
        _attention(_CAST + _MULTIPLIED, big=np.float32(-1e9)),
        _attention("y = MatMul(x, w)", w=np.array([[1, 2], [3, np.inf]], np.float16)),
    )
    passing = (
        _attention(_MULTIPLIED, fill=np.float16(-65504)),
        _attention(_SELECTED, fill=np.float16(-np.inf)),
        _attention(_CAST + _SELECTED, big=np.float32(-1e9)),
        _attention(_CAST + _MULTIPLIED, big=np.float32(-1e4)),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        harms = [harm for harm in harmful_infinities(context) if harm.is_overflow]
        for harm in harms[:1]:
            cast = harm.infinity.overflowed_at
            yield self.finding(
                harm.message if cast else f"the float16 tensor {harm.message}",
                harm.step,
                key=harm.key,
                tensor=harm.infinity.source.facts.name,
                notes=[
                    *harm.infinity.source.origin(),
                    harm.note,
                    "float16 ends at 65,504; converting anything larger gives infinity",
                    *others_note(harms),
                ],
                help="use a value that fits, such as `torch.finfo(x.dtype).min` for a mask, "
                "or keep this layer in float32",
                cause=cast.node if cast else None,
            )
