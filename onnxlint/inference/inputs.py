"""The model's inputs as inference sees them: a symbol for each dynamic axis, narrowed by the user."""

from __future__ import annotations

import copy
import keyword
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from onnxlint.errors import UsageError
from onnxlint.graph import Graph, ValueInfo
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Condition, Predicate, all_of, at_least, at_most, conjuncts
from onnxlint.inference.dims import Dim, Shape, Symbol, of_atom, symbols_of
from onnxlint.inference.origins import InputAxis, Origin, OriginKind, traced
from onnxlint.inference.premises import Premise, definitions_in, spelled_by
from onnxlint.inference.scenario import (
    Scenario,
    SizeRange,
    checked_range,
    checked_shape,
    checked_value,
    contradiction,
)
from onnxlint.text import unknown_name

_BATCH_NAME = re.compile(r"batch|^(n|b|bs|bsz|nb)$", re.IGNORECASE)
_OTHER_AXIS_NAME = re.compile(r"seq|time|step|len|frame|token|height|width|sample|^(t|h|w|l)$", re.IGNORECASE)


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

    def size_in(self, shapes: Mapping[str, tuple[int, ...]]) -> int:
        return shapes[self.places[0].input][self.places[0].axis]


class Contradiction(NamedTuple):
    """A given shape that the model's signature rules out."""

    input: str
    message: str


class Inputs:
    """With `share_names` off, axes of one name are told apart as the runtime does, unless `dims` names it."""

    def __init__(self, graph: Graph, scenario: Scenario, *, share_names: bool = True) -> None:
        self.infos = {info.name: info for info in graph.required_inputs}
        self.axes: dict[str, Axis] = {}
        self.shapes: MutableMapping[str, Shape | None] = {}
        self.contradictions: list[Contradiction] = []
        self.taken_names = {"min", "max"}
        self._shared_names = None if share_names else {*scenario.dims}
        feedable = {info.name: info for info in graph.inputs}
        for name in (*scenario.shapes, *scenario.values):
            if name not in feedable:
                raise UsageError(unknown_name("input", name, self.infos))
            self.infos[name] = feedable[name]
        self.values = {
            name: checked_value(self.infos[name], value) for name, value in scenario.values.items()
        }
        self._given = {name: value.shape for name, value in self.values.items()}
        for name, shape in scenario.shapes.items():
            checked = checked_shape(name, shape)
            if self._given.setdefault(name, checked) != checked:
                raise UsageError(f"the value given for `{name}` does not have the shape given for it")
        self._identifiers = self._name_axes()
        self._meanings = self._identifiers_by_spelling()
        self._ranges = self._read_dims(scenario.dims)
        self._sizes_by_name: dict[str, Dim] = {**self._sizes_from_shapes()}
        self._read_shapes()
        self.premises: list[Premise] = []
        """The relations that narrow the sizes: those given, and those that the names of ranged axes spell."""
        self.assumed: list[Predicate] = []
        """What is left of them where no axis could be defined by others."""
        if (scenario.assume or self._ranges) and not self.contradictions:
            self._narrow([Premise(text) for text in scenario.assume])

    @property
    def user_named_sizes(self) -> bool:
        return bool(self._given or self._ranges or self.premises)

    def declared_bounds(self) -> Bounds:
        """What is known of the input sizes before any node has had its say."""
        bounds = Bounds()
        for axis in self.axes.values():
            bounds.limit(axis.symbol, axis.lowest, float("inf") if axis.highest is None else axis.highest)
        bounds.learn(all_of(*self.assumed))
        return bounds

    def reshaped(self, shapes: Mapping[str, tuple[int, ...]]) -> Inputs:
        """Where every shape was given: the same, with other shapes for a few inputs."""
        other = copy.copy(self)
        other._given, other.contradictions = dict(shapes), []
        other.shapes = ChainMap({name: other._shape(self.infos[name]) for name in shapes}, self.shapes)
        return other

    def unmet_premises(self) -> UsageError:
        texts = " and ".join(repr(premise.text) for premise in self.premises)
        return UsageError(f"none of the given sizes meets the assumption {texts}")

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

    def _read_shapes(self) -> None:
        self.axes.clear()
        for info in self.infos.values():
            self.shapes[info.name] = self._shape(info)

    def _narrow(self, given: list[Premise]) -> None:
        for name in (name for premise in given for name in premise.names if name not in self._meanings):
            raise UsageError(unknown_name("dynamic axis", name, self._meanings))
        self.premises = [*given, *self._spelled_premises(given)]
        ranges: list[Condition] = []
        defining: set[Symbol] = set()
        for premise in self.premises:
            mentioned = (self.axes.get(self._meanings[name][0]) for name in premise.names)
            free = [axis.name for axis in mentioned if axis and axis.symbol not in defining]
            for name, size in definitions_in(premise.at(self._sizes()), free):
                axis = self.axes[name]
                # Otherwise a range that the user named would turn into one that they left open.
                if not axis.named_by_user or all(self.axes[s.text].named_by_user for s in symbols_of(size)):
                    ranges += [
                        at_least(size, axis.lowest),
                        axis.highest is None or at_most(size, axis.highest),
                    ]
                    defining |= symbols_of(size)
                    self._sizes_by_name[name] = size
                    self._read_shapes()
                    break
        sizes = self._sizes()
        left = self.declared_bounds().simplify(all_of(*ranges, *(p.at(sizes) for p in self.premises)))
        if left is False:
            raise self.unmet_premises()
        self.assumed = [] if isinstance(left, bool) else list(conjuncts(left))

    def _spelled_premises(self, given: list[Premise]) -> Iterator[Premise]:
        """Ranges on `past`, `seq` and `past + seq` mean the sizes that add up. Elsewhere such a name may lie."""
        mentioned = [{self._meanings[name][0] for name in premise.names} for premise in given]
        related = {name for names in mentioned if len(names) > 1 for name in names}
        bounded = {name for names in mentioned if len(names) == 1 for name in names}
        ranged = {*self._ranges, *bounded}
        for name, identifiers in self._meanings.items():
            premise = None if identifiers[0] in related else spelled_by(name)
            if premise is None or not all(item in self._meanings for item in premise.names):
                continue
            # A bound does as a range would, except for a name like `past + 1`, which often lies.
            if identifiers[0] in bounded and len(premise.names) <= 2:
                continue
            axes = [self.axes.get(self._meanings[item][0]) for item in premise.names]
            if len(axes) > 1 and any(axes) and all(axis is None or axis.name in ranged for axis in axes):
                try:
                    holds = self.declared_bounds().holds(premise.at(self._sizes()))
                except UsageError:
                    # It divides by 0, so it is no formula for these sizes.
                    continue
                if holds is None:
                    yield premise

    def _sizes(self) -> dict[str, Dim]:
        """The size of each dynamic axis, by every spelling."""
        sizes = {
            identifier: (self.shapes[name] or ())[axis]
            for (name, axis), identifier in reversed(self._identifiers.items())
        }
        return {spelling: sizes[identifiers[0]] for spelling, identifiers in self._meanings.items()}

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

    def _identifiers_by_spelling(self) -> dict[str, list[str]]:
        meanings: dict[str, list[str]] = {}
        for (name, axis), identifier in self._identifiers.items():
            declared = (self.infos[name].shape or ())[axis]
            for spelling in (identifier, declared):
                if isinstance(spelling, str):
                    meanings.setdefault(spelling, []).append(identifier)
        return meanings

    def _read_dims(self, dims: Mapping[str, Any]) -> dict[str, SizeRange]:
        ranges = {}
        for name, size in dims.items():
            if name not in self._meanings:
                raise UsageError(unknown_name("dynamic axis", name, self._meanings))
            ranges.update(dict.fromkeys(self._meanings[name], checked_range(name, size)))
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
        if given is not None and info.shape is not None and (message := contradiction(info, given)):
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
    return replace(scenario, shapes=shapes, dims={**fixed, **scenario.dims})


def fixed_at(scenario: Scenario, axes: Mapping[str, Axis], sizes: Mapping[str, int]) -> Scenario:
    """The scenario in which some axes have one size, whichever spelling it had named them by."""
    spellings = {spelling for name in sizes for spelling in (name, axes[name].declared_name)}
    others = {name: size for name, size in scenario.dims.items() if name not in spellings}
    return replace(scenario, dims={**others, **sizes})


def is_extent_name(name: str) -> bool:
    """Whether it speaks of a length, a time or the side of an image, other than that of a decoder's cache."""
    return bool(_OTHER_AXIS_NAME.search(name)) and not re.search("past|cache|total", name, re.IGNORECASE)


def is_batch_name(name: str) -> bool:
    return bool(_BATCH_NAME.search(name))


def _batch_axis(declared: Sequence[int | str | None]) -> int | None:
    for axis, dim in enumerate(declared):
        if isinstance(dim, str) and is_batch_name(dim):
            return axis
    first = declared[0] if declared else None
    if not declared or (isinstance(first, str) and _OTHER_AXIS_NAME.search(first)):
        return None
    return 0 if len(declared) > 1 or not isinstance(first, int) else None
