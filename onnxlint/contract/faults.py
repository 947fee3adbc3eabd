"""Weighs each violated requirement: is the failure proven, or could the model run after all?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from itertools import islice
from typing import Protocol

from onnxlint.contract.branch_paths import fails_on_every_path, path_of
from onnxlint.contract.clauses import Clause, ClauseKind, Witness
from onnxlint.contract.contract import Contract
from onnxlint.graph import Node
from onnxlint.inference import Inference, Scenario
from onnxlint.inference.inputs import fixed_at
from onnxlint.inference.origins import origin_of
from onnxlint.inference.requirements import Requirement

_SHARED_NAMES = "input axes that share a name must differ for this to run; give them names of their own"
_CHECKED_AT_LOAD = "the runtime checks every branch while it loads the model"


class Certainty(StrEnum):
    PROVEN = auto()
    LIKELY = auto()  # the notes say what is in doubt
    AVOIDABLE = auto()  # another branch takes these sizes


@dataclass(frozen=True)
class Fault:
    """A requirement that fails at every size that was asked about."""

    requirement: Requirement
    certainty: Certainty
    notes: tuple[str, ...] = ()
    witness: Witness | None = None
    turns_on_data: bool = False
    """Whether some data gets past it."""


class Reinfer(Protocol):
    def __call__(self, scenario: Scenario, *, share_names: bool = True) -> Inference: ...


class Judge:
    def __init__(
        self, inference: Inference, contract: Contract, scenario: Scenario, reinfer: Reinfer
    ) -> None:
        self._inference = inference
        self._contract = contract
        self._scenario = scenario
        self._reinfer = reinfer

    def faults(self) -> list[Fault]:
        found = [*self._at_every_size(), *self._in_branches_not_taken()]
        is_settled = any(fault.certainty == Certainty.PROVEN for fault in found)
        if not is_settled and not any(clause.breaks_intent for clause in self._contract.clauses):
            found += islice(self._at_the_ends_of_ranges(found), 1)
        return self._unless_nothing_is_found(found)

    def _unless_nothing_is_found(self, faults: list[Fault]) -> list[Fault]:
        proven = [fault for fault in faults if fault.certainty == Certainty.PROVEN]
        for position, fault in enumerate(faults):
            escape = self._contract.escape_at(fault.witness) if fault in proven else None
            # Asking the loader takes onnx's inference of the whole model, so it comes last.
            if escape and not self._inference.fails_at_load(item.requirement for item in proven):
                notes = (*fault.notes, escape)
                faults[position] = replace(fault, certainty=Certainty.LIKELY, notes=notes, turns_on_data=True)
        return faults

    def _in_branches_not_taken(self) -> Iterator[Fault]:
        failing = [
            item for item in self._inference.requirements if item.condition is False and not item.advisory
        ]
        for node, requirement in {item.step.node: item for item in failing if item.guard is not True}.items():
            if node.graph.owner is not None and self._inference.loader.refuses_unrun(node, requirement.kind):
                yield Fault(requirement, Certainty.PROVEN, (_CHECKED_AT_LOAD,))

    def _at_the_ends_of_ranges(self, known: list[Fault]) -> Iterator[Fault]:
        """With numbers, inference follows contents that it loses with symbols, and may find more."""
        named = [axis for axis in self._contract.axes.values() if axis.named_by_user]
        seen = {fault.requirement.step.node for fault in known}
        lowest, highest = {a.name: a.lowest for a in named}, {a.name: a.highest or a.lowest for a in named}
        ends = map(self._contract.nearest_asked, [lowest] if lowest == highest else [lowest, highest])
        for sizes in ends if named else ():
            inference = self._reinfer(fixed_at(self._scenario, self._contract.axes, sizes))
            for item in inference.violations:
                if not (item.advisory or item.choices or item.rests_on_declared or item.step.node in seen):
                    where = " and ".join(f"{name} = {size}" for name, size in sizes.items())
                    point = self._contract.natural | (self._contract.find(True) or {}) | sizes
                    note = f"this happens at {where}, where the range that was asked about ends"
                    yield Fault(item, Certainty.PROVEN, (note,), self._contract.witness_at(point))

    def _at_every_size(self) -> Iterator[Fault]:
        impossible = [clause for clause in self._contract.clauses if clause.kind == ClauseKind.IMPOSSIBLE]
        violations = self._inference.violations
        fatal = [
            item
            for item in (*violations, *(clause.requirement for clause in impossible))
            if not item.advisory
        ]
        in_branches = [item.choices for item in fatal if item.choices and not item.rests_on_declared]
        inescapable = fails_on_every_path(in_branches)
        seen: set[tuple[object, ...]] = set()
        failed = {item.step.node for item in fatal}
        for requirement in violations:
            key = (
                requirement.step.node,
                requirement.kind,
                requirement.advisory and requirement.operands.get("axis"),
            )
            if key not in seen and not (requirement.advisory and requirement.step.node in failed):
                seen.add(key)
                yield self._weigh(requirement, inescapable)
        # What follows the first is its echo: no size gets that far.
        for clause in {path_of(clause.choices): clause for clause in reversed(impossible)}.values():
            if (clause.requirement.step.node, clause.requirement.kind, False) not in seen:
                yield self._weigh_impossible(clause, inescapable)

    def _weigh(self, requirement: Requirement, inescapable: bool) -> Fault:
        if requirement.advisory:
            return Fault(requirement, Certainty.LIKELY)
        if requirement.rests_on_declared:
            note = "this rests on a type or shape that the file declares and that could not be checked"
            return Fault(requirement, Certainty.LIKELY, (note,))
        if requirement.choices:
            when = f"this happens when {' and '.join(map(str, requirement.choices))}"
            if inescapable:
                return Fault(requirement, Certainty.PROVEN, (f"{when}, and the other branch fails too",))
            if self._inference.loader.refuses_unrun(requirement.step.node, requirement.kind):
                return Fault(requirement, Certainty.PROVEN, (_CHECKED_AT_LOAD,))
            asked = self._inference.inputs.user_named_sizes and requirement.choices[0].switch
            suits_other_sizes = asked and not _fails_at(self._at_any_size, requirement.step.node)
            certainty = Certainty.AVOIDABLE if suits_other_sizes else Certainty.LIKELY
            by_data = any(choice.switch is None for choice in requirement.choices)
            return Fault(requirement, certainty, (when,), turns_on_data=by_data)
        if not requirement.at_load and self._is_due_to_shared_names(requirement):
            return self._due_to_shared_names(requirement)
        return Fault(requirement, Certainty.PROVEN)

    def _weigh_impossible(self, clause: Clause, inescapable: bool) -> Fault:
        fault = self._weigh(clause.requirement, inescapable)
        earlier = self._contract.clauses[: self._contract.clauses.index(clause)]
        note = f"no size meets {clause.text}"
        if rival := next((other for other in reversed(earlier) if set(other.axes) & set(clause.axes)), None):
            note += f", since `{rival.requirement.step.node.label}` needs {rival.text}"
            if self._is_due_to_shared_names(clause.requirement, rival.requirement):
                fault = self._due_to_shared_names(clause.requirement)
        confirmed = self._contract.proof(clause)
        certainty = fault.certainty if confirmed or fault.certainty != Certainty.PROVEN else Certainty.LIKELY
        requirement = confirmed.violation if confirmed else clause.requirement
        witness = confirmed.witness if confirmed else None
        return Fault(requirement, certainty, (note, *fault.notes), witness, fault.turns_on_data)

    def _due_to_shared_names(self, requirement: Requirement) -> Fault:
        certainty = Certainty.PROVEN if self._inference.loader.ties_named_axes else Certainty.LIKELY
        return Fault(requirement, certainty, (_SHARED_NAMES,))

    def _is_due_to_shared_names(self, requirement: Requirement, *others: Requirement) -> bool:
        """Exports often give a mask or a second image the name of another axis, and the runtime does not mind."""
        infos = self._inference.inputs.infos
        operands = [operand for item in (requirement, *others) for operand in item.operands.values()]
        sizes = [size for operand in operands for size in (operand if type(operand) is tuple else (operand,))]
        places = {
            root.input_axis for origin in map(origin_of, sizes) if origin for root in origin.ancestors()
        }
        names = [shape[p.axis] for p in places if p and p.is_dynamic and (shape := infos[p.input].shape)]
        if not any(name and names.count(name) > 1 and name not in self._scenario.dims for name in names):
            return False
        return not _fails_at(self._with_names_apart, requirement.step.node)

    @cached_property
    def _with_names_apart(self) -> Inference:
        return self._reinfer(self._scenario, share_names=False)

    @cached_property
    def _at_any_size(self) -> Inference:
        return self._reinfer(Scenario(values=self._scenario.values))


def _fails_at(inference: Inference, node: Node) -> bool:
    return any(item.step.node is node and not item.advisory for item in inference.violations)
