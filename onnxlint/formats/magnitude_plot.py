"""Each layer's largest magnitude against the range of float16."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnxlint.execution.narrow.emulation import LARGEST, SMALLEST_NORMAL
from onnxlint.formats.layer_plot import Band, Point, layer_plot
from onnxlint.workflows.precision import Layer

# A mask of -3.4e38 would squeeze all else into a line.
_TICKS: dict[float, str] = {power: f"1e{power}" for power in range(-6, 12, 2)} | {-8: "≤ 1e-8", 12: "≥ 1e12"}
_FITS = Band(
    math.log10(SMALLEST_NORMAL), math.log10(LARGEST), "loses digits below 6.1e-05", "overflows above 65,504"
)


def plot(layers: Sequence[Layer]) -> str:
    points = [
        Point(
            layer.label,
            math.log10(layer.magnitude) if layer.magnitude > 0 else None,
            f"{layer.magnitude:.3g}",
            layer.is_kept,
        )
        for layer in layers
    ]
    kept = "; red ones stay in float32" if any(layer.is_kept for layer in layers) else ""
    return layer_plot(
        points,
        _TICKS,
        label="The largest magnitude of each tensor, against the range of float16",
        caption=f"largest magnitude of each tensor, in the order of computing{kept}",
        band=_FITS,
    )
