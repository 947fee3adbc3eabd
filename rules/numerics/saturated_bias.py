from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    Trait,
    counted,
    fold_identical,
)

from ._quantizers import format_number, operation

# Quantizers that keep their range symmetric stop one short of the lowest int32.
_LIMIT = 2**31 - 1
_CODES = "uint8 z = {0}, float s = {1e-7}, uint8[2, 1, 1] w = {1, 2}, uint8[2, 2] m = {1, 2, 3, 4}"
_DEQUANTIZED = "b = DequantizeLinear <axis = 0> (bias, each) f = DequantizeLinear(x, s) y = Add(f, b)"
_CONVOLVED = "y = QLinearConv(x, s, z, w, s, z, s, z, bias)"


def _biased(body: str, bias: int, shape: str = "[N, 1, 2]") -> Example:
    weights = {"bias": np.array([7, bias], np.int32), "each": np.array([1e-4, 1e-13], np.float32)}
    return Example(f"g (uint8{shape} x) => (y) <{_CODES}> {{ {body} }}", at="bias", weights=weights)


class SaturatedBias(Rule):
    """A quantized bias did not fit into int32.

    A bias is stored in steps of the input's scale times the weight's. Where a channel's weights are nearly
    zero, as after folding a BatchNormalization that switched it off, those steps are so small that int32 ends
    long before the bias does. The channel should give its bias, and gives almost 0.

    Quantize the weights per tensor, or set a floor for their scale: `MinimumRealRange` among the
    `extra_options` of onnxruntime's quantizer. Recent releases widen such scales by themselves, unless
    `QDQDisableWeightAdjustForInt32Bias` is set.

    The file no longer holds the true bias. If that was nearly zero too, or is negative and meets a Relu, no
    harm is done.
    """

    name = "saturated-bias"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _biased(_DEQUANTIZED, _LIMIT),
        _biased(_DEQUANTIZED, -_LIMIT),
        _biased(_CONVOLVED, -_LIMIT - 1),
        _biased("y = com.microsoft.QGemm(x, s, z, m, s, z, bias)", _LIMIT, "[N, 2]"),
        _biased("p = MatMulInteger(x, m) y = Add(p, bias)", _LIMIT),
    )
    passing = (
        _biased(_DEQUANTIZED, 2_147_000_000),
        _biased(_CONVOLVED, -5),
        _biased("i = Cast <to = 6> (x) y = Min(i, bias)", _LIMIT),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        seen = set[str]()
        for step, bias in _biases(context):
            constant = context.constant(bias) if bias.dtype == "int32" else None
            if constant is None or constant.name in seen:
                continue
            if max(-constant.values.lowest, constant.values.highest) >= _LIMIT:
                seen.add(constant.name)
                yield self.finding(
                    "a bias did not fit into int32, and was cut off",
                    step,
                    key="int32",
                    tensor=constant.name,
                    notes=_evidence(context, step, bias, constant.name),
                    help="quantize the weights per tensor, or set a floor for their scale (`MinimumRealRange`)",
                )


def _biases(context: Context) -> Iterator[tuple[Step, Facts]]:
    """The inputs that are a quantized bias if they are constants of int32."""
    for step in context.running(Trait.QUANTIZED, "ConvInteger", "MatMulInteger"):
        if operation(step) == "DequantizeLinear":
            yield step, step.input(0)
        elif operation(step) in ("Conv", "QGemm"):
            yield step, step.input(8 if operation(step) == "Conv" else 6)
        elif not step.is_a(Trait.QUANTIZED):
            for _, reader in context.downstream(step.output(), Trait.RESHAPES):
                if reader.is_a("Add"):
                    yield from ((reader, facts) for facts in reader.value_inputs)


def _evidence(context: Context, step: Step, bias: Facts, name: str) -> list[str]:
    codes = context.array(bias)
    if codes is None:
        return []
    channels = np.flatnonzero(abs(codes.astype(np.int64)) >= _LIMIT)
    first, code = int(channels[0]), int(codes.flat[channels[0]])
    others = (
        f", and at the limit in {counted(len(channels) - 1, 'more channel')}" if len(channels) > 1 else ""
    )
    notes = [f"`{name}` is {code:,} in channel {first}{others}"]
    scales = [context.array(step.input(scale.position)) for scale in step.scales if scale.data is not None]
    usable = [scale for scale in scales if scale is not None and scale.size in (1, codes.size)]
    if usable and len(usable) == len(scales):
        spacing = float(np.prod([float(scale.flat[first % scale.size]) for scale in usable]))
        notes.append(f"in steps of {spacing:.3g}, it ends at {format_number(code * spacing)}")
    return notes
