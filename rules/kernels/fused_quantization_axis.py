from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, Step, fold_many

from ._cuda import is_on_cuda
from ._quantized_fusions import FUSED, Misread, misread_at

_CONV = """
    g (uint8[N, 4, 8, 8] x, int8[6, 4, 1, 1] w) => (uint8[N, 6, 8, 8] y)
    <float one = {{0.1}}, float[4] four = {{0.1, 0.2, 0.3, 0.4}}, float[6] six = {{1, 2, 3, 4, 5, 6}}> {{
        real = DequantizeLinear(x, one)
        weight = DequantizeLinear{weight}
        [conv] features = Conv(real, weight)
        y = QuantizeLinear(features, {result})
    }}
"""
_BY_FILTER = "<axis = 0>(w, six)"
_CPU = {"target": "cpu"}


class FusedQuantizationAxis(Rule):
    """onnxruntime fuses this node with its quantizers into a kernel that cannot take scales along this axis.

    On the CPU, DequantizeLinear, a node and QuantizeLinear become one integer kernel. That has one scale for each
    activation, and for a weight one for each output channel. The fusion does not look at `axis`, so other scales
    make the run fail ("must be a scalar or 1D tensor of size 1", "filter scale shape invalid"). Where a weight
    has as many input as output channels, it runs and gives wrong numbers. `axis` defaults to 1, which is
    wrong for the weight of a Conv.

    The model is valid, and right with graph optimizations off, so this is a warning. It is an info where CUDA takes
    the node. The fusions are those of x86-64.
    """

    name = "fused-quantization-axis"
    category = "kernels"
    severity = Severity.WARNING
    failing = (
        Example(_CONV.format(weight="(w, four)", result="one"), at="conv", lint=_CPU),
        Example(_CONV.format(weight=_BY_FILTER, result="six"), at="conv", lint=_CPU),
        Example(_CONV.format(weight=_BY_FILTER, result="six"), at="conv", severity="info"),
    )
    passing = (Example(_CONV.format(weight=_BY_FILTER, result="one"), lint=_CPU),)

    def check(self, context: Context) -> Iterator[Finding]:
        dequantizers = context.running("DequantizeLinear") if "cpu" in context.deployment.providers else ()
        readers = dict.fromkeys(
            reader for step in dequantizers for reader in context.consumers(step.output())
        )
        return fold_many(
            self._finding(context, step, misread)
            for step in readers
            if step.is_a(*FUSED) and (misread := misread_at(context, step))
        )

    def _finding(self, context: Context, step: Step, misread: Misread) -> Finding:
        tensor, axis = misread.scales.step.input(0).name, misread.scales.axis
        if misread.taken_axis is None:
            takes, remedy = (
                "only one",
                "quantize such a tensor as a whole, with one scalar scale and zero point",
            )
        else:
            takes = f"them along axis {misread.taken_axis}"
            remedy = "quantize each weight along its output channels, and set `axis` to those"
        outcome = "gives wrong numbers" if misread.is_silent else "fails"
        notes = [f"the model {outcome} on the CPU, unless graph optimizations are off"]
        if on_cuda := is_on_cuda(context, step):
            notes.append("CUDA takes the node and does not fuse it, so the model needs a GPU")
        return self.finding(
            f"`{tensor}` has scales along axis {axis}, but the fused {step.operator} takes {takes}",
            step,
            key=f"`{tensor}` {axis}",
            notes=notes,
            help=remedy,
            severity=Severity.INFO if on_cuda else Severity.WARNING,
        )
