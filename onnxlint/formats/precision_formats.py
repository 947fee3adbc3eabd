"""The result of `onnxlint precision`, as a short table, as JSON, and as a page with a plot."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from html import escape

from onnxlint.diagnostics.plain_text import table
from onnxlint.execution.precision.advice import Trouble
from onnxlint.formats.escaping import json_text, log_text
from onnxlint.formats.html_format import plain_page, prose
from onnxlint.formats.magnitude_plot import plot
from onnxlint.text import counted, printable, quoted
from onnxlint.workflows.precision import Layer, Precision

_MOST_ROWS = 10
_MOST_OUTPUTS = 3
_MOST_NAMES = 8
_GOOD_COSINE = 0.999


def as_text(result: Precision) -> str:
    troubled = _troubled(result)
    rows = [(layer.label, f"{layer.magnitude:.3g}", _verdict(layer)) for layer in troubled]
    lines = [*table([("node", "largest", "in float16"), *rows[:_MOST_ROWS]])] if rows else []
    lines += [f"... and {len(rows) - _MOST_ROWS:,} more"] if len(rows) > _MOST_ROWS else []
    lines += [""] if rows else []
    lines += _summary(result)
    lines.append(advice(result))
    if result.names:
        lines.append("`--format json` lists them as `keep_in_float32`, for a converter's `node_block_list`")
        lines.append(
            "some converters pass float16 between two kept nodes, so check the result with `--run cpu`"
        )
    return log_text("\n".join(map(printable, [f"float16 for {result.path}", *lines])))


def advice(result: Precision) -> str:
    if not result.keep:
        return "no node needs to stay in float32"
    shown = f": {', '.join(result.names)}" if 0 < len(result.names) <= _MOST_NAMES else ""
    return f"keep {len(result.keep):,} of {counted(result.node_count, 'node')} in float32{shown}"


def as_html(result: Precision) -> str:
    def text(words: object) -> str:
        return escape(printable(str(words)))

    rows = "".join(
        f"<tr><td>{text(layer.label)}</td>"
        f"<td>{text(layer.node.op_type if layer.node else '')}</td>"
        f"<td>{layer.magnitude:.3g}</td><td>{text(_verdict(layer))}</td></tr>"
        for layer in _troubled(result)
    )
    names = ",\n".join(f"    {name!r}" for name in result.names)
    parts = [
        f"<h1>float16 for {text(result.path)}</h1>",
        *(f"<p>{prose(line)}</p>" for line in _summary(result)),
        plot(result.layers),
        f"<h2>Keep {len(result.keep):,} of {counted(result.node_count, 'node')} in float32</h2>",
        f"<pre>node_block_list = [\n{escape(names)}\n]</pre>" if names else "",
        f"<table><tr><th>Node</th><th>Operator</th><th>Largest</th><th>In float16</th></tr>{rows}</table>"
        if rows
        else "",
    ]
    return plain_page(f"onnxlint precision: {text(result.path)}", "\n".join(parts))


def _troubled(result: Precision) -> list[Layer]:
    """Those that matter come first."""
    order = [Trouble.OVERFLOWS, Trouble.VANISHES, Trouble.NEARLY_OVERFLOWS]
    troubled = [
        (not layer.is_kept, order.index(layer.trouble), layer) for layer in result.layers if layer.trouble
    ]
    return [layer for *_, layer in sorted(troubled, key=lambda item: item[:2])]


def _verdict(layer: Layer) -> str:
    return f"{layer.trouble}" if layer.is_kept else f"{layer.trouble}, which changes no output"


def _summary(result: Precision) -> Iterator[str]:
    counts = Counter(layer.trouble for layer in result.layers if layer.is_kept)
    verbs = {
        Trouble.OVERFLOWS: "overflowing",
        Trouble.NEARLY_OVERFLOWS: "nearly overflowing",
        Trouble.VANISHES: "vanishing",
    }
    found = [f"{counts[trouble]:,} {verb}" for trouble, verb in verbs.items() if counts[trouble]]
    yield f"of {counted(len(result.layers), 'tensor')}, {' and '.join(found) or 'none'} would harm an output"
    for name, cosine in sorted(
        result.all_narrow.items(), key=lambda item: _worst_first(result.with_kept[item[0]])
    )[:_MOST_OUTPUTS]:
        kept = f", and {_cosine(result.with_kept[name])} with the kept nodes" if result.keep else ""
        yield f"`{name}` against float32: {_cosine(cosine)} all in float16{kept}"
    if any(not cosine >= _GOOD_COSINE for cosine in result.with_kept.values()):
        yield "note: rounding costs accuracy beyond what these nodes save, so validate the converted model"
    if result.made_up:
        yield f"the inputs were {result.inputs} ({quoted(result.made_up)}); real ones may be larger, so use `--feed`"
    else:
        yield "the inputs were real"
    yield from (f"note: {limitation}" for limitation in result.limitations)


def _worst_first(cosine: float) -> float:
    return -math.inf if math.isnan(cosine) else cosine


def _cosine(cosine: float) -> str:
    return "NaN, infinity or another shape" if math.isnan(cosine) else f"cosine {cosine:.5f}"


RENDERERS: Mapping[str, Callable[[Precision], str]] = {
    "text": as_text,
    "json": lambda result: json_text(result.to_dict()),
    "html": as_html,
}
