"""Each layer's largest magnitude against the range of float16, as an SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from onnxlint.execution.narrow.emulation import LARGEST, SMALLEST_NORMAL
from onnxlint.text import printable
from onnxlint.workflows.precision import Layer

_WIDTH, _HEIGHT, _LEFT, _EDGE, _BOTTOM = 900, 380, 56, 14, 34
# A mask of -3.4e38 would squeeze all else into a line.
_POWERS = range(-8, 13)


def plot(layers: Sequence[Layer]) -> str:
    top, floor = _y(LARGEST), _y(SMALLEST_NORMAL)
    parts = [
        f'<rect class="fits" x="{_LEFT}" y="{top:.1f}" width="{_WIDTH - _LEFT - _EDGE}" height="{floor - top:.1f}"/>'
    ]
    parts += [
        f'<text x="{_LEFT - 6}" y="{_y(10.0**power) + 4:.1f}" text-anchor="end">1e{power}</text>'
        for power in _POWERS[::2]
    ]
    for y, words in ((top - 5, "overflows above 65,504"), (floor + 14, "loses digits below 6.1e-05")):
        parts.append(f'<text x="{_LEFT + 6}" y="{y:.1f}">{words}</text>')
    parts.append(
        f'<text x="{_WIDTH // 2}" y="{_HEIGHT - 8}" text-anchor="middle">'
        "tensors, in the order of computing; red ones stay in float32</text>"
    )
    step = (_WIDTH - _LEFT - _EDGE) / (len(layers) + 1)
    for position, layer in enumerate(layers, start=1):
        if layer.magnitude:
            name = escape(printable(layer.node.label if layer.node else layer.tensor))
            parts.append(
                f'<circle class="{"kept" if layer.is_kept else "narrow"}" cx="{_LEFT + position * step:.1f}" '
                f'cy="{_y(layer.magnitude):.1f}" r="{3.5 if layer.is_kept else 2.5}">'
                f"<title>{name}: {layer.magnitude:.3g}</title></circle>"
            )
    label = "The largest magnitude of each tensor, against the range of float16"
    return f'<svg class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _y(magnitude: float) -> float:
    power = min(max(math.log10(magnitude), _POWERS[0]), _POWERS[-1])
    return _EDGE + (_POWERS[-1] - power) / (len(_POWERS) - 1) * (_HEIGHT - _EDGE - _BOTTOM)
