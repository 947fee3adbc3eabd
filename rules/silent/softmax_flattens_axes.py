from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Rule,
    Severity,
    Trait,
    depends_on_inputs_only,
    fold_identical,
    format_shape,
    is_batch,
    normalised_axes,
    without_ones,
)


def _softmax(shape: str, node: str = "Softmax <axis = 1>", opset: int = 11) -> Example:
    return Example(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = {node} (x) }}", at="y", opset=opset)


class SoftmaxFlattensAxes(Rule):
    """Before opset 13, a softmax also covers every axis after the one that it names.

    The old operator flattens its input from `axis` on. On a `[N, C, H, W]` map, `axis=1` makes all
    classes of all pixels sum to 1 together, where every framework normalises each pixel by itself. It
    happens with converters that copy the axis over, and when a model's opset number is lowered by hand.

    Export with opset 13 or newer, or move the class axis to the end before the softmax.

    Left alone are trailing axes of size 1, and a softmax over all positions of each channel, as heat maps
    use it.
    """

    name = "softmax-flattens-axes"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _softmax("N, 21, H, W"),
        _softmax("N, T, 9", "LogSoftmax", opset=9),
        _softmax("1, 4, 7", "Hardmax <axis = -2>", opset=12),
    )
    passing = (
        _softmax("N, 21, H, W", opset=13),
        _softmax("N, 1000, 1, 1"),
        _softmax("N, H, W, 21", "Softmax <axis = 3>"),
        _softmax("N, 17, H, W", "Softmax <axis = 2>"),
        _softmax("N, 1, H, W"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running(Trait.SOFTMAX):
            shape, axes = step.input(0).shape or (), normalised_axes(step)
            if len(axes) < 2:
                continue
            first = axes[0]
            is_heat_map = first == 2 and len(shape) > 3
            if shape[first] == 1 or is_heat_map or is_batch(shape[first]):
                continue
            if any(map(depends_on_inputs_only, without_ones(shape[first + 1 :]))):
                yield self.finding(
                    f"under opset {step.opset}, {step.node.op_type} normalises axes {first} to {axes[-1]} "
                    f"of {format_shape(shape)} together, not axis {first} alone",
                    step,
                    key=f"{step.opset} {first} {axes[-1]} {format_shape(shape)}",
                    notes=["before opset 13 the operator flattens its input from `axis` on"],
                    help="export with opset 13 or newer, or transpose that axis to the end for the softmax",
                )
