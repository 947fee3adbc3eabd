"""Collects what a model asks of its input sizes, in the generic case and in the special ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxlint import limits
from onnxlint.contract.rewriting import on_inputs, plainest
from onnxlint.inference import Inference
from onnxlint.inference.conditions import Condition, Predicate, all_of, any_of, conjuncts, negate
from onnxlint.inference.dims import SymbolKind
from onnxlint.inference.requirements import Assumption, Requirement

Reinfer = Callable[[Sequence[Condition]], Inference]


class Constraint(NamedTuple):
    condition: Predicate
    requirement: Requirement
    assumption: Assumption | None
    """Set where it arises only at the sizes that this assumption leaves out."""


class SpecialCase(NamedTuple):
    """The model inferred again at the sizes that an assumption leaves out."""

    assumption: Assumption
    condition: Condition
    inference: Inference


@dataclass
class Collected:
    constraints: list[Constraint] = field(default_factory=list)
    special_cases: list[SpecialCase] = field(default_factory=list)
    unexplored: list[Assumption] = field(default_factory=list)
    unexamined: list[Requirement] = field(default_factory=list)


def collect(inference: Inference, reinfer: Reinfer) -> Collected:
    bounds, collected = inference.inputs.declared_bounds(), Collected()
    seen: set[object] = set()
    generic = {(item.step.node, item.kind, item.guarded) for item in inference.requirements}
    runs: list[tuple[Inference, tuple[Condition, ...], Assumption | None]] = [(inference, (), None)]
    for run, given, cause in runs:
        for requirement in run.requirements:
            if requirement.advisory or requirement.at_load or requirement.step.scope.in_training:
                continue
            if _is_unwieldy(requirement.guard) or _is_unwieldy(requirement.condition):
                collected.unexamined.append(requirement)
                continue
            if given and (requirement.step.node, requirement.kind, requirement.guarded) in generic:
                continue
            condition = plainest(on_inputs(any_of(negate(all_of(*given)), requirement.guarded)), bounds)
            for part in () if isinstance(condition, bool) else conjuncts(condition):
                if (part, requirement.choices) not in seen:
                    seen.add((part, requirement.choices))
                    collected.constraints.append(Constraint(part, requirement, cause))
        earlier = list(given)
        for assumption in run.assumptions:
            if len(runs) > limits.CONTRACT_REINFERENCES or _is_unwieldy(assumption.guard):
                collected.unexplored.append(assumption)
                continue
            special = bounds.simplify(all_of(*earlier, assumption.guard, negate(assumption.condition)))
            if special is False or special in seen or on_inputs(special) != special:
                continue
            seen.add(special)
            runs.append((reinfer([special]), (special,), assumption))
            collected.special_cases.append(SpecialCase(assumption, special, runs[-1][0]))
            earlier.append(negate(special))
    if collected.special_cases:
        # A node is only to blame at sizes that get as far as that node.
        order = {step.node: position for position, step in reversed(list(enumerate(inference.steps)))}
        collected.constraints.sort(key=lambda item: order.get(item.requirement.step.node, len(order)))
    return collected


def _is_unwieldy(condition: Condition) -> bool:
    return (
        isinstance(condition, Predicate)
        and sum(s.kind == SymbolKind.INPUT for s in condition.symbols) > limits.RELATED_AXES
    )
