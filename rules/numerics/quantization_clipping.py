import math
from collections.abc import Iterator

from onnxlint.plugin import Context, Dim, Example, Finding, Rule, Severity, fold_identical

from ._clippings import ClippedConstant, ClippedMask, ClippedSpan, Clipping, clippings
from ._quantizers import format_number

_CALIBRATE = "calibrate again on real inputs, or leave this node out of quantization"
_PIXELS = "j = Cast <to = 1> (image)"
_POSITIONS = "j = Cast <to = 1> (position_ids)"
_MASK = "away = Sub(one, mask) j = Mul(away, far)"
_SCORES = "away = Sub(one, mask) low = Mul(away, far) j = Add(x, low)"
_ATTENDED = "s = Add(x, d) y = Softmax(s)"
_REQUANTIZED = "p = QuantizeLinear(x, wide) e = DequantizeLinear(p, wide) j = Transpose(e)"


def _quantized(
    scale: float, before: str, after: str = "y = Identity(d)", *, zero: int = 0, severity: str | None = None
) -> Example:
    fed = {
        "image": "uint8[N, 8, 8, 3]",
        "position_ids": "int64[N, T]",
        "mask": "float[N, T]",
        "x": "float[N, T]",
    }
    inputs = ", ".join(f"{kind} {name}" for name, kind in fed.items() if name == "x" or name in before)
    text = f"""
        g ({inputs}) => (y)
        <float scale = {{{scale}}}, uint8 zero = {{{zero}}}, float wide = {{0.37}}, float one = {{1}},
         float far = {{-10000}}, float[4] w = {{-3, 0.5, 1, 9}}> {{
            {before}
            q = QuantizeLinear(j, scale, zero) d = DequantizeLinear(q, scale, zero)
            {after}
        }}"""
    return Example(text, at="q", severity=severity)


class QuantizationClipping(Rule):
    """A quantizer's range falls far short of the values that it is given.

    All beyond the range becomes its nearest end, and nothing fails. It happens when the calibration data was not
    like the real data: pixels from 0 to 1 instead of 255, shorter texts, or texts without padding. In the last
    case the mask is all zeros and may get a range without negative numbers, so that it masks nothing.

    Calibrate again on real inputs, or leave the node out of quantization (`nodes_to_exclude`). Masks and
    positions are best left out.

    Only values that are known to occur count: constants, masks, pixels, positions, class indices, and the range
    that calibration gave the same tensor earlier, if that is four times as wide. Positions that outgrow the range
    only at some lengths are an info, unless you name such a length. So is a mask that is clipped to the lowest
    of the scores, where those lie far enough apart. Trimmed tails are left alone, as is a range
    that stands for a Relu or a Clip.
    """

    name = "quantization-clipping"
    category = "numerics"
    severity = Severity.WARNING
    failing = (
        _quantized(0.004, _PIXELS),
        _quantized(1, _MASK, _ATTENDED),
        _quantized(0.008, _SCORES, "y = Softmax(d)", zero=128),
        _quantized(0.06, _SCORES, "y = Softmax(d)", zero=80, severity="info"),
        _quantized(0.01, "j = Identity(w)", "y = MatMul(x, d)", zero=128),
        _quantized(0.013, _REQUANTIZED),
        _quantized(0.06, _POSITIONS, severity="info"),
    )
    passing = (
        _quantized(0.9, _PIXELS),
        _quantized(1, _MASK, _ATTENDED, zero=128),
        _quantized(0.2, _SCORES, "y = Softmax(d)", zero=128),
        _quantized(0.06, "j = Identity(w)", "y = MatMul(x, d)", zero=128),
        _quantized(0.21, _REQUANTIZED),
        _quantized(6 / 255, _REQUANTIZED),
        _quantized(0.001, "j = Sigmoid(x)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(map(self._finding, clippings(context)))

    def _finding(self, clipping: Clipping) -> Finding:
        quantizer = clipping.quantizer
        severity, index, help = self.severity, 0, _CALIBRATE
        if isinstance(clipping, ClippedMask):
            key, what = "mask", "a mask, so that masked positions still count"
            value, softmax = format_number(clipping.mask.value or 0), clipping.softmax.node.label
            note = f"`{clipping.mask.name}` is {value}, to keep them out of `{softmax}`"
            if math.isinf(clipping.depth):
                key, what, severity = (
                    "leak",
                    "a mask, so that masked positions keep a little weight",
                    Severity.INFO,
                )
            else:
                most = format_number(clipping.depth)
                note += f", but lowers them by at most {most}" if clipping.depth else ", but becomes 0"
            help = "leave the nodes from the mask to the Softmax out of quantization (`nodes_to_exclude`)"
        elif isinstance(clipping, ClippedConstant):
            key, what, index = "constant", "a constant", clipping.channel
            note = f"`{clipping.source.name}` holds {format_number(clipping.extreme)}"
            if clipping.share < 1:
                note += f", and {clipping.share:.0%} of its values lie far outside the range"
            help = "take the scale from the constant's own values, or leave it out of quantization"
        elif isinstance(clipping, ClippedSpan):
            key, what = "values", "values that ordinary inputs bring about"
            note = f"`{clipping.source.name}` leads to values from {_end(clipping.lowest)} to {_end(clipping.highest)}"
            if not clipping.is_certain:
                key, what, severity = "sizes", "values that grow with the input's size", Severity.INFO
        else:
            key, what = "range", "a tensor to a fraction of its calibrated range"
            note = f"for `{clipping.source.name}`, {clipping.earlier.describe()}"
        return self.finding(
            f"{quantizer.step.node.op_type} clips {what}",
            quantizer.step,
            key=key,
            notes=[note, quantizer.describe(index)],
            help=help,
            severity=severity,
        )


def _end(value: Dim | float) -> str:
    return format_number(value) if isinstance(value, int | float) else str(value)
