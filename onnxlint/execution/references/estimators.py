"""A scikit-learn estimator as a function of a model's inputs, which hold its table whole or column by column."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxlint.execution.inputs.feeds import input_name
from onnxlint.graph.tensors import Array


def as_function(estimator: Any) -> Callable[..., Any] | None:
    """None unless it is an estimator."""
    names = [name for name in ("predict", "predict_proba") if hasattr(estimator, name)]
    if not names and not hasattr(estimator, "transform"):
        return None

    def call(**inputs: Array) -> list[Any]:
        table = _table(inputs, list(getattr(estimator, "feature_names_in_", ())))
        return [getattr(estimator, name)(table) for name in names or ["transform"]]

    return call


def _table(inputs: Mapping[str, Array], features: list[str]) -> Any:
    arrays = list(inputs.values())
    columns = [column for array in arrays for column in (array.T if array.ndim == 2 else [array])]
    # An estimator that was fitted on a data frame may pick its columns by name.
    if features and "pandas" in sys.modules:
        known = {input_name(feature): feature for feature in features}
        is_named = len(columns) == len(inputs) and all(input_name(name) in known for name in inputs)
        names = [known[input_name(name)] for name in inputs] if is_named else features
        if len(names) == len(columns):
            named = dict(zip(names, columns, strict=True))
            return sys.modules["pandas"].DataFrame({name: named[name] for name in features if name in named})
    return arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
