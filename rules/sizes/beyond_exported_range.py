from collections.abc import Callable, Iterator
from typing import Any

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    Rule,
    Severity,
    at_least,
    exported_maxima,
    symbols_of,
)

_MODEL = "g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }"
_DERIVED = _MODEL.replace("seq", '"2*half"')
_DERIVED_RANGES = "{s77: VR[0, int_oo], 2*s44: VR[0, 64], s44: VR[2, 32]}"
_HELP = (
    "look for a Python `if` on this size and replace it with `torch.cond` or a mask; "
    "if the bound is only your own `Dim(max=...)`, raise it and export again"
)


def _recording(ranges: str) -> Callable[[Any], object]:
    key = "pkg.torch.export.ExportedProgram.range_constraints"
    return lambda model: model.graph.metadata_props.add(key=key, value=ranges)


class BeyondExportedRange(Rule):
    """PyTorch recorded that this graph holds only up to some size of an axis.

    Where the module's code branches on a size, `torch.export` keeps the side that the example took, and notes
    the sizes for which that is right. The ONNX file keeps the note but checks nothing, so beyond that size it
    runs and may compute something else than the module. A bound that was given with `Dim(max=...)` is recorded
    in the same way.

    It is a warning where sizes that you name go beyond the bound, and otherwise an info.
    """

    name = "beyond-exported-range"
    category = "sizes"
    severity = Severity.WARNING
    failing = (
        Example(
            _MODEL,
            edit=_recording("{s77: VR[0, int_oo], s27: VR[0, 32]}"),
            at="x",
            lint={"dims": {"seq": (1, 128)}},
        ),
        Example(_MODEL, edit=_recording("{s0: VR[0, 8], s1: VR[2, int_oo]}"), at="x", severity="info"),
        Example(_DERIVED, edit=_recording(_DERIVED_RANGES), at="x", lint={"dims": {"2*half": (2, 66)}}),
    )
    passing = (
        Example(
            _MODEL, edit=_recording("{s77: VR[0, int_oo], s27: VR[0, 32]}"), lint={"dims": {"seq": (1, 32)}}
        ),
        Example(_MODEL, edit=_recording("{u0: VR[1, 4], s77: VR[2, int_oo], s27: VR[8, int_oo]}")),
        Example(_DERIVED, edit=_recording(_DERIVED_RANGES), lint={"dims": {"2*half": (2, 64)}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        maxima, inputs = exported_maxima(context.model), context.inference.inputs
        for symbol, top in maxima.unpaired.items():
            context.skip(
                self.name,
                f"the export holds only up to {symbol} = {top}, and no axis is known to be `{symbol}`",
            )
        for (name, axis), top in maxima.by_axis.items():
            shape, declared = inputs.shapes.get(name), (inputs.infos[name].shape or ())[axis]
            if shape is None:
                continue
            beyond = at_least(shape[axis], top + 1)
            # Where the model fails beyond the bound anyway, the contract says so.
            if context.inference.bounds.holds(beyond) is False:
                continue
            point = context.contract.find(beyond)
            is_named = all(inputs.axes[symbol.text].named_by_user for symbol in symbols_of(shape[axis]))
            if point is None and _was_searched(context, shape[axis], top):
                continue
            yield self.finding(
                f"the export holds only up to `{declared}` = {top}",
                key=f"`{declared}` {top}",
                tensor=name,
                notes=[
                    "PyTorch recorded this in the file's `range_constraints`; nothing checks it when the model runs"
                ],
                help=_HELP,
                severity=Severity.WARNING if is_named else Severity.INFO,
                witness=None if point is None else context.contract.witness_at(point),
                witness_fails=False,
            )


def _was_searched(context: Context, size: Dim, top: int) -> bool:
    """Whether the contract tried sizes beyond the bound, so that finding none that works means there is none."""
    tried = (context.contract.sizes(symbol.text) for symbol in symbols_of(size))
    return all(not sizes.goes_on or sizes.is_bounded or sizes.tried[-1] > top for sizes in tried)
