"""Contracts and shapes as plain text. Whatever came from a model is made printable."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from onnxlint.diagnostics.folding import T, grouped
from onnxlint.text import format_shape, printable, quoted

_MOST_LINES_ALIKE = 6
_ORDINARY = ", as positions count up"


def contract_text(contract: Mapping[str, Any]) -> str:
    alike = grouped(contract["inputs"].items(), lambda item: _typed_shape(item[1]))
    lines = [f"{_names([name for name, _ in group])}: {_typed_shape(group[0][1])}" for group in alike]
    lines += [f"  assuming {text}" for text in contract["assumed"]]
    values = [
        (f"  {name}", f"values below {item['below']:,}", _set_by([item["node"]]))
        for name, item in contract["values"].items()
    ]
    lines += table([*_clauses(contract), *values])
    for branch in contract["branches"]:
        if branch["axes"] or branch["relations"]:
            lines += [f"when {branch['when']}:", *table(_clauses(branch))]
    for failure in contract["always_fails"]:
        when = f" when {failure['when']}" if failure["when"] else ""
        lines.append(f"fails at every size{when}: `{failure['node']}`: {failure['message']}")
    if contract["unchecked_operators"]:
        lines.append(f"note: what {quoted(contract['unchecked_operators'])} and later nodes need is unknown")
    lines += [f"note: {limitation}" for limitation in contract["limitations"]]
    if contract["valid_shapes"] and contract["axes"]:
        alike = grouped(contract["valid_shapes"].items(), lambda item: tuple(item[1]))
        shapes = [f"{_names([name for name, _ in group])} {format_shape(group[0][1])}" for group in alike]
        lines.append(f"works with: {'; '.join(shapes[:6])}{'; ...' if len(shapes) > 6 else ''}")
    return "\n".join(map(printable, lines))


def shapes_text(shapes: Mapping[str, Any]) -> str:
    rows = [(name, entry["dtype"] or "?", _shape(entry)) for name, entry in shapes["tensors"].items()]
    lines = table([("tensor", "type", "shape"), *rows])
    for name, size in shapes["data_sizes"].items():
        origin = f"the data at `{size['node']}`" if size["node"] else "the value of an input"
        limit = "" if size["at_most"] is None else f", at most {size['at_most']}"
        lines.append(f"note: {name} depends on {origin}{limit}")
    for item in shapes["assumptions"]:
        start = f"`{item['node']}`" if item["node"] else "an unnamed node"
        lines.append(f"note: from {start} on, this assumes {item['condition']}")
    return "\n".join(map(printable, lines))


def _clauses(part: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    rows = []
    for name, axis in part["axes"].items():
        text = axis["condition"]
        if (axis["modulus"] or 1) > 1 and "%" in text:
            text = f"{axis['examples']}  ({text})"
        if axis["checked_up_to"]:
            text += f", checked up to {axis['checked_up_to']}"
        text += _ORDINARY if axis["for_ordinary_values"] else ""
        rows.append((f"  {name}", text, _set_by(axis["nodes"])))
    rows = [
        (f"  {_names([row[0].strip() for row in group])}", *group[0][1:])
        for alike in grouped(rows, lambda row: row[1:])
        for group in _folded(alike)
    ]
    for relation, *others in (g for alike in grouped(part["relations"], _form) for g in _folded(alike)):
        never = "" if relation["satisfiable"] else ", which no size meets"
        never += _ORDINARY if relation["for_ordinary_values"] else ""
        more = f", and {len(others)} like it on other axes" if others else ""
        nodes = [item["node"] for item in (relation, *others)]
        rows.append(("  and", relation["condition"] + never + more, _set_by(nodes)))
    return rows


def _folded(alike: list[T]) -> list[list[T]]:
    """A few lines stay apart; a line for each layer of a decoder becomes one."""
    return [alike] if len(alike) > _MOST_LINES_ALIKE else [[item] for item in alike]


def _form(relation: Mapping[str, Any]) -> tuple[str, bool]:
    """Equal for relations that differ only in which axes they tie."""
    text = re.sub(r"\w+", lambda word: "_" if word[0] in relation["axes"] else word[0], relation["condition"])
    return text, relation["satisfiable"]


def _names(names: Sequence[str]) -> str:
    """`a, b`. Names that differ only in a number become `past.{0..31}.key`."""
    shown = []
    for group in grouped(names, lambda name: tuple(re.split(r"\d+", name, maxsplit=1))):
        parts = re.split(r"(\d+)", group[0], maxsplit=1)
        first = int(parts[1]) if len(parts) == 3 and len(parts[1]) < 10 else 0
        counted_up = [f"{parts[0]}{first + step}{parts[-1]}" for step in range(len(group))]
        is_series = len(group) > 1 and group == counted_up
        shown += [f"{parts[0]}{{{first}..{first + len(group) - 1}}}{parts[-1]}"] if is_series else group
    return ", ".join(shown)


def _set_by(nodes: Sequence[str]) -> str:
    if len(nodes) > 2:
        return f"set by `{nodes[0]}` ... `{nodes[-1]}`"
    return f"set by {quoted(nodes)}" if nodes else ""


def _shape(entry: Mapping[str, Any]) -> str:
    is_container = "(" in (entry["dtype"] or "")
    return "" if is_container else format_shape(entry.get("data_shape", entry["shape"]))


def _typed_shape(entry: Mapping[str, Any]) -> str:
    return f"{entry['dtype'] or '?'}{_shape(entry)}"


def table(rows: Sequence[tuple[str, str, str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max((len(row[column]) for row in cells), default=0), 64) for column in (0, 1)]
    return [f"{a:<{widths[0]}}   {b:<{widths[1]}}   {c}".rstrip() for a, b, c in cells]
