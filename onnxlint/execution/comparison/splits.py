"""Whether rounding decides the way that a row takes through a forest.

A tree splits halfway between two values that it saw, say 3 and 5. Once they are scaled, a 4 falls on either side.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxlint.graph.tensors import Array
from onnxlint.inference.facts import Step

FORESTS = ("ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.TreeEnsembleRegressor")

# Scaling a feature that lies far from zero, such as a year, costs a few digits.
_MARGIN = 2e-5
_LEAF = "LEAF"
_TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}


class Forest:
    def __init__(self, step: Step) -> None:
        def column(name: str) -> list[Any]:
            return list(step.attributes.get(f"nodes_{name}", ()))

        trees, self._features, self._thresholds = column("treeids"), column("featureids"), column("values")
        places = {key: index for index, key in enumerate(zip(trees, column("nodeids"), strict=True))}
        self._modes, self._missing_is_true = column("modes"), column("missing_value_tracks_true")
        self._next = [
            [places.get(key) for key in zip(trees, column(name), strict=True)]
            for name in ("falsenodeids", "truenodeids")
        ]
        # Thresholds that are stored as a tensor are doubles, which leave rounding no say.
        firsts = {tree: index for index, tree in reversed(list(enumerate(trees)))}
        self._roots = list(firsts.values()) if self._thresholds else []
        sizes = np.abs(np.nan_to_num(np.array(self._thresholds, np.float64), posinf=0, neginf=0))
        features = np.array(self._features[: len(sizes)], np.int64)
        counts = np.bincount(features, [mode != _LEAF for mode in self._modes[: len(sizes)]])
        self._margins = _MARGIN * np.maximum(
            sizes, (np.bincount(features, sizes) / np.maximum(counts, 1))[features]
        )

    def is_close_call(self, row: Array) -> bool:
        return any(
            abs(row[self._features[node]] - self._thresholds[node]) <= self._margins[node]
            for root in self._roots
            for node in self._path(root, row)
            if self._modes[node] not in ("BRANCH_EQ", "BRANCH_NEQ")
        )

    def _path(self, node: int | None, row: Array) -> Iterable[int]:
        while node is not None and self._modes[node] in _TESTS:
            yield node
            value = row[self._features[node]]
            is_missing = bool(np.isnan(value) and self._missing_is_true and self._missing_is_true[node])
            node = self._next[is_missing or bool(_TESTS[self._modes[node]](value, self._thresholds[node]))][
                node
            ]
