"""Contracts and shapes as plain text. Whatever came from a model is made printable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnxlint.text import format_shape, printable, quoted


def contract_text(contract: Mapping[str, Any]) -> str:
    lines = [f"{name}: {_typed_shape(entry)}" for name, entry in contract["inputs"].items()]
    lines += [f"  assuming {text}" for text in contract["assumed"]]
    lines += _clauses(contract)
    for branch in contract["branches"]:
        if branch["axes"] or branch["relations"]:
            lines += [f"when {branch['when']}:", *_clauses(branch)]
    for failure in contract["always_fails"]:
        when = f" when {failure['when']}" if failure["when"] else ""
        lines.append(f"fails at every size{when}: `{failure['node']}`: {failure['message']}")
    if contract["unchecked_operators"]:
        lines.append(f"note: what {quoted(contract['unchecked_operators'])} and later nodes need is unknown")
    lines += [f"note: {limitation}" for limitation in contract["limitations"]]
    if contract["valid_shapes"] and contract["axes"]:
        shapes = [f"{name} {format_shape(shape)}" for name, shape in contract["valid_shapes"].items()]
        lines.append(f"works with: {', '.join(shapes[:6])}{', ...' if len(shapes) > 6 else ''}")
    return "\n".join(map(printable, lines))


def shapes_text(shapes: Mapping[str, Any]) -> str:
    rows = [(name, entry["dtype"] or "?", _shape(entry)) for name, entry in shapes["tensors"].items()]
    lines = _table([("tensor", "type", "shape"), *rows])
    for name, size in shapes["data_sizes"].items():
        origin = f"the data at `{size['node']}`" if size["node"] else "the value of an input"
        limit = "" if size["at_most"] is None else f", at most {size['at_most']}"
        lines.append(f"note: {name} depends on {origin}{limit}")
    lines += [
        f"note: from `{item['node']}` on, this assumes {item['condition']}" for item in shapes["assumptions"]
    ]
    return "\n".join(map(printable, lines))


def _clauses(part: Mapping[str, Any]) -> list[str]:
    rows = []
    for name, axis in part["axes"].items():
        text = axis["condition"]
        if (axis["modulus"] or 1) > 1 and "%" in text:
            text = f"{axis['examples']}  ({text})"
        if axis["checked_up_to"]:
            text += f", checked up to {axis['checked_up_to']}"
        rows.append((f"  {name}", text, _set_by(axis["nodes"])))
    for relation in part["relations"]:
        never = "" if relation["satisfiable"] else ", which no size meets"
        rows.append(("  and", relation["condition"] + never, _set_by([relation["node"]])))
    return _table(rows)


def _set_by(nodes: Sequence[str]) -> str:
    if len(nodes) > 2:
        return f"set by `{nodes[0]}` ... `{nodes[-1]}`"
    return f"set by {quoted(nodes)}" if nodes else ""


def _shape(entry: Mapping[str, Any]) -> str:
    is_container = "(" in (entry["dtype"] or "")
    return "" if is_container else format_shape(entry.get("data_shape", entry["shape"]))


def _typed_shape(entry: Mapping[str, Any]) -> str:
    return f"{entry['dtype'] or '?'}{_shape(entry)}"


def _table(rows: Sequence[tuple[str, str, str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max((len(row[column]) for row in cells), default=0), 64) for column in (0, 1)]
    return [f"{a:<{widths[0]}}   {b:<{widths[1]}}   {c}".rstrip() for a, b, c in cells]
