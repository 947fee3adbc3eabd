"""Pairs the rows of two lists of detections, in whatever order they come."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import numpy as np

from onnxlint.execution.comparison.differences import Tolerance, allowed_error, is_float
from onnxlint.graph.tensors import Array

_GLANCED_COLUMNS = 8


def unpaired_share(
    name: str,
    actual: Mapping[str, Array],
    reference: Mapping[str, Array],
    tolerance: Tolerance,
    axes: Collection[int],
) -> float:
    """Of an output's rows, along whichever of these axes pairs the most.

    The other outputs that have as many rows are further columns, so that a label must stay with its box.
    """
    shares = []
    for axis in axes:
        leading = actual[name].shape[: axis + 1], reference[name].shape[: axis + 1]
        names = [
            other
            for other in reference
            if (actual[other].shape[: axis + 1], reference[other].shape[: axis + 1]) == leading
            and actual[other].shape[axis + 1 :] == reference[other].shape[axis + 1 :]
        ]
        if name in names and leading[0][:-1] == leading[1][:-1]:
            left, right = ([_rows(side[other], axis) for other in names] for side in (actual, reference))
            allowed = [_allowance(reference[other], tolerance) for other in names]
            shares.append(
                _unpaired(
                    *(np.concatenate(side, -1) for side in (left, right, [_rows(a, axis) for a in allowed]))
                )
            )
    return min(shares, default=1.0)


def _rows(array: Array, axis: int) -> Array:
    """As [lists, rows, columns]."""
    shape = math.prod(array.shape[:axis]), array.shape[axis], math.prod(array.shape[axis + 1 :])
    return array.astype(np.float64).reshape(shape)


def _allowance(reference: Array, tolerance: Tolerance) -> Array:
    return allowed_error(reference, tolerance) if is_float(reference) else np.zeros(reference.shape)


def _unpaired(actual: Array, reference: Array, allowed: Array) -> float:
    count = max(actual.shape[1], reference.shape[1]) * len(reference)
    return 1 - sum(map(_pairs, actual, reference, allowed)) / count if count else 0.0


def _pairs(actual: Array, reference: Array, allowed: Array) -> int:
    shared = min(len(actual), len(reference))
    in_place = np.flatnonzero(_are_close(actual[:shared], reference[:shared], allowed[:shared]))
    free = np.setdiff1d(np.arange(len(actual)), in_place)
    glance = slice(None, None, max(1, actual.shape[1] // _GLANCED_COLUMNS))
    glanced = actual[:, glance]
    for row in np.setdiff1d(np.arange(len(reference)), in_place):
        likely = free[_are_close(glanced[free], reference[row, glance], allowed[row, glance])]
        close = likely[_are_close(actual[likely], reference[row], allowed[row])]
        if close.size:
            nearest = np.nan_to_num(np.abs(actual[close] - reference[row])).sum(-1).argmin()
            free = free[free != close[nearest]]
    return len(actual) - len(free)


def _are_close(rows: Array, others: Array, allowed: Array) -> Array:
    with np.errstate(invalid="ignore"):
        are_same = (rows == others) | (np.isnan(rows) & np.isnan(others))
        return np.asarray((are_same | (np.abs(rows - others) <= allowed)).all(-1))
