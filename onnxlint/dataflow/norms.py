"""Recognises a normalisation that is spelled out: squares, their sum or mean, and its root."""

from typing import NamedTuple

from onnxlint.dataflow.intervals import is_square
from onnxlint.dataflow.solver import Solver
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait


class Norm(NamedTuple):
    square: Step
    reduction: Step
    is_centred: bool
    """The mean is subtracted first, as in a layer norm."""


def norm_squaring(solver: Solver, step: Step) -> Norm | None:
    """The norm that a step squares for, if it does."""
    if not is_square(step):
        return None
    for _, reduction in solver.downstream(step.output(), Trait.MOVES):
        readers = (
            solver.follow(reduction.output(), _adjusted) if reduction.is_a("ReduceMean", "ReduceSum") else ()
        )
        if any(reader.is_a("Sqrt", "Pow") for _, reader in readers):
            source = solver.source_of(step.input(0)).step
            is_centred = source is not None and source.is_a("Sub") and source.input(1).made_by("ReduceMean")
            return Norm(step, reduction, is_centred)
    return None


def _adjusted(total: Facts, step: Step) -> list[Facts]:
    """An epsilon or a count may come between the sum and the root."""
    is_adjusted = step.is_a("Add", "Clip", "Div", "Max", "Mul") and all(
        facts is total or facts.static_size == 1 for facts in step.value_inputs
    )
    return step.outputs if is_adjusted or step.is_a(Trait.MOVES) else []
