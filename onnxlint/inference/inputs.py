"""The model's inputs as inference sees them: a symbol for each dynamic axis, narrowed by the user."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.graph import Graph, ValueInfo, dtypes
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.dims import Dim, Shape, Symbol, of_atom
from onnxlint.inference.origins import InputAxis, Origin, OriginKind, traced
from onnxlint.text import format_shape, unknown_name

SizeRange = tuple[int, int | None]

_BATCH_NAME = re.compile(r"batch|^(n|b|bs|bsz|nb)$", re.IGNORECASE)
_OTHER_AXIS_NAME = re.compile(r"seq|time|step|len|frame|token|height|width|sample|^(t|h|w|l)$", re.IGNORECASE)
_LARGEST_SIZE = 2**62


@dataclass(frozen=True)
class Scenario:
    """Sizes and values at which a model is meant to work.

    `shapes` gives whole input shapes, `dims` a size or an inclusive `(lowest, highest)` range for a
    dynamic axis by its name, and `values` the contents of small inputs.
    """

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int | tuple[int, int | None]] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)


class Axis(NamedTuple):
    """A dynamic size of the inputs, and every place where it occurs."""

    symbol: Symbol
    declared_name: str | None
    places: list[InputAxis]
    lowest: int
    highest: int | None
    named_by_user: bool

    @property
    def name(self) -> str:
        return self.symbol.text

    @property
    def is_batch(self) -> bool:
        return any(place.is_batch for place in self.places)


class Contradiction(NamedTuple):
    """A given shape that the model's signature rules out."""

    input: str
    message: str


class Inputs:
    """With `share_names` off, axes of one name are told apart as the runtime does, unless `dims` names it."""

    def __init__(self, graph: Graph, scenario: Scenario, *, share_names: bool = True) -> None:
        self.infos = {info.name: info for info in graph.required_inputs}
        self.axes: dict[str, Axis] = {}
        self.shapes: dict[str, Shape | None] = {}
        self.contradictions: list[Contradiction] = []
        self.taken_names = {"min", "max"}
        self._shared_names = None if share_names else {*scenario.dims}
        feedable = {info.name: info for info in graph.inputs}
        for name in (*scenario.shapes, *scenario.values):
            if name not in feedable:
                raise UsageError(unknown_name("input", name, self.infos))
            self.infos[name] = feedable[name]
        self.values = {
            name: _checked_value(self.infos[name], value) for name, value in scenario.values.items()
        }
        self._given = {name: value.shape for name, value in self.values.items()}
        for name, shape in scenario.shapes.items():
            checked = _checked_shape(name, shape)
            if self._given.setdefault(name, checked) != checked:
                raise UsageError(f"the value given for `{name}` does not have the shape given for it")
        self._identifiers = self._name_axes()
        self._ranges = self._read_dims(scenario.dims)
        self._sizes_by_name = self._sizes_from_shapes()
        for info in self.infos.values():
            self.shapes[info.name] = self._shape(info)

    @property
    def user_named_sizes(self) -> bool:
        return bool(self._given or self._ranges)

    def declared_bounds(self) -> Bounds:
        """What is known of the input sizes before any node has had its say."""
        bounds = Bounds()
        for axis in self.axes.values():
            bounds.limit(axis.symbol, axis.lowest, float("inf") if axis.highest is None else axis.highest)
        return bounds

    def is_image_side(self, axis: Axis) -> bool:
        shape = self.shapes[axis.places[0].input] or ()
        return len(shape) == 4 and sum(not isinstance(dim, int) for dim in shape[1:]) > 1

    def size_named(self, declared_name: str) -> Dim | None:
        """The size that a name in the file stands for, if an input uses that name."""
        for info in self.infos.values():
            shape = self.shapes[info.name]
            if info.shape and shape and declared_name in info.shape and len(shape) == len(info.shape):
                return shape[info.shape.index(declared_name)]
        return None

    def _name_axes(self) -> dict[tuple[str, int], str]:
        """A Python identifier for each dynamic axis, so that a name such as `past + 1` is no formula."""
        dynamic = [
            (info.name, axis, dim)
            for info in self.infos.values()
            for axis, dim in enumerate(info.shape or ())
            if not isinstance(dim, int)
        ]
        by_declared: dict[str, str] = {}
        identifiers = {}
        # Names that are identifiers already go first, so that they never have to give way.
        for name, axis, dim in sorted(dynamic, key=lambda entry: not (entry[2] or "").isidentifier()):
            is_apart = self._shared_names is not None and dim not in self._shared_names
            if dim is None or dim not in by_declared or is_apart:
                identifiers[name, axis] = self._fresh_identifier(dim or f"{name}_dim{axis}")
            else:
                identifiers[name, axis] = by_declared[dim]
            if dim is not None:
                by_declared.setdefault(dim, identifiers[name, axis])
        return identifiers

    def _fresh_identifier(self, name: str) -> str:
        base = re.sub(r"\W+", "_", name[:80])
        base = base if base == name else base.strip("_")
        if not base.isidentifier() or keyword.iskeyword(base):
            base = "dim_" + re.sub(r"\W", "_", base, flags=re.ASCII)
        candidate, count = base, 1
        while candidate in self.taken_names:
            count += 1
            candidate = f"{base}_{count}"
        self.taken_names.add(candidate)
        return candidate

    def _read_dims(self, dims: Mapping[str, Any]) -> dict[str, SizeRange]:
        meanings: dict[str, set[str]] = {}
        for (name, axis), identifier in self._identifiers.items():
            declared = (self.infos[name].shape or ())[axis]
            for spelling in (identifier, declared):
                if isinstance(spelling, str):
                    meanings.setdefault(spelling, set()).add(identifier)
        ranges = {}
        for name, size in dims.items():
            if name not in meanings:
                raise UsageError(unknown_name("dynamic axis", name, meanings))
            ranges.update(dict.fromkeys(meanings[name], _checked_range(name, size)))
        return ranges

    def _sizes_from_shapes(self) -> dict[str, int]:
        """A shape given for one input also sizes the same axes of the others."""
        sizes: dict[str, int] = {}
        for name, shape in self._given.items():
            if len(shape) != len(self.infos[name].shape or ()):
                continue
            for axis, size in enumerate(shape):
                if (identifier := self._identifiers.get((name, axis))) is not None:
                    lowest, highest = self._ranges.get(identifier, (0, None))
                    if size < lowest or (highest is not None and size > highest):
                        raise UsageError(
                            f"the shape given for `{name}` contradicts the size given for `{identifier}`"
                        )
                    sizes.setdefault(identifier, size)
        return sizes

    def _shape(self, info: ValueInfo) -> Shape | None:
        given = self._given.get(info.name)
        if given is not None and info.shape is not None and (message := _contradiction(info, given)):
            self.contradictions.append(Contradiction(info.name, message))
            return None
        declared = info.shape if info.shape is not None or given is None else (None,) * len(given)
        if declared is None:
            return None
        batch_axis = _batch_axis(declared)
        shape = []
        for axis, dim in enumerate(declared):
            place = InputAxis(info.name, axis, axis == batch_axis, not isinstance(dim, int))
            size = given[axis] if given else dim if isinstance(dim, int) else self._dynamic_size(place, dim)
            shape.append(
                traced(size, Origin(OriginKind.INPUT, size, tensor=info.name, axis=axis, input_axis=place))
            )
        return tuple(shape)

    def _dynamic_size(self, place: InputAxis, declared_name: str | None) -> Dim:
        identifier = self._identifiers[place.input, place.axis]
        if identifier in self._sizes_by_name:
            return self._sizes_by_name[identifier]
        lowest, highest = self._ranges.get(identifier, (1, None))
        if lowest == highest:
            return lowest
        if identifier not in self.axes:
            named = identifier in self._ranges
            self.axes[identifier] = Axis(Symbol(identifier), declared_name, [], lowest, highest, named)
        self.axes[identifier].places.append(place)
        return of_atom(self.axes[identifier].symbol)


def ranges_first(graph: Graph, scenario: Scenario) -> Scenario:
    """The scenario in which a shape no longer fixes an axis that was also given a range."""
    if not scenario.shapes or not scenario.dims or Inputs(graph, scenario).contradictions:
        return scenario
    axes = Inputs(graph, Scenario(dims=scenario.dims)).axes.values()
    loosened = {place.input for axis in axes if axis.named_by_user for place in axis.places} & {
        *scenario.shapes
    }
    fixed = {
        axis.name: scenario.shapes[place.input][place.axis]
        for axis in axes
        for place in axis.places
        if place.input in loosened and not axis.named_by_user
    }
    shapes = {name: shape for name, shape in scenario.shapes.items() if name not in loosened}
    return Scenario(shapes, {**fixed, **scenario.dims}, scenario.values)


def _batch_axis(declared: Sequence[int | str | None]) -> int | None:
    for axis, dim in enumerate(declared):
        if isinstance(dim, str) and _BATCH_NAME.search(dim):
            return axis
    first = declared[0] if declared else None
    if not declared or (isinstance(first, str) and _OTHER_AXIS_NAME.search(first)):
        return None
    return 0 if len(declared) > 1 or not isinstance(first, int) else None


def _contradiction(info: ValueInfo, given: tuple[int, ...]) -> str | None:
    declared = info.shape or ()
    both = f"`{info.name}` is declared {format_shape(declared)}, but is given {format_shape(given)}"
    if len(given) != len(declared):
        return f"{both}: rank {len(given)} in place of {len(declared)}"
    for axis, (dim, size) in enumerate(zip(declared, given, strict=True)):
        if isinstance(dim, int) and dim != size:
            return f"{both}: axis {axis} is fixed at {dim}"
    return None


def _is_size(size: object) -> bool:
    return (
        isinstance(size, int | np.integer) and not isinstance(size, bool) and 0 <= int(size) <= _LARGEST_SIZE
    )


def _checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, Sequence | np.ndarray) or not all(map(_is_size, shape)):
        raise UsageError(
            f"the shape of `{name}` must be a list of sizes such as [1, 3, 224, 224], not {shape!r}"
        )
    return tuple(map(int, shape))


def _checked_range(name: str, size: Any) -> SizeRange:
    if _is_size(size):
        return int(size), int(size)
    if isinstance(size, Sequence) and not isinstance(size, str) and len(size) == 2 and _is_size(size[0]):
        if size[1] is None:
            return int(size[0]), None
        if _is_size(size[1]) and size[0] <= size[1]:
            return int(size[0]), int(size[1])
    raise UsageError(f"`{name}` must be a size or a range from lowest to highest, not {size!r}")


def _checked_value(info: ValueInfo, value: Any) -> np.ndarray[Any, Any]:
    problem = f"{value!r} is not a value for `{info.name}`, which is {info.dtype}{format_shape(info.shape)}"
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(problem) from error
    if array.dtype.kind not in ("U" if info.dtype == "string" else "biuf"):
        raise UsageError(problem)
    if info.dtype == "bool" or info.dtype in dtypes.INTEGERS:
        with np.errstate(invalid="ignore"):
            converted = array.astype(bool if info.dtype == "bool" else np.int64)
        if not np.array_equal(converted, array):
            raise UsageError(problem)
        array = converted
    elif info.dtype in dtypes.FLOATS:
        array = array.astype(np.float64)
    if info.shape is not None and array.ndim != len(info.shape):
        if array.ndim > len(info.shape) and array.size != 1:
            raise UsageError(problem)
        array = array.reshape((1,) * (len(info.shape) - array.ndim) + array.shape if info.shape else ())
    if info.shape is not None and _contradiction(info, array.shape):
        raise UsageError(problem)
    return array
