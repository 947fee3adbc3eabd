"""Makes up seeded inputs that suit their use."""

from __future__ import annotations

import math
import re
import zlib
from typing import Any

import numpy as np

from onnxlint import limits
from onnxlint.dataflow.ordinary import Role, first_position, role_of
from onnxlint.dataflow.uses import Use, UseKind, uses_of
from onnxlint.execution.inputs.arrays import numpy_type
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.process import CannotRun
from onnxlint.graph import ValueKind, ValueType, dtypes
from onnxlint.graph.tensors import Array
from onnxlint.text import format_bytes

_CONTROL_ELEMENTS = 8
_CONTAINER_ITEMS = 2
_CONTAINED_SIZE = 4
_WORDS = ("1", "2", "3")
_LENGTH = re.compile(r"length|(^|[\W_]|seq)lens?([\W_]|$)", re.IGNORECASE)
_SAMPLE_RATE = re.compile(r"^(sr|sampl(e|ing)_?rate)$", re.IGNORECASE)
_IMAGE_SIZE = re.compile(r"(im|img|image|orig|target).*(size|shape)", re.IGNORECASE)


def inputs_for(trial: Trial, *, plain: bool = False, seed: int = 0) -> dict[str, Any]:
    """A value for every input. `plain` keeps to the tamest: positive floats, the first index, low positions."""
    infos = trial.analysis.inference.inputs.infos
    wanted = {name: info.type for name, info in infos.items() if name not in trial.supplied}
    size = sum(_bytes_needed(kind, trial.shapes.get(name)) for name, kind in wanted.items())
    if size > limits.GENERATED_BYTES:
        limit = f"the limit for generated inputs is {format_bytes(limits.GENERATED_BYTES)}"
        raise CannotRun(f"the inputs would take {format_bytes(size)}, and {limit}; supply them with `--feed`")
    inputs = dict(trial.supplied)
    for name, kind in wanted.items():
        inputs[name] = _Generator(trial, name, plain, seed).value(kind, trial.shapes.get(name))
    return inputs


def is_length(trial: Trial, name: str) -> bool:
    """Whether an input says how long or how large another is, so that it must follow that one's size."""
    facts = trial.analysis.inference.main.facts.get(name)
    if facts is None or facts.dtype not in dtypes.INTEGERS:
        return False
    uses = uses_of(trial.inference, name)
    return bool(_LENGTH.search(name) or _IMAGE_SIZE.search(name)) or any(
        use.kind == UseKind.LENGTH for use in uses
    )


def _bytes_needed(kind: ValueType | None, shape: tuple[int, ...] | None) -> int:
    if kind is not None and kind.kind != ValueKind.TENSOR:
        return _CONTAINER_ITEMS * _bytes_needed(kind.element, _contained_shape(kind.element))
    width = (dtypes.bits(kind.dtype or "") if kind else None) or 64
    # An empty tensor with an enormous axis is as much trouble as a full one.
    return math.prod(size or 1 for size in shape or ()) * width // 8


def _contained_shape(kind: ValueType | None) -> tuple[int, ...]:
    shape = kind.shape if kind and kind.shape is not None else (None,)
    return tuple(size if isinstance(size, int) else _CONTAINED_SIZE for size in shape)


class _Generator:
    def __init__(self, trial: Trial, name: str, plain: bool, seed: int) -> None:
        self._trial = trial
        self._name = name
        self._plain = plain
        self._random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._others = [shape for other, shape in trial.shapes.items() if other != name]

    def value(self, kind: ValueType | None, shape: tuple[int, ...] | None) -> Any:
        match kind:
            case ValueType(ValueKind.TENSOR, str(dtype)) if (dtypes.bits(dtype) or 8) >= 8:
                if shape is None:
                    raise CannotRun(f"`{self._name}` has no declared shape; give one with `--shape`")
                return np.asarray(self._tensor(dtype, shape)).astype(numpy_type(dtype), copy=False)
            case ValueType(ValueKind.OPTIONAL, element=element):
                return self.value(element, _contained_shape(element))
            case ValueType(ValueKind.SEQUENCE, element=element):
                return [self.value(element, _contained_shape(element)) for _ in range(_CONTAINER_ITEMS)]
            case ValueType(ValueKind.MAP, key, element=ValueType(ValueKind.TENSOR, dtype)):
                keys = self._words()[:_CONTAINER_ITEMS] if key == "string" else range(_CONTAINER_ITEMS)
                return dict.fromkeys(keys, "1" if dtype == "string" else 1.0 if dtype in dtypes.FLOATS else 1)
        raise CannotRun(f"no value of the type of `{self._name}` can be generated; supply it with `--feed`")

    def _tensor(self, dtype: str, shape: tuple[int, ...]) -> Array:
        if self._name in self._trial.switches:
            return np.full(shape, self._trial.switches[self._name])
        if dtype == "string":
            words = np.array(self._words(), object)
            return np.asarray(words[self._random.integers(len(words), size=shape)], object)
        role = role_of(self._name, dtype)
        if role in (Role.MASK, Role.PADDING_MASK):
            mask = np.full(shape, role == Role.MASK)
            if self._plain and self._counts_positions():
                mask[..., 1:] = role != Role.MASK
            return mask
        if dtype == "bool":
            return np.ones(shape, bool) if self._plain else self._random.integers(2, size=shape, dtype=bool)
        uses = [
            use for use in self._uses() if use.kind not in (UseKind.WORDS, UseKind.CATEGORIES, UseKind.MARKER)
        ]
        if role == Role.POSITIONS:
            return self._positions(shape, uses)
        if uses and (dtype in dtypes.INTEGERS or not self._is_control(shape)):
            return self._indices(dtype, shape, uses)
        return self._integers(dtype, shape) if dtype in dtypes.INTEGERS else self._floats(shape)

    def _floats(self, shape: tuple[int, ...]) -> Array:
        if self._is_control(shape):
            return np.ones(shape, np.float32)
        if self._plain:
            return self._random.random(shape, np.float32) / 2 + 0.25
        return self._random.standard_normal(shape, np.float32)

    def _is_control(self, shape: tuple[int, ...]) -> bool:
        """A speed, a scale or a threshold: a few numbers of fixed count, beside the real data."""
        declared = self._trial.analysis.inference.inputs.infos[self._name].shape or ()
        if len(shape) > 1 or math.prod(shape) > _CONTROL_ELEMENTS or declared != shape:
            return False
        return self._plain or any(len(other) > len(shape) for other in self._others)

    def _indices(self, dtype: str, shape: tuple[int, ...], uses: list[Use]) -> Array:
        if lengths := [use.bound for use in uses if use.kind == UseKind.LENGTH]:
            return np.full(shape, min(lengths))
        largest = np.iinfo(dtype).max if dtype in dtypes.INTEGERS else 2**11
        bound = max(1, min(largest, *(use.bound for use in uses)))
        if any(use.kind == UseKind.SLOT for use in uses):
            return np.arange(math.prod(shape)).reshape(shape) % bound
        indices = np.zeros(shape, np.int64) if self._plain else self._random.integers(bound, size=shape)
        if self._counts_positions():
            # Padding would not count, and so hide a sequence that is too long.
            markers = {use.bound for use in self._uses() if use.kind == UseKind.MARKER}
            if self._plain and markers:
                return np.where(np.arange(shape[-1]) > 0, min(markers), indices)
            token = next((token for token in range(bound) if token not in markers), 0)
            indices = np.where(np.isin(indices, list(markers)), token, indices)
        return indices

    def _positions(self, shape: tuple[int, ...], uses: list[Use]) -> Array:
        """They count up as a caller's would, also past the end of a table of positions; plain ones stay inside."""
        first = first_position(self._trial.inference.inputs, shape[-1]) if shape else 0
        positions: Array = np.broadcast_to(np.arange(shape[-1]) if shape else 0, shape) + (
            first if isinstance(first, int) else 0
        )
        is_true = self._counts_positions() and not self._plain
        return positions if is_true or not uses else positions % max(1, min(use.bound for use in uses))

    def _counts_positions(self) -> bool:
        requirements = self._trial.analysis.contract.position_requirements
        return any(self._name in item.operands["inputs"] for item in requirements)

    def _integers(self, dtype: str, shape: tuple[int, ...]) -> Array:
        data = [other for other in self._others if len(other) > 1]
        if _SAMPLE_RATE.search(self._name):
            return np.full(shape, 16_000)
        if _LENGTH.search(self._name) and data and not self._plain:
            return np.full(shape, self._sequence_length(data))
        if _IMAGE_SIZE.search(self._name) and shape[-1:] == (2,) and data:
            return np.broadcast_to(max(data, key=len)[-2:], shape).copy()
        if len(shape) < 2:
            return np.full(shape, not self._plain)
        if dtypes.bits(dtype) == 8:
            return self._random.integers(np.iinfo(dtype).max, size=shape, dtype=np.uint8)
        return np.zeros(shape, np.int8) if self._plain else self._random.integers(2, size=shape)

    def _sequence_length(self, data: list[tuple[int, ...]]) -> int:
        """The first dynamic axis, batch aside, of the input whose name is most like this one's."""
        infos = self._trial.analysis.inference.inputs.infos
        names = [name for name, shape in self._trial.shapes.items() if len(shape) > 1 and name != self._name]
        for name in sorted(names, key=lambda name: not self._name.startswith(name)):
            for dim, size in zip(infos[name].shape or (), self._trial.shapes[name], strict=False):
                if not isinstance(dim, int) and dim not in (infos[self._name].shape or ())[:1]:
                    return size
        return data[0][1]

    def _words(self) -> tuple[str, ...]:
        return next((use.words for use in self._uses() if use.kind == UseKind.WORDS), _WORDS)

    def _uses(self) -> list[Use]:
        return uses_of(self._trial.inference, self._name)
