"""The stored value behind a tensor, however it was cast and reshaped on the way."""

import math
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Context, Facts, Tensor, dtypes

from .._flow import MOVES, made_by
from .._weights import Summary, summarise, weights_for

FLOAT16_MAX = 65504

_LONGEST_WAY = 16


class Constant(NamedTuple):
    name: str
    """The tensor that stores it."""
    dtype: str | None
    """The type that it is stored in."""
    stored: Summary
    values: Summary
    """What arrives, after any cast to float16."""


def constant_behind(context: Context, facts: Facts, check: str) -> Constant | None:
    """What a tensor holds, if that is fixed. `check` is listed as skipped if weights must not be read."""
    is_narrowed = False
    is_float = facts.dtype in dtypes.FLOATS
    for _ in range(_LONGEST_WAY):
        if facts.step is None or facts.step.operator not in MOVES or facts.step.operator == "Dropout":
            break
        is_narrowed |= facts.dtype == "float16"
        source = facts.step.input(0)
        if facts.dtype not in dtypes.FLOATS and source.dtype != facts.dtype:
            # A cast to integers changes values; inference has folded it if they are few.
            break
        facts = source
    stored = own_contents(context, facts, check)
    if stored is None:
        return None
    is_rounded = is_float and is_narrowed and facts.dtype != "float16"
    return Constant(facts.name, facts.dtype, stored, _in_float16(stored) if is_rounded else stored)


def own_contents(context: Context, facts: Facts, check: str) -> Summary | None:
    """The contents of an initializer, a constant or a fill, or of a small tensor that inference folded."""
    if facts.values is not None:
        numbers = [value for value in facts.values if isinstance(value, int | float)]
        return _summary_of(numbers) if len(numbers) == len(facts.values) else None
    attributes = facts.step.attributes if facts.step else {}
    tensor = facts.stored
    if made_by(facts) == "ConstantOfShape":
        fill = attributes.get("value")
        if not isinstance(fill, Tensor):
            return _summary_of([0.0])
        return None if fill.problem or fill.size != 1 else _summary_of(fill.array().reshape(-1).tolist())
    if tensor is None:
        is_list = made_by(facts) == "Constant" and facts.dtype == "float32"
        return _summary_of(list(attributes.get("value_floats", ()))) if is_list else None
    weights = weights_for(context, check)
    return weights.summary(tensor) if weights else None


def scalar_behind(context: Context, facts: Facts, check: str) -> float | None:
    """The one finite value that fills a tensor."""
    constant = constant_behind(context, facts, check)
    if constant is None or constant.values.nans or constant.values.infinities:
        return None
    return constant.values.lowest if constant.values.lowest == constant.values.highest else None


def _summary_of(numbers: list[float]) -> Summary | None:
    if len(numbers) == 1 and math.isfinite(only := numbers[0]):
        return Summary(1, only, only, abs(only))
    return summarise([np.array(numbers, np.float64)])


def _in_float16(summary: Summary) -> Summary:
    """Only the extremes are known, so an overflow counts as one infinity."""
    with np.errstate(over="ignore", under="ignore"):
        lowest, highest, nearest = np.array(summary[1:4], np.float64).astype(np.float16).tolist()
    return summary._replace(
        lowest=lowest,
        highest=highest,
        nearest_zero=nearest,
        positive_infinities=summary.positive_infinities + (highest == math.inf),
        negative_infinities=summary.negative_infinities + (lowest == -math.inf),
    )
