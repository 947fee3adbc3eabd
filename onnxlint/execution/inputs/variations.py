"""Other values at the same sizes, at which an export that agrees on its example may not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from onnxlint.dataflow.ordinary import Role, role_of
from onnxlint.dataflow.uses import uses_of
from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.inputs.awkward import SILENT, Awkward, awkward_inputs
from onnxlint.execution.inputs.exploration import Case
from onnxlint.graph import dtypes
from onnxlint.graph.tensors import Array

_LOUDER = 8
_PIXEL_LEVELS = 255
_MISSING_SHARE = 0.3


def is_classical(case: Case) -> bool:
    return any(node.domain == "ai.onnx.ml" for node in case.trial.analysis.model.nodes)


def variations(case: Case, *, may_rescale: bool) -> Iterator[Awkward]:
    """Silence is left out: a norm of nothing amplifies rounding, differently on each side."""
    random = np.random.default_rng(0)
    free = {
        n: v
        for n, v in case.inputs.items()
        if isinstance(v, np.ndarray) and v.size and n not in case.trial.supplied
    }
    floats = {
        name: v
        for name, v in free.items()
        if type_name(v) in dtypes.FLOATS and v.ndim and not role_of(name, None)
    }
    yield from (item for item in awkward_inputs(case.trial, case.inputs) if item.state != SILENT)
    images = {name: array for name, array in floats.items() if _is_image(array)}
    found = {
        "scaled as pixels, from 0 to 255": {
            name: _uniform(array, _PIXEL_LEVELS, random) for name, array in images.items()
        },
        "scaled from 0 to 1": {name: _uniform(array, 1, random) for name, array in images.items()},
        f"{_LOUDER} times as large": {
            name: array * array.dtype.type(_LOUDER) for name, array in floats.items()
        },
    }
    found = found if may_rescale else {}
    found["padded on the right"] = {
        name: _padded(array) for name, array in free.items() if _masks_images(name, array)
    }
    if is_classical(case):
        found["missing some values"] = {
            name: np.where(random.random(array.shape) < _MISSING_SHARE, array.dtype.type(np.nan), array)
            for name, array in floats.items()
        }
        categories = {name: _each_category(case, name, array) for name, array in free.items()}
        found["set to each known category"] = {
            name: array for name, array in categories.items() if array is not None
        }
    yield from (Awkward(state, changed) for state, changed in found.items() if changed)


def varied(case: Case, variation: Awkward) -> Case:
    return case._replace(inputs={**case.inputs, **variation.changed})


def _is_image(array: Array) -> bool:
    return array.ndim == 4 and bool({1, 3} & {array.shape[1], array.shape[-1]})


def _masks_images(name: str, array: Array) -> bool:
    return (
        role_of(name, type_name(array)) == Role.MASK
        and array.ndim == 3
        and array.shape[2] > 1
        and bool(array.all())
    )


def _padded(mask: Array) -> Array:
    """Only the first sample, as in a batch of images of several widths."""
    padded = mask.copy()
    padded[0, :, -(mask.shape[2] // 2) :] = 0
    return padded


def _uniform(like: Array, top: int, random: np.random.Generator) -> Array:
    return (random.random(like.shape) * top).astype(like.dtype)


def _each_category(case: Case, name: str, array: Array) -> Array | None:
    """A column goes through the vocabulary that holds all of its present values."""
    vocabularies = [use.words for use in uses_of(case.trial.inference, name) if use.words]
    table = array.reshape(len(array), -1).copy()
    for column in range(table.shape[1]):
        present = set(table[:, column].tolist())
        if words := next((words for words in vocabularies if present <= set(words)), None):
            table[:, column] = np.resize(np.roll(np.array(words, array.dtype), column), len(table))
    return None if np.array_equal(table.reshape(array.shape), array) else table.reshape(array.shape)
