"""Confirms that a clause's node fails at its witness, by inferring no more of the model than that takes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from onnxlint.contract.branch_paths import fails_on_every_path
from onnxlint.contract.clauses import Clause, Proof, Witness
from onnxlint.inference.dims import Expr
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.facts import Choice
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.stepping import Stepper

Shapes = dict[str, tuple[int, ...]]

# Up to here, inferring the model at sizes that work would cost more than it saves.
_FEW = 3


class Proofs:
    """Most witnesses differ from the sizes that work in an axis or two, and share all other facts with them."""

    def __init__(self, inputs: Inputs, start_at: Callable[[Shapes], Stepper]) -> None:
        self._inputs = inputs
        self._start_at = start_at
        self._proofs: dict[Clause, Proof | None] = {}
        self._working: tuple[Mapping[str, int], Shapes, Stepper] | None = None

    def of(self, clause: Clause) -> Proof | None:
        if clause not in self._proofs:
            self._proofs[clause] = self._by_variation(clause) or self._from_the_start(clause)
        return self._proofs[clause]

    def _from_the_start(self, clause: Clause) -> Proof | None:
        if clause.failing is None:
            return None
        shapes = shapes_at(self._inputs, clause.failing, self._inputs.shapes)
        violations, proof = list[Requirement](), None
        # With the switches left open, one run also shows whether another branch would take these sizes.
        for requirements in self._start_at(shapes):
            if found := _violations(requirements):
                violations += found
                if (proof := _proof(clause, shapes, violations)) and proof.is_certain:
                    break
        return proof

    def _by_variation(self, clause: Clause) -> Proof | None:
        if len(self._proofs) < _FEW or not isinstance(clause.failing, ChainMap) or clause.choices:
            return None
        moved, start = clause.failing.maps
        if self._working is None:
            shapes = shapes_at(self._inputs, start, self._inputs.shapes)
            self._working = start, shapes, self._start_at(shapes)
            for _ in self._working[2]:
                pass
        point, shapes, stepper = self._working
        if start is not point and start != point:
            return None
        names = (name for axis in moved for name in self._inputs_with[axis])
        changed, step = shapes_at(self._inputs, clause.failing, names), clause.requirement.step
        violations = _violations(stepper.varied(changed, (*step.scope.path, step.node)[0]))
        proof = _proof(clause, shapes | changed, violations)
        # Sizes that the data sets are numbered as they come, so only a whole run names them as the report does.
        return proof if proof and proof.is_certain and _is_in_numbers(proof.violation) else None

    @cached_property
    def _inputs_with(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {name: [] for name in self._inputs.axes}
        for name, shape in self._inputs.shapes.items():
            for symbol in {symbol for dim in shape or () if isinstance(dim, Expr) for symbol in dim.symbols}:
                index[symbol.text].append(name)
        return index


def shapes_at(inputs: Inputs, point: Mapping[str, int], names: Iterable[str]) -> Shapes:
    """Of the named inputs, those of known rank."""
    evaluator = Evaluator(point)
    return {
        name: tuple(int(evaluator.dim(dim)) for dim in shape)
        for name in names
        if (shape := inputs.shapes[name]) is not None
    }


def witness_of(shapes: Shapes, choices: Iterable[Choice]) -> Witness:
    return Witness(shapes, dict(choice.switch for choice in choices if choice.switch))


def _violations(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [
        item for item in requirements if item.condition is False and item.guard is True and not item.advisory
    ]


def _proof(clause: Clause, shapes: Shapes, violations: list[Requirement]) -> Proof | None:
    at_node = next((item for item in violations if item.step.node is clause.requirement.step.node), None)
    if at_node is None:
        return None
    is_certain = fails_on_every_path([item.choices for item in violations if not item.rests_on_declared])
    return Proof(witness_of(shapes, clause.choices), at_node, is_certain)


def _is_in_numbers(violation: Requirement) -> bool:
    operands = (item if isinstance(item, tuple | list) else (item,) for item in violation.operands.values())
    return not any(isinstance(size, Expr) for sizes in operands for size in sizes)
