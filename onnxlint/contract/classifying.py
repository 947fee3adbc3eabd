"""Tells what kind of limit a condition sets."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from onnxlint.contract.clauses import ClauseKind
from onnxlint.contract.search import Point
from onnxlint.contract.sizes import Integers, Sizes
from onnxlint.inference.conditions import Predicate
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.origins import origin_of
from onnxlint.inference.requirements import Requirement

_SEPARATION_SAMPLES = 8192
_FEWEST_SEPARABLE = 16


def is_separable(condition: Predicate, sizes: Mapping[str, Sizes], lines: Mapping[str, Sizes]) -> bool:
    """Whether a relation is really one condition for each axis, as in `h * w == (h // 2 * 2) * ...`."""
    if any(len(line.values) < _FEWEST_SEPARABLE for line in lines.values()):
        return False
    for source in (sizes, lines):
        values = {name: source[name].values for name in lines}
        sample = {name: values[name][_scattered(len(values[name]), seed)] for seed, name in enumerate(lines)}
        expected = np.logical_and.reduce([line.admits(sample[name]) for name, line in lines.items()])
        if (Evaluator(sample).condition(condition) != expected).any():
            return False
    return True


def kind_of(before: Sizes, after: Sizes, requirement: Requirement) -> ClauseKind:
    removed = before.values[~after.admits(before.values)]
    is_finite = after.is_bounded or not after.goes_on
    if is_finite and _meets_a_given_size(requirement):
        return ClauseKind.FOLLOWS
    if is_finite and meets_a_constant(requirement) and not _is_a_prefix(before, after):
        return ClauseKind.PINNED
    if len(after.values) == 1 and (after.is_bounded or meets_a_constant(requirement)):
        # A window asks for no one size, so what it leaves was not baked in.
        return ClauseKind.GAPS if "windows" in requirement.operands else ClauseKind.PINNED
    if removed[0] > after.values[-1]:
        return ClauseKind.MAXIMUM
    if after.pattern and removed[-1] < after.pattern.lowest:
        return ClauseKind.MINIMUM
    return ClauseKind.MINIMUM if removed[-1] < after.values[0] else ClauseKind.GAPS


def gaps_along_one_axis(lines: Mapping[str, Sizes], before: Mapping[str, Sizes], point: Point) -> str | None:
    for name, line in reversed(list(lines.items())):
        if line.has_gaps and len(line.values) > _FEWEST_SEPARABLE and not before[name].has_gaps:
            others = " and ".join(f"{other} = {point[other]}" for other in lines if other != name)
            return f"at {others}, {line.describe(name)}"
    return None


def _is_a_prefix(before: Sizes, after: Sizes) -> bool:
    """Many sizes that all work from the smallest on are a maximum, even if an equality sets it."""
    return len(after.values) > 2 and after.values[-1] == before.values[len(after.values) - 1]


def meets_a_constant(requirement: Requirement) -> bool:
    """Whether it holds a dynamic size against a fixed one."""
    sides = [requirement.operands.get(side) for side in ("left", "right")]
    return None not in sides and sum(isinstance(side, int) for side in sides) == 1


def _meets_a_given_size(requirement: Requirement) -> bool:
    """Whether the fixed size is that of another dynamic axis, which the user has fixed."""
    sides = [requirement.operands.get(side) for side in ("left", "right")]
    origins = [origin_of(side) for side in sides if isinstance(side, int)]
    axes = (origin.input_axis for origin in origins if origin and isinstance(origin.trail()[0].size, int))
    return meets_a_constant(requirement) and any(axis and axis.is_dynamic for axis in axes)


@lru_cache(maxsize=32)
def _scattered(count: int, seed: int) -> Integers:
    """A fixed pseudo-random sample of positions that favours the first and reaches the last."""
    noise = (np.arange(_SEPARATION_SAMPLES) * math.sqrt(2 + 3 * seed + (seed > 0) * 0.1)) % 1
    positions: Integers = (count**noise).astype(int) - 1
    return positions
