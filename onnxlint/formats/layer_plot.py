"""One value for each layer of a model, in the order of computing, as an SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from onnxlint.formats.escaping import clipped

_WIDTH, _HEIGHT, _LEFT, _EDGE, _BOTTOM = 900, 340, 76, 16, 40
_LONGEST_TITLE, _LONGEST_CALLOUT = 200, 56


class Point(NamedTuple):
    name: str
    value: float | None
    """None leaves its place empty. One beyond the ticks is drawn at the edge."""
    text: str
    """The value in words."""
    is_marked: bool = False


class Band(NamedTuple):
    """The values that are good, and the words at each end."""

    low: float
    high: float
    below: str
    above: str


def layer_plot(
    points: Sequence[Point],
    ticks: Mapping[float, str],
    *,
    label: str,
    caption: str,
    band: Band | None = None,
    calls_out: bool = False,
) -> str:
    """`calls_out` writes the name of the first marked point beside it."""
    low, high = min(ticks), max(ticks)
    right, step = _WIDTH - _EDGE, (_WIDTH - _LEFT - _EDGE) / (len(points) + 1)

    def y_of(value: float) -> float:
        return _EDGE + (high - min(max(value, low), high)) / (high - low) * (_HEIGHT - _EDGE - _BOTTOM)

    parts = []
    if band is not None:
        top, floor = y_of(band.high), y_of(band.low)
        size = f'width="{right - _LEFT}" height="{floor - top:.1f}"'
        parts.append(f'<rect class="fits" x="{_LEFT}" y="{top:.1f}" {size}/>')
    for value, words in ticks.items():
        y = y_of(value)
        parts.append(f'<line class="grid" x1="{_LEFT}" x2="{right}" y1="{y:.1f}" y2="{y:.1f}"/>')
        parts.append(_text(words, _LEFT - 8, y + 4, "end"))
    parts.append(_text(caption, (_LEFT + right) / 2, _HEIGHT - 10, "middle"))
    placed = [
        (point, _LEFT + position * step, y_of(point.value))
        for position, point in enumerate(points, start=1)
        if point.value is not None
    ]
    # Marked points come last, so that no other covers them.
    parts += [_circle(*item) for item in sorted(placed, key=lambda item: item[0].is_marked)]
    if band is not None:
        parts.append(_text(band.above, right - 6, y_of(band.high) - 6, "end"))
        parts.append(_text(band.below, right - 6, y_of(band.low) + 15, "end"))
    if calls_out and (marked := next((item for item in placed if item[0].is_marked), None)):
        parts.append(_callout(*marked))
    return (
        f'<svg class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(label)}">'
        f"{''.join(parts)}</svg>"
    )


def _circle(point: Point, x: float, y: float) -> str:
    look = 'class="flagged" r="4"' if point.is_marked else 'r="2.5"'
    title = escape(f"{clipped(point.name, _LONGEST_TITLE)}: {point.text}")
    return f'<circle {look} cx="{x:.1f}" cy="{y:.1f}"><title>{title}</title></circle>'


def _callout(point: Point, x: float, y: float) -> str:
    anchor, offset = ("start", 9) if x < _WIDTH / 2 else ("end", -9)
    words = f"{clipped(point.name, _LONGEST_CALLOUT - len(point.text))}: {point.text}"
    line = f'<line class="flagged" x1="{x:.1f}" x2="{x:.1f}" y1="{_EDGE}" y2="{_HEIGHT - _BOTTOM}"/>'
    return line + _text(words, x + offset, max(y - 8, _EDGE + 16), anchor, "flagged")


def _text(words: str, x: float, y: float, anchor: str, style: str = "label") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'
