"""Which input sizes a model accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from onnxlint.contract.branch_paths import BranchPath, path_of
from onnxlint.contract.clauses import Clause, ClauseKind, Proof, Witness
from onnxlint.contract.constraints import Collected, Constraint
from onnxlint.contract.derivation import Derivation
from onnxlint.contract.proofs import Proofs, Shapes, shapes_at, witness_of
from onnxlint.contract.rewriting import on_inputs
from onnxlint.contract.sampling import Samples
from onnxlint.contract.search import Point
from onnxlint.contract.sizes import Sizes
from onnxlint.contract.undecided import undecided_in
from onnxlint.contract.values import position_requirements, value_limits
from onnxlint.inference import Inference
from onnxlint.inference.conditions import Condition, Predicate
from onnxlint.inference.facts import Choice
from onnxlint.inference.inputs import Axis
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.stepping import Stepper
from onnxlint.text import counted

_MOST_PATHS = 16


class Contract:
    def __init__(
        self,
        inference: Inference,
        collected: Collected,
        start_at: Callable[[Shapes], Stepper],
        infer_with: Callable[[Point], Inference],
        escape_at: Callable[[Witness | None], str | None],
    ) -> None:
        self.escape_at = escape_at
        """A note, if what fails at a witness, or at every size, runs where the data gives nothing to find."""
        self.axes: Mapping[str, Axis] = inference.inputs.axes
        self.special_cases = collected.special_cases
        self._inference = inference
        self._collected = collected
        self._proofs = Proofs(inference.inputs, start_at)
        self.natural = {name: self._natural_size(axis) for name, axis in self.axes.items()}
        self._base = self._derive(lambda path: not path)
        paths = {
            path_of(item.requirement.choices): item.requirement.choices for item in collected.constraints
        }
        paths.pop((), None)
        self._paths_left_out = max(0, len(paths) - _MOST_PATHS)
        self._branches = {choices: self._along(path) for path, choices in list(paths.items())[:_MOST_PATHS]}
        self._samples = Samples(inference, self._base, infer_with)
        self.clauses: list[Clause] = [*self._base.clauses, *self._samples.clauses]
        """In the order of their nodes; those that hold only in a branch come last."""
        for choices, derivation in self._branches.items():
            self.clauses += [
                clause for clause in derivation.clauses if path_of(clause.choices) == path_of(choices)
            ]
        self.position_requirements = position_requirements(inference) if inference.failure is None else []
        self._ordinary = self._with_positions()
        self.position_clauses = [
            c for c in self._ordinary.clauses if c.requirement in self.position_requirements
        ]
        """The further limits that hold for ordinary values, though odd ones escape them."""
        self.unsolved = [
            clause for item in (self._base, *self._branches.values()) for clause in item.unsolved
        ]

    def sizes(self, axis: str, choices: tuple[Choice, ...] = ()) -> Sizes:
        """The sizes of one axis that work, as far as that does not depend on other axes."""
        return self._derivation(choices).sizes[axis]

    def valid_shapes(self, near: int | Mapping[str, int] | None = None, **switches: bool) -> Shapes | None:
        """A shape for every input of known rank at which nothing is known to fail, or None if none is found.

        Each dynamic axis gets the first working size from `near` on: one size for all, or sizes by name.
        """
        wanted = dict.fromkeys(self.axes, near) if isinstance(near, int) else self.natural | dict(near or {})
        excluded = {(name, not value) for name, value in switches.items()}
        # Sizes that every branch takes are best; failing that, those of any one.
        derivations = [self._derive(excluded.isdisjoint)] if self._branches else [self._ordinary, self._base]
        derivations += [
            item for choices, item in self._branches.items() if excluded.isdisjoint(path_of(choices))
        ]
        for derivation in derivations:
            possible = not derivation.unsolved and all(
                clause.kind != ClauseKind.IMPOSSIBLE for clause in derivation.clauses
            )
            point = derivation.solve(wanted=wanted) if possible else None
            if point is not None and (point := self._samples.working_near(point)) is not None:
                return self.shapes_at(point)
        return None

    def shapes_despite_positions(self, near: Mapping[str, int]) -> Shapes | None:
        """As `valid_shapes`, but also where ordinary positions pass the end of their table."""
        if not self.position_clauses or self._branches:
            return self.valid_shapes(near)
        point = self.find_near(dict(near))
        return None if point is None else self.shapes_at(point)

    def find(self, condition: Condition) -> Point | None:
        """Natural sizes that work and also meet a condition on the input sizes."""
        if not isinstance(condition, Predicate):
            return self._base.solve() if condition else None
        if any(symbol.text not in self.axes for symbol in condition.symbols):
            return None
        return self._base.solve(condition)

    def find_near(self, wanted: Point) -> Point | None:
        """The sizes that work from these on."""
        return self._base.solve(wanted=self.natural | wanted)

    def nearest_asked(self, wanted: Point) -> Point:
        """These sizes, or if the assumptions rule them out, the nearest that they allow."""
        if not self._inference.inputs.assumed:
            return wanted
        point = self._base.nearest_asked(wanted) or self._base.nearest_asked({}) or {}
        return {name: point[name] for name in wanted}

    def shapes_at(self, point: Mapping[str, int]) -> Shapes:
        return shapes_at(self._inference.inputs, point, self._inference.inputs.shapes)

    def witness_at(self, point: Mapping[str, int], choices: tuple[Choice, ...] = ()) -> Witness:
        return witness_of(self.shapes_at(point), choices)

    def proof(self, clause: Clause) -> Proof | None:
        """Inputs at which the clause's node fails, confirmed by inferring again at those very sizes."""
        return self._proofs.of(clause)

    @property
    def is_partial(self) -> bool:
        """Whether some requirements were not looked at, as opposed to not tried at every size."""
        collected = self._collected
        return bool(
            collected.unexplored or collected.unexamined or self._base.unexamined or self._paths_left_out
        )

    def limitations(self) -> Iterator[str]:
        """Where the search was cut short in a path that matters to what the user asked."""
        if unexplored := self._collected.unexplored:
            first = unexplored[0].step.node.label
            yield f"{counted(len(unexplored), 'special size')} went unchecked, from `{first}` on"
        if unexamined := [*self._collected.unexamined, *self._base.unexamined]:
            first = unexamined[0].step.node.label
            yield f"{counted(len(unexamined), 'requirement')} on many axes went unchecked, from `{first}` on"
        if self._paths_left_out:
            yield f"sizes were not checked in {counted(self._paths_left_out, 'more branch', 'more branches')}"
        for name, sizes in self._base.sizes.items():
            if self.axes[name].named_by_user and not sizes.proven and sizes.mask.all():
                yield f"`{name}` was checked up to {sizes.tried[-1]:,} only"
        yield from self._samples.limitations()
        yield from islice(self._undecided_at_special_sizes(), 1)
        searched = [item for item in self._base.cut_short if self._is_named(item)]
        if searched:
            yield f"`{searched[0].condition}` held wherever it was tried, but not every combination of sizes was"

    def _undecided_at_special_sizes(self) -> Iterator[str]:
        listed = {item.step.node for item in self._samples.undecided}
        for case in self.special_cases:
            for item in undecided_in(case.inference) if case.inference.failure is None else ():
                if item.step.node not in listed:
                    yield f"`{item.step.node.label}` was not checked where {case.assumption.otherwise}"

    def to_dict(self) -> dict[str, Any]:
        """As `onnxlint contract --format json` prints it."""
        inference = self._inference
        valid = self.valid_shapes()
        failing = [item for item in self._inference.violations if not item.advisory]
        branches = [
            {"when": " and ".join(map(str, choices)), **self._describe(derivation, path_of(choices))}
            for choices, derivation in self._branches.items()
        ]
        return {
            "inputs": {
                name: inference.entry(inference.main.facts[name], {}) for name in inference.inputs.infos
            },
            **self._describe(self._ordinary, ()),
            "values": {
                name: {"below": limit.below, "node": limit.step.node.label}
                for name, limit in value_limits(inference).items()
            },
            "branches": branches,
            "always_fails": [_failure(item) for item in failing],
            "unchecked_operators": sorted({gap.step.operator for gap in self._inference.gaps}),
            "assumed": [premise.text for premise in inference.inputs.premises],
            "limitations": list(self.limitations()),
            "valid_shapes": None
            if valid is None or any(not item.choices for item in failing)
            else {name: list(shape) for name, shape in valid.items()},
        }

    def _describe(self, derivation: Derivation, path: BranchPath) -> dict[str, Any]:
        clauses = [
            clause for clause in (*self.clauses, *self.position_clauses) if path_of(clause.choices) == path
        ]
        labels: dict[tuple[str, ...], dict[str, None]] = {}
        for clause in clauses:
            if clause.sizes:
                labels.setdefault(clause.axes, {})[clause.requirement.step.node.label] = None
        ordinary = {clause.axes for clause in self.position_clauses}
        axes = {}
        for name, sizes in derivation.sizes.items():
            nodes = list(labels.get((name,), ()))
            if nodes or not path:
                axes[name] = _axis_entry(self.axes[name], sizes, nodes)
                axes[name]["for_ordinary_values"] = not path and (name,) in ordinary
                if name in self._samples.axes and sizes.mask.all():
                    axes[name]["condition"] = "undecided"
        relations = [
            {"condition": clause.text, "axes": list(clause.axes), "node": clause.requirement.step.node.label}
            | {
                "satisfiable": clause.kind != ClauseKind.IMPOSSIBLE,
                "for_ordinary_values": clause in self.position_clauses,
            }
            for clause in clauses
            if clause.sizes is None
        ]
        return {"axes": axes, "relations": relations}

    def _derivation(self, choices: tuple[Choice, ...]) -> Derivation:
        return next(
            (item for known, item in self._branches.items() if path_of(known) == path_of(choices)), self._base
        )

    def _with_positions(self) -> Derivation:
        # They come last, so that they hide no limit that holds for all values.
        added = [
            Constraint(condition, item, None)
            for item in self.position_requirements
            if isinstance(condition := on_inputs(item.guarded), Predicate)
        ]
        if not added:
            return self._base
        general = [item for item in self._collected.constraints if not item.requirement.choices]
        return Derivation(self._inference.inputs, [*general, *added], self.natural)

    def _along(self, path: BranchPath) -> Derivation:
        return self._derive(lambda other: path[: len(other)] == other)

    def _derive(self, applies: Callable[[BranchPath], bool]) -> Derivation:
        constraints = [
            item for item in self._collected.constraints if applies(path_of(item.requirement.choices))
        ]
        return Derivation(self._inference.inputs, constraints, self.natural)

    def _is_named(self, constraint: Constraint) -> bool:
        return all(self.axes[symbol.text].named_by_user for symbol in constraint.condition.symbols)

    def _natural_size(self, axis: Axis) -> int:
        """The smallest size that a person would think of trying."""
        if axis.named_by_user:
            return axis.lowest
        if axis.is_batch:
            return 1
        shape = self._inference.inputs.shapes[axis.places[0].input] or ()
        if len(shape) == 4 and axis.places[0].axis == 1 and not any(isinstance(d, int) for d in shape[1:]):
            return 3
        return 32 if self._inference.inputs.is_image_side(axis) else 8


def _axis_entry(axis: Axis, sizes: Sizes, nodes: list[str]) -> dict[str, Any]:
    pattern, is_finite = sizes.pattern, sizes.is_bounded or not sizes.goes_on
    return {
        "declared_name": axis.declared_name,
        "condition": sizes.spell_out(axis.name),
        "examples": sizes.examples(),
        "minimum": int(sizes.values[0]),
        "maximum": int(sizes.values[-1]) if is_finite else axis.highest,
        "modulus": pattern.modulus if pattern else None,
        "residues": list(pattern.residues) if pattern else None,
        "checked_up_to": None if sizes.proven else int(sizes.tried[-1]),
        "nodes": nodes,
    }


def _failure(requirement: Requirement) -> dict[str, Any]:
    when = " and ".join(map(str, requirement.choices)) or None
    return {"node": requirement.step.node.label, "message": requirement.message, "when": when}
