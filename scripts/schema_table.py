"""The layout of onnxlint/targets/onnxruntime/schemas.json, which generate_kernel_table.py writes."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

from onnxlint.inference.schemas import type_name

Signatures = dict[tuple[str, int], dict[str, Any]]
"""The signatures of one release's own operators, by operator and opset."""


def spelled(signature: dict[str, Any]) -> dict[str, Any]:
    """A signature as read_registry.py prints it, with each parameter's types as one string of our names."""
    return _with_types(signature, lambda types: "|".join(sorted(set(map(type_name, types)))))


def pack(releases: dict[int, Signatures]) -> dict[str, Any]:
    """Equal type lists are stored once, and a row spans releases that agree."""
    types: dict[str, int] = {}
    rows = defaultdict(list)
    for name, since in sorted({key for signatures in releases.values() for key in signatures}):
        history = [(minor, releases[minor].get((name, since))) for minor in sorted(releases)]
        for signature, run in groupby(history, key=lambda item: item[1]):
            minors = [minor for minor, _ in run]
            if signature is not None:
                packed = _with_types(signature, lambda names: types.setdefault(names, len(types)))
                rows[name].append([since, minors[0], minors[-1], packed])
    return {"operators": rows, "types": list(types)}


def unpack(table: dict[str, Any]) -> dict[int, Signatures]:
    releases: dict[int, Signatures] = defaultdict(dict)
    for name, rows in table["operators"].items():
        for since, first, last, signature in rows:
            for minor in range(first, last + 1):
                releases[minor][name, since] = _with_types(signature, table["types"].__getitem__)
    return dict(releases)


def _with_types(signature: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return signature | {
        side: [[name, variable, convert(types), option] for name, variable, types, option in signature[side]]
        for side in ("inputs", "outputs")
    }
