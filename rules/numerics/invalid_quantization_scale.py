from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import (
    Constant,
    Context,
    Example,
    Finding,
    Rule,
    Scale,
    Severity,
    Step,
    Trait,
    fold_identical,
)

_PAIR = "q = QuantizeLinear(x, scale) y = DequantizeLinear(q, scale)"
_WEIGHT = "w = DequantizeLinear(codes, scale) y = MatMul(x, w)"
_DYNAMIC = """q, step, zero = DynamicQuantizeLinear(x) m = MatMulInteger(q, codes, zero)
    both = Mul(step, scale) f = Cast <to = 1> (m) y = Mul(f, both)"""


def _scaled(scale: object, body: str, severity: str | None = None, code: int = 3) -> Example:
    weights = {"scale": np.array(scale, np.float32), "codes": np.full((2, 2), code, np.int8)}
    text = f"g (float[N, 2] x) => (float[N, 2] y) {{ {body} }}"
    return Example(text, at="scale", weights=weights, severity=severity)


class InvalidQuantizationScale(Rule):
    """A quantization scale is zero, infinite or NaN.

    Values are divided by the scale on the way in and multiplied by it on the way out, so nothing of the
    tensor survives, and all that follows ignores the model's input. Calibration gives such a scale when
    it saw only zeros, saw NaN or a `-inf` mask, or never ran; a tiny scale also becomes 0 in float16.

    Calibrate again on real inputs, or leave that node out of quantization (`nodes_to_exclude`). A NaN
    scale that results are multiplied by is an error.

    Left alone are zero scales for some channels or blocks of a weight, which is how pruned ones are
    stored, and negative scales, which symmetric block quantization uses.
    """

    name = "invalid-quantization-scale"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _scaled(0, _PAIR),
        _scaled([0.1, 0], _PAIR),
        _scaled(np.inf, _PAIR),
        _scaled(0, _WEIGHT),
        _scaled(0, _DYNAMIC),
        _scaled([0.1, np.nan], _WEIGHT, "error"),
        Example(
            """
            g (uint8[N, 2] x) => (uint8[N, 2] y)
            <float s = {0.1}, float out = {0}, uint8 z = {0}, uint8[2, 2] w = {1, 2, 3, 4}> {
                y = QLinearMatMul(x, s, z, w, s, z, out, z)
            }""",
            at="out",
        ),
    )
    passing = (
        _scaled(0.1, _PAIR),
        _scaled([0.1, 0], _DYNAMIC),
        _scaled([0.1, 0], _WEIGHT),
        _scaled([0.1, -0.1], _WEIGHT),
        _scaled(0, _WEIGHT, code=0),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        # A scale is shared by the node that quantizes and those that read its codes; the gravest speaks.
        by_scale: dict[str, Finding] = {}
        for step in context.running(Trait.QUANTIZED):
            for scale in step.scales:
                constant = context.constant(step.input(scale.position))
                if constant is not None and (flaw := self._flaw(context, step, scale, constant)):
                    finding = self._finding(step, constant, flaw)
                    if not by_scale.setdefault(constant.name, finding).severity.at_least(finding.severity):
                        by_scale[constant.name] = finding
        # Dynamic quantization multiplies the weight's scale into the one that it computes.
        for quantize in context.running("DynamicQuantizeLinear"):
            for step in (step for step in context.consumers(quantize.output(1)) if step.operator == "Mul"):
                other = step.input(1 if step.input(0) is quantize.output(1) else 0)
                constant = context.constant(other)
                if constant is not None and constant.values.is_all_zero and step.runs:
                    by_scale.setdefault(constant.name, self._finding(step, constant, "0"))
        return fold_identical(by_scale.values())

    def _flaw(self, context: Context, step: Step, scale: Scale, constant: Constant) -> str | None:
        values = constant.values
        if values.nans or values.infinities:
            return "NaN" if values.nans else "infinite"
        if values.nearest_zero != 0:
            return None
        data = step.output() if scale.data is None else step.input(scale.data)
        if context.depends_on_data(data):
            return "0"
        if not values.is_all_zero:
            return None
        codes = context.constant(step.input(scale.data or 0))
        if codes is None:
            return None
        # A tensor of zeros, such as a fresh bias, has no range to take a scale from.
        is_uniform = not codes.values.is_varied and (codes.values.is_all_zero or len(step.inputs) > 2)
        return None if is_uniform else "0"

    def _finding(self, step: Step, constant: Constant, flaw: str) -> Finding:
        is_proven = (
            flaw == "NaN" and step.node.op_type in ("DequantizeLinear", "MatMulNBits") and step.always_runs
        )
        verb = "is" if constant.values.size == 1 else "has a value that is"
        return self.finding(
            f"a quantization scale is {flaw}, so the values that it scales are lost",
            step,
            key=flaw,
            tensor=constant.name,
            notes=[f"`{constant.name}` {verb} {flaw}"],
            help="calibrate again on real inputs, or leave this node out of quantization",
            severity=Severity.ERROR if is_proven else Severity.WARNING,
        )
