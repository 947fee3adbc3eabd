from collections.abc import Iterator
from dataclasses import replace

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    Rule,
    Severity,
    Step,
    at_most,
    fold_identical,
    scaling,
    symbols_of,
)

from .._scales import constant_scales, scales_input, stored_dtype

_COMPUTED = """
    g (float[N, 1, L] x) => (float[N, 1, M] y) <float[2] ones = {1, 1}, float[1] target = {14}> {
        length = Shape<start = 2>(x)
        real = Cast<to = 1>(length)
        scale = Div(target, real)
        scales = Concat<axis = 0>(ones, scale)
        y = Resize(x, "", scales)
    }"""


def _scaled(size: int | str, scale: float, severity: str | None = None, **lint: object) -> Example:
    text = f"""
        g (float[N, 1, {size}] x) => (float[N, 1, M] y) <float[3] scales = {{1, 1, {scale}}}> {{
            y = Resize(x, "", scales)
        }}"""
    return Example(text, at="y", severity=severity, lint=lint)


class ResizeRoundsShort(Rule):
    """The scale of a Resize is rounded down, so that its result is one short of the size that was meant.

    The runtime computes `floor(size * scale)` in float32. With a scale of `target / size`, that product can
    fall just below `target`: 23 * (14 / 23) gives 13. Exporters write such scales below opset 11, and a
    float16 conversion rounds them further. Give the Resize its `sizes` instead, as
    `F.interpolate(x, size=...)` does from opset 11 on.

    A fixed scale on a dynamic axis is an info, unless it falls short at sizes that you named. A scale such
    as 0.5 on an odd size is meant to round down, and is left alone.
    """

    name = "resize-rounds-short"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _scaled(23, 14 / 23),
        _scaled("L", 14 / 23, dims={"L": (16, 32)}),
        _scaled("L", 14 / 23, "info"),
        Example(_COMPUTED, at="y"),
    )
    passing = (
        _scaled(23, 0.5),
        _scaled(24, 14 / 24),
        _scaled("L", 1.5),
        _scaled("L", 14 / 23, dims={"L": (24, 40)}),
        Example(_COMPUTED, lint={"dims": {"L": 28}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        steps = context.running("Resize", "Upsample")
        return fold_identical(finding for step in steps if (finding := self._finding(context, step)))

    def _finding(self, context: Context, step: Step) -> Finding | None:
        short = [axis for axis in _scalings(context, step) if axis[2] != axis[3]]
        for axis, size, computed, meant in short:
            if isinstance(size, int) and isinstance(computed, int) and isinstance(meant, int):
                if computed < meant:
                    message = (
                        f"{step.node.op_type} turns size {size} into {computed}, where {meant} was meant"
                    )
                    return self._worded(context, step, axis, message, f"{size} {computed} {meant}")
            elif (point := context.contract.find(at_most(computed, meant - 1))) is not None:
                witness = context.contract.witness_at(point)
                symbols = [symbol.text for dim in (size, meant) for symbol in symbols_of(dim)]
                is_named = all(context.contract.axes[name].named_by_user for name in symbols)
                is_computed = context.may_vary(scales_input(step))
                at = " and ".join(f"{name} = {point[name]}" for name in sorted(set(symbols)))
                message = f"{step.node.op_type} comes out short of {meant} at some sizes, such as {at}"
                finding = self._worded(context, step, axis, message, f"{size} {meant}")
                return replace(
                    finding,
                    severity=Severity.WARNING if is_named or is_computed else Severity.INFO,
                    witness=witness.shapes,
                    witness_fails=False,
                )
        return None

    def _worded(self, context: Context, step: Step, axis: int, message: str, key: str) -> Finding:
        dtype = "float16" if stored_dtype(context, step) == "float16" else "float32"
        help = "give the target as `sizes`, as `F.interpolate(x, size=...)` does from opset 11 on"
        return self.finding(
            message,
            step,
            key=key,
            notes=[f"in {dtype} the scale of axis {axis} is a little too small, and the product is floored"],
            help=f"keep the scales out of the conversion to float16, or {help}"
            if dtype == "float16"
            else help,
        )


def _scalings(context: Context, step: Step) -> Iterator[tuple[int, Dim, Dim, Dim]]:
    """For each axis: its position, its size, the size that it gets, and the one that was meant."""
    shape = step.input(0).shape
    if shape is None or not step.output().is_trusted or step.input(3).static_size:
        return
    scales = scales_input(step).values or constant_scales(context, step) or ()
    axes = step.attributes.get("axes") or range(len(shape))
    for axis, scale in zip(axes, scales, strict=False):
        if scale != 1 and (sizes := scaling(shape[axis], scale, stored_dtype(context, step))):
            yield axis, shape[axis], *sizes
