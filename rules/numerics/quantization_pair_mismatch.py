from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import (
    Array,
    Context,
    Example,
    Facts,
    Finding,
    Rule,
    Scale,
    Severity,
    Step,
    Trait,
    fold_identical,
)

_KEEP_CODES = (Trait.RESHAPES, Trait.REARRANGES, Trait.PICKS, "Identity", "MaxPool")
# A scale that was rounded to bfloat16 on one side is still the same scale.
_TOLERANCE = 0.01


def _pair(body: str) -> Example:
    text = f"""
        g (float[2, 2] x) => (float[2, 2] y)
        <float a = {{0.1}}, float same = {{0.1}}, float b = {{0.2}}, float[2] each = {{0.1, 0.2}},
         uint8 zero = {{0}}, uint8 middle = {{128}}> {{
            {body}
        }}"""
    return Example(text, at="y")


class QuantizationPairMismatch(Rule):
    """Codes are read with another scale, zero point or axis than they were written with.

    QuantizeLinear and the DequantizeLinear that follows it must agree, as must two quantized operators
    in a row. Otherwise every value comes back stretched or shifted, and nothing fails. It happens when
    one side is edited or calibrated again, or when a node between the two is removed.

    Quantize again from the float model, or give both nodes the same scale and zero point.

    Equal values under different names are left alone, as are scales that are computed at run time.
    """

    name = "quantization-pair-mismatch"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _pair("q = QuantizeLinear(x, a, zero) y = DequantizeLinear(q, b, zero)"),
        _pair("q = QuantizeLinear(x, a, middle) y = DequantizeLinear(q, a)"),
        _pair("q = QuantizeLinear(x, a) t = Transpose(q) y = DequantizeLinear(t, b)"),
        _pair("q = QuantizeLinear <axis = 0> (x, each) y = DequantizeLinear(q, each)"),
        _pair(
            "q = QuantizeLinear(x, a) m = QLinearMatMul(q, a, zero, q, a, zero, b, zero) y = DequantizeLinear(m, a)"
        ),
    )
    passing = (
        _pair("q = QuantizeLinear(x, a, zero) y = DequantizeLinear(q, same)"),
        _pair("q = QuantizeLinear <axis = -1> (x, each) y = DequantizeLinear(q, each)"),
        _pair("q = QuantizeLinear(x, each) t = Transpose(q) y = DequantizeLinear <axis = 0> (t, each)"),
        _pair(
            "q = QuantizeLinear(x, a) d = DequantizeLinear(q, a) r = QuantizeLinear(d, b) y = DequantizeLinear(r, b)"
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for reader in context.running(Trait.QUANTIZED):
            for read in reader.scales:
                if read.data is None:
                    continue
                writer = context.source_of(reader.input(read.data), *_KEEP_CODES).step
                written = (
                    next((scale for scale in writer.scales if scale.data is None), None) if writer else None
                )
                if (
                    writer
                    and written
                    and (difference := self._difference(context, writer, written, reader, read))
                ):
                    what, before, after = difference
                    yield self.finding(
                        f"{reader.node.op_type} reads codes with another {what} than they were written with",
                        reader,
                        key=what,
                        notes=[
                            f"`{writer.node.label}` ({writer.node.op_type}) used {before}, and this node {after}"
                        ],
                        help=f"quantize again from the float model, or give both nodes the same {what}",
                        cause=writer.node,
                    )

    def _difference(
        self, context: Context, writer: Step, written: Scale, reader: Step, read: Scale
    ) -> tuple[str, str, str] | None:
        """What differs, and its value on each side."""
        is_direct = reader.input(read.data or 0).step is writer
        for offset, what in enumerate(("scale", "zero point") if read.has_zero_point else ("scale",)):
            sides = writer.input(written.position + offset), reader.input(read.position + offset)
            if sides[0] is sides[1]:
                continue
            before, after = (self._contents(context, facts) for facts in sides)
            if before is None or after is None:
                continue
            if 1 not in (before.size, after.size) and not (is_direct and before.size == after.size):
                continue
            before, after = np.broadcast_arrays(before, after)
            is_usable = (
                np.isfinite(before) & np.isfinite(after) & (offset > 0 or (before != 0) & (after != 0))
            )
            differs = is_usable & ~np.isclose(before, after, rtol=0 if offset else _TOLERANCE, atol=0)
            if differs.any():
                return what, f"{before[differs][0]:.6g}", f"{after[differs][0]:.6g}"
        axes = _axis(writer, written), _axis(reader, read)
        if is_direct and None not in axes and axes[0] != axes[1]:
            return "axis", f"axis {axes[0]}", f"axis {axes[1]}"
        return None

    def _contents(self, context: Context, facts: Facts) -> Array | None:
        if facts.kind is None and not facts.name:
            # An omitted zero point is 0.
            return np.zeros(1)
        array = context.array(facts)
        return None if array is None or not array.size else array.reshape(-1).astype(np.float64)


def _axis(step: Step, scale: Scale) -> int | None:
    """The axis along which a QuantizeLinear or DequantizeLinear has several scales."""
    shape, axis = step.input(0).shape, step.attributes.get("axis", 1)
    is_per_axis = (
        step.node.op_type.endswith("uantizeLinear") and (step.input(scale.position).static_size or 0) > 1
    )
    return axis % len(shape) if is_per_axis and shape and isinstance(axis, int) else None
