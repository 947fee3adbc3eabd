"""Pairs what a Python callable returns, however it is nested, with a model's outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.execution.comparison.differences import is_float
from onnxlint.execution.inputs.arrays import to_numpy
from onnxlint.execution.runner import Values
from onnxlint.graph.tensors import Array
from onnxlint.text import format_shape, listed

_MOST_PAIRINGS_TRIED = 10_000


def flattened(result: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor in the order in which exporters flatten them, with its path."""
    if result is None:
        return
    if hasattr(result, "shape") or isinstance(result, int | float | str):
        yield name, result
        return
    for key, item in _items(result):
        yield from flattened(item, f"{name}.{key}" if name else str(key))


def _items(result: Any) -> list[tuple[Any, Any]]:
    if isinstance(result, Mapping):
        return list(result.items())
    if dataclasses.is_dataclass(result):
        return [(item.name, getattr(result, item.name)) for item in dataclasses.fields(result)]
    if isinstance(result, list | tuple):
        return list(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    # The caches of transformers, in their several generations.
    if hasattr(result, "to_legacy_cache"):
        return _items(result.to_legacy_cache())
    if hasattr(result, "self_attention_cache"):
        own, cross = _items(result.self_attention_cache), _items(result.cross_attention_cache)
        return [(index, (*a, *b)) for (index, a), (_, b) in zip(own, cross, strict=False)]
    if hasattr(result, "layers"):
        return [(index, (layer.keys, layer.values)) for index, layer in enumerate(result.layers)]
    raise UsageError(f"the reference returns a {type(result).__name__}, in which no tensors can be found")


def as_table(value: Any) -> Any:
    """ZipMap's list of dicts as the array that scikit-learn gives."""
    is_zipped = isinstance(value, list) and bool(value) and isinstance(value[0], dict)
    return np.array([[row[key] for key in sorted(row)] for row in value], np.float32) if is_zipped else value


def as_result(value: Any) -> Array:
    array = to_numpy(value.toarray() if hasattr(value, "toarray") else value)
    return array.astype(object) if array.dtype.kind == "U" else array


def paired(
    results: Sequence[tuple[str, Array]], outputs: Values, *, may_give_fewer: bool
) -> dict[str, list[int]]:
    """For each output of the model, the positions of its results: one, or one for each item of a sequence."""
    places = {name: index for index, (name, _) in enumerate(results)}
    if outputs.keys() <= places.keys() or (may_give_fewer and results and places.keys() <= outputs.keys()):
        return {name: [places[name]] for name in outputs if name in places}
    tables = {name: as_table(value) for name, value in outputs.items()}
    items = [
        (name, item)
        for name, value in tables.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    if len(items) == len(results):
        pairs = list(zip(range(len(items)), range(len(results)), strict=True))
    else:
        pairs = _only_fitting(items, results) if may_give_fewer or len(results) > len(items) else []
    if not pairs:
        theirs = listed(
            [f"{f'`{name}` ' * bool(name)}{format_shape(array.shape)}" for name, array in results], limit=6
        )
        ours = listed([f"`{name}` {format_shape(np.shape(item))}" for name, item in items], limit=6)
        raise UsageError(
            f"the outputs cannot be paired: the reference gives {theirs or 'no tensor'}, and the model {ours}; "
            "make it return a dict with the model's output names"
        )
    found: dict[str, list[int]] = {}
    for item, result in pairs:
        found.setdefault(items[item][0], []).append(result)
    return found


def _only_fitting(
    items: Sequence[tuple[str, Any]], results: Sequence[tuple[str, Array]]
) -> list[tuple[int, int]]:
    """The one way to pair all of the shorter side in order, by shape and kind, if there is only one."""
    count = min(len(items), len(results))
    ways = (
        list(zip(own, other, strict=True))
        for own in combinations(range(len(items)), count)
        for other in combinations(range(len(results)), count)
    )
    fitting = [
        way
        for way in islice(ways, _MOST_PAIRINGS_TRIED)
        if all(_fits(items[a][1], results[b][1]) for a, b in way)
    ]
    return fitting[0] if len(fitting) == 1 else []


def _fits(output: Any, result: Array) -> bool:
    return (
        isinstance(output, np.ndarray)
        and output.squeeze().shape == result.squeeze().shape
        and is_float(output) == is_float(result)
    )
