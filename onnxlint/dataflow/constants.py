"""The one answer to "is this tensor constant, and what does it hold?"."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxlint import limits
from onnxlint.dataflow.evaluation import NATIVE_TYPES, evaluate, operands_to_evaluate
from onnxlint.dataflow.solver import Solver
from onnxlint.dataflow.weights import Summary, summarise, summarise_stored
from onnxlint.graph import Tensor, dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference.constants import fill_value
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait


class Constant(NamedTuple):
    name: str
    """The tensor that stores or computes it, before it is merely moved and cast."""
    stored: Summary
    values: Summary
    """What arrives, after any cast to float16."""


class Constants:
    """`may_read` is asked before a weight is read, and `on_too_large` is told when the limit is reached."""

    def __init__(
        self, solver: Solver, may_read: Callable[[], bool], on_too_large: Callable[[], object]
    ) -> None:
        self._solver = solver
        self._may_read = may_read
        self._on_too_large = on_too_large
        self._summaries: dict[Tensor, Summary | None] = {}
        self.refill()

    def refill(self) -> None:
        self._arrays: dict[Facts, Array | None] = {}
        self._elements_left = limits.EVALUATED_ELEMENTS

    def constant(self, facts: Facts) -> Constant | None:
        source = self._solver.trace(facts, _kept_from, _kept_from)
        stored = self.contents(source)
        if stored is None:
            return None
        narrow = self._solver.trace(facts, _wide_from, _wide_from)
        is_rounded = facts.dtype in dtypes.FLOATS and narrow.dtype == "float16" and source.dtype != "float16"
        return Constant(source.name, stored, _in_float16(stored) if is_rounded else stored)

    def contents(self, facts: Facts) -> Summary | None:
        if (numbers := _numbers(facts)) is not None:
            return _summary_of(numbers)
        if facts.stored is not None:
            return self.summary(facts.stored)
        array = self.array(facts)
        return None if array is None else summarise([array.astype(np.float64).reshape(-1)])

    def summary(self, tensor: Tensor) -> Summary | None:
        """None if the tensor is empty, unreadable, or holds no real numbers. Each is read once, in chunks."""
        if not self._may_read():
            return None
        if tensor not in self._summaries:
            self._summaries[tensor] = summarise_stored(tensor) if _is_real(tensor) else None
        return self._summaries[tensor]

    def array(self, facts: Facts) -> Array | None:
        known, pending = self._arrays, [facts]
        while pending:
            self._solver.spend()
            current = pending[-1]
            step = current.step
            is_computed = step and current.stored is None and _numbers(current) is None
            operands = (
                operands_to_evaluate(step) if step and is_computed and current is step.output() else None
            )
            if current in known:
                pending.pop()
            elif step is None or not operands:
                known[current] = self._given(current)
            elif any(known[item] is None for item in operands if item in known):
                known[current] = None
            elif waiting := [item for item in operands if item not in known]:
                # The smallest first: a weight need not be read if its index is unknown.
                pending.append(min(waiting, key=lambda item: item.stored.size if item.stored else 0))
            else:
                arrays = [array for item in operands if (array := known[item]) is not None]
                size = (
                    1
                    if all(array.size == 1 for array in arrays) and step.is_a(Trait.MOVES, Trait.ELEMENTWISE)
                    else None
                )
                size = size or current.static_size or math.prod(array.size for array in arrays)
                known[current] = evaluate(step, arrays) if self._affords(size) else None
        return known[facts]

    def _given(self, facts: Facts) -> Array | None:
        if (numbers := _numbers(facts)) is not None:
            array = np.array(numbers, facts.dtype if facts.dtype in NATIVE_TYPES else np.float64)
            return array.reshape(facts.static_shape or ()) if array.size == facts.static_size else array
        tensor = facts.stored
        if tensor is None or tensor.problem or not (_is_real(tensor) or tensor.dtype == "bool"):
            return None
        return tensor.array() if self._may_read() and self._affords(tensor.size) else None

    def _affords(self, elements: int) -> bool:
        if elements > self._elements_left:
            self._on_too_large()
            return False
        self._elements_left -= elements
        return True


def _kept_from(step: Step, result: Facts) -> Facts | None:
    """A cast to integers changes values, and Dropout may."""
    source = step.input(0)
    keeps_values = result.dtype in dtypes.FLOATS or source.dtype == result.dtype
    return source if step.is_a(Trait.MOVES) and keeps_values and not step.is_a(Trait.RANDOM) else None


def _wide_from(step: Step, result: Facts) -> Facts | None:
    return None if result.dtype == "float16" else _kept_from(step, result)


def _is_real(tensor: Tensor) -> bool:
    return (tensor.dtype in dtypes.FLOATS or tensor.dtype in dtypes.INTEGERS) and not tensor.problem


def _numbers(facts: Facts) -> list[float] | None:
    """The contents that inference folded, a fill, or a list in a Constant."""
    if facts.values is not None:
        numbers = [value for value in facts.values if isinstance(value, int | float)]
        return numbers if len(numbers) == len(facts.values) else None
    if facts.made_by("ConstantOfShape"):
        fill = fill_value(facts)
        return None if fill is None else [float(fill)]
    listed = facts.step.attributes.get("value_floats") if facts.step and facts.made_by("Constant") else None
    return None if listed is None or facts.stored else list(listed)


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
