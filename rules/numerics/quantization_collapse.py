from collections.abc import Iterator
from typing import ClassVar

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, fold_identical

from ._collapses import Collapse, MaskedScale, collapses
from ._quantizers import format_number, format_range, operation, origin

_HEAD = "s = Sigmoid(x) b = Mul(s, pixels) j = Concat <axis = 1> (b, s)"
_MASKED = "away = Sub(one, mask) low = Mul(away, far) j = Add(x, low)"
_ATTENDED = "d = DequantizeLinear(q, scale, top) y = Softmax(d)"


def _model(scale: str, body: str, at: str = "q") -> Example:
    text = f"""
        g (float[N, 2] x, float[N, 2] mask) => (y)
        <{scale}, float pixels = {{640}}, float one = {{1}}, float far = {{-10000}}, float fine = {{0.004}},
         uint8 zero = {{0}}, uint8 top = {{255}}> {{
            {body}
        }}"""
    return Example(text, at=at)


def _quantized(scale: float, body: str) -> Example:
    return _model(
        f"float scale = {{{scale}}}",
        f"{body}\n            q = QuantizeLinear(j, scale) y = DequantizeLinear(q, scale)",
    )


class QuantizationCollapse(Rule):
    """A quantizer leaves a tensor, or a part of it, only one or two levels.

    One scale serves all that meets in a quantizer, so the largest part sets it. A detector that joins boxes of
    up to 640 pixels with scores from 0 to 1 gets steps of 2.5, and every score becomes 0. Attention scores to
    which a mask of -10000 was added get steps of 39, and the Softmax weighs all tokens alike. Nothing fails.

    Leave the node that joins them, and those after it, out of quantization (`nodes_to_exclude`). Or return the
    parts as separate outputs, or mask with a small constant such as -30.

    A part is judged by bounds that hold for every input: those of a Sigmoid or a Clip, say, or the range of an
    earlier quantizer. Masks and other tensors that have few levels by nature are left alone, as are the lesser
    branch of a residual sum and 8-bit floats. The option `levels` is the greatest number that is too few.
    """

    name = "quantization-collapse"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    default_options: ClassVar = {"levels": 2}
    failing = (
        _quantized(2.5, _HEAD),
        _quantized(1, "j = Sigmoid(x)"),
        _quantized(0.1, "j = LogSoftmax(x)"),
        _model("float scale = {39.3}", f"{_MASKED} q = QuantizeLinear(j, scale, top) {_ATTENDED}"),
        _model(
            "float scale = {2.5}",
            """s = Sigmoid(x) b = Mul(s, pixels) boxes = QuantizeLinear(b, scale) scores = QuantizeLinear(s, fine)
            y = com.microsoft.QLinearConcat <axis = 1> (scale, zero, boxes, scale, zero, scores, fine, zero)""",
            at="y",
        ),
        _model(
            "float[1, 2] size = {640, 480}",
            """first = ReduceMax(x) s = Sigmoid(first) j = Concat <axis = 1> (size, s)
            y, step, offset = DynamicQuantizeLinear(j)""",
            at="y",
        ),
    )
    passing = (
        _quantized(0.004, "j = Sigmoid(x)"),
        _quantized(2.5, "s = Sigmoid(x) j = Mul(s, pixels)"),
        _quantized(1, "c = Greater(x, one) j = Cast <to = 1> (c)"),
        _model("float[4] scale = {2.5, 2.5, 0.004, 0.004}", f"{_HEAD} y = QuantizeLinear(j, scale)"),
        _model("float scale = {0.1}", f"{_MASKED} q = QuantizeLinear(j, scale, top) {_ATTENDED}"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(
            self._of_mask(item) if isinstance(item, MaskedScale) else self._of_collapse(context, item)
            for item in collapses(context, self.options["levels"])
        )

    def _of_mask(self, masked: MaskedScale) -> Finding:
        quantizer, mask = masked.quantizer, masked.mask
        value = "is a mask" if mask.value is None else f"masks with {format_number(mask.value)}"
        return self.finding(
            "a mask sets the scale of the scores before a Softmax, which leaves them too few levels",
            quantizer.step,
            key="mask",
            notes=[
                f"`{mask.name}` {value}, and {quantizer.describe(int(quantizer.spacing.argmin()))}",
                f"scores less than {masked.spacing:.3g} apart may reach `{masked.softmax.node.label}` as equal",
            ],
            help="leave the nodes from the mask to the Softmax out of quantization (`nodes_to_exclude`)",
        )

    def _of_collapse(self, context: Context, collapse: Collapse) -> Finding:
        step, part, quantizer = collapse.step, collapse.part, collapse.quantizer
        source = origin(context, part.operand.facts)
        levels = "one level" if collapse.levels == 1 else f"at most {collapse.levels} levels"
        if quantizer is None:
            notes = [
                f"its range takes in 0 and the largest value, so its steps are {collapse.spacing:.3g} or more"
            ]
        else:
            notes = [quantizer.describe(collapse.channel)]
        if source is not step.output():
            scaled = f" times {part.gain:.3g}" if part.gain != 1 else ""
            notes.insert(0, f"`{source.name}`{scaled} lies within {format_range(*collapse.values)}")
        if part.join is None:
            what = "its result" if source is step.output() else "its input"
            help = "calibrate again on real inputs, or leave this node out of quantization"
        else:
            what = "a part of its input"
            notes.append(f"`{part.join.node.label}` ({part.join.node.op_type}) puts it among larger values")
            help = f"leave that {operation(part.join)} and what follows it out of quantization (`nodes_to_exclude`)"
            help += ", or keep the parts apart" if operation(part.join) == "Concat" else ""
        return self.finding(
            f"{step.node.op_type} flattens {what} to {levels}",
            step,
            key="whole" if part.join is None else "part",
            notes=notes,
            help=help,
            cause=source.step.node if source.step and source.step is not step else None,
        )
