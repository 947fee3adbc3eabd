"""The user's feeds, in whichever form they come: one or several, by name or in order."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onnxlint.errors import UsageError
from onnxlint.execution.inputs.arrays import checked_feed, to_numpy
from onnxlint.graph import Graph
from onnxlint.text import counted


class Feed(NamedTuple):
    inputs: dict[str, Any]
    extras: dict[str, Any]
    """What only the reference takes, such as an input that the exporter dropped, or a flag."""
    order: tuple[str, ...] = ()
    """The names as they were given."""


def checked_feeds(graph: Graph, given: Any, parameters: Sequence[str] | None = None) -> list[Feed]:
    """At least one, which may be empty. `parameters` are those of a Python reference, if there is one."""
    is_several = (
        isinstance(given, list | tuple)
        and bool(given)
        and all(isinstance(item, Mapping | tuple) for item in given)
    )
    return [_checked(graph, feed, parameters) for feed in (given if is_several else [given])]


def _checked(graph: Graph, feed: Any, parameters: Sequence[str] | None) -> Feed:
    known = {info.name for info in graph.inputs}
    if hasattr(feed, "columns"):
        feed = _by_column(graph, feed) or (feed,)
    if parameters is not None and hasattr(feed, "shape"):
        feed = (feed,)
    if isinstance(feed, tuple):
        feed = dict(zip(_names_in_order(graph, len(feed), parameters or ()), feed, strict=True))
    if parameters is None or not isinstance(feed, Mapping):
        return Feed(checked_feed(graph, feed), {})
    # A name that neither side knows is a slip, unless it stands beside every input of the model.
    is_whole = all(info.name in feed for info in graph.required_inputs)
    extras = {
        name: value for name, value in feed.items() if name not in known and (is_whole or name in parameters)
    }
    inputs = checked_feed(graph, {name: value for name, value in feed.items() if name not in extras})
    arrays = {name: to_numpy(value) for name, value in extras.items() if hasattr(value, "shape")}
    return Feed(inputs, extras | arrays, tuple(feed))


def input_name(column: object) -> str:
    """What scikit-learn's converter calls the input for a column of a data frame."""
    return re.sub(r"\W", "_", str(column))


def _by_column(graph: Graph, frame: Any) -> dict[str, Any]:
    """Nothing unless the model takes the data frame's columns one by one."""
    columns = {input_name(column): column for column in frame.columns}
    return {
        info.name: to_numpy(frame[columns[input_name(info.name)]]).reshape(
            -1, *[1] * (len(info.shape or ()) - 1)
        )
        for info in graph.required_inputs
        if input_name(info.name) in columns
    }


def _names_in_order(graph: Graph, count: int, parameters: Sequence[str]) -> Sequence[str]:
    names = [info.name for info in graph.required_inputs]
    if count == len(names):
        return names
    if count <= len(parameters) and set(names) <= set(parameters[:count]):
        return parameters[:count]
    raise UsageError(
        f"feed: {counted(count, 'value')} in order, for a model with {counted(len(names), 'input')}; give them by name"
    )
