"""The nodes from a finding's cause to its failure, as inline SVG. page.css gives it its colours."""

import unicodedata
from collections.abc import Sequence
from html import escape

from onnxlint.diagnostics.findings import ExcerptNode
from onnxlint.formats.escaping import clipped
from onnxlint.text import format_shape

# Pixels. The font is 12px monospace, so the width of a text is known without measuring it.
_CHARACTER = 7.3
_ROW = 19
_BOX_HEIGHT = 28
_ARROW_ROOM = 12
_FIRST_LANE = 18
_LANE = 13
_PADDING = 10

_LONGEST_NAME = 26
_LONGEST_LABEL = 40
_LONGEST_SHAPE = 100
_LONGEST_TOOLTIP = 1000
_MOST_OUTPUTS = 3

Tensor = tuple[str, str]


def picture(excerpt: Sequence[ExcerptNode]) -> str:
    """A column of boxes. Each input has a row and a lane of its own, so no line crosses a text."""
    drawing = _Drawing()
    for index, node in enumerate(excerpt):
        arriving = excerpt[index - 1].outputs if index else ()
        names = {name for name, _ in arriving}
        link = next((tensor for tensor in node.inputs if tensor[0] in names), None)
        if index and link is None:
            drawing.gap(arriving[:1])
        others = [tensor for tensor in node.inputs if link is None or tensor[0] != link[0]]
        is_last = index == len(excerpt) - 1
        drawing.inputs(link, others, faint=link is not None and not is_last)
        drawing.box(node, marked=is_last)
    # A node that fails gives nothing.
    known = [tensor for tensor in excerpt[-1].outputs if not tensor[1].endswith(format_shape(None))]
    drawing.outputs(known[:_MOST_OUTPUTS])
    return drawing.svg(" to ".join(node.op_type for node in excerpt))


class _Drawing:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._width, self._y = 0.0, 2
        self._lanes = 0

    def inputs(self, link: Tensor | None, others: Sequence[Tensor], faint: bool) -> None:
        """`link` comes down from the box above; the others begin at a dot, and `faint` plays them down."""
        tensors = [link, *others] if link else others
        top, self._lanes = self._y, len(tensors)
        bottom = top + _ROW * len(tensors) + (_ARROW_ROOM if tensors else 0)
        for lane, tensor in enumerate(tensors):
            x = _FIRST_LANE + _LANE * lane
            middle = self._row(x, tensor, "name" if faint and lane else "shape")
            if link and not lane:
                self._arrow(x, top, bottom, "link")
            else:
                self._parts.append(f'<circle cx="{x}" cy="{middle}" r="2.5"/>')
                self._arrow(x, middle, bottom, "side")
        self._y = bottom

    def outputs(self, tensors: Sequence[Tensor]) -> None:
        top = self._y
        for index, tensor in enumerate(tensors):
            x = _FIRST_LANE + _LANE * (len(tensors) - 1 - index)
            self._arrow(x, top, self._row(x, tensor) + 7, "side")

    def gap(self, leaving: Sequence[Tensor]) -> None:
        top = self._y
        for tensor in leaving:
            self._row(_FIRST_LANE, tensor)
        self._text(_FIRST_LANE + _PADDING, self._y + 16, [("name omitted", "steps left out", _LONGEST_LABEL)])
        self._y += _ROW + 8
        self._parts.append(f'<path class="gap" d="M{_FIRST_LANE} {top}V{self._y + 4}"/>')

    def box(self, node: ExcerptNode, marked: bool) -> None:
        at = len(self._parts)
        spans = [("operator", node.op_type, _LONGEST_LABEL), ("label", node.label, _LONGEST_LABEL)]
        right = self._text(1 + _PADDING, self._y + _BOX_HEIGHT // 2, spans)
        width = max(right + _PADDING, _FIRST_LANE + _LANE * max(self._lanes, _MOST_OUTPUTS))
        self._width = max(self._width, width)
        self._parts.insert(
            at,
            f'<rect class="{"marked" if marked else "node"}" x="1" y="{self._y}" width="{width:.0f}" '
            f'height="{_BOX_HEIGHT}" rx="6"/>',
        )
        self._y += _BOX_HEIGHT

    def svg(self, description: str) -> str:
        width, height = round(self._width) + 4, self._y + 6
        return (
            f'<svg role="img" aria-label="{escape(clipped(description, _LONGEST_TOOLTIP))}" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}">{"".join(self._parts)}</svg>'
        )

    def _row(self, x: int, tensor: Tensor, style: str = "shape") -> int:
        """Writes a tensor beside its lane, and gives the height of the text's middle."""
        middle = self._y + 13
        spans = [("name", tensor[0], _LONGEST_NAME), (style, tensor[1], _LONGEST_SHAPE)]
        self._text(x + _PADDING, middle, spans)
        self._y += _ROW
        return middle

    def _text(self, x: float, middle: int, spans: Sequence[tuple[str, str, int]]) -> float:
        """Writes (class, text, longest) side by side, and gives where they end."""
        for style, text, longest in spans:
            shown, whole = clipped(text, longest), clipped(text, _LONGEST_TOOLTIP)
            tooltip = "" if shown == whole else f"<title>{escape(whole)}</title>"
            self._parts.append(
                f'<text class="{style}" x="{x:.0f}" y="{middle + 4}">{escape(shown)}{tooltip}</text>'
            )
            x += (_columns(shown) + 1) * _CHARACTER
        self._width = max(self._width, x - _CHARACTER)
        return x - _CHARACTER

    def _arrow(self, x: int, top: int, bottom: int, style: str) -> None:
        self._parts.append(f'<path class="{style}" d="M{x} {top}V{bottom - 6}m-3 0h6l-3 5z"/>')


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
