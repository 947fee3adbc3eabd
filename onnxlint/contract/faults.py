"""Weighs each violated requirement: is the failure proven, or could the model run after all?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from onnxlint.contract.clauses import Clause, Witness
from onnxlint.contract.contract import Contract
from onnxlint.contract.ways import fails_every_way, way_of
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.origins import origin_of
from onnxlint.inference.requirements import Requirement


@dataclass(frozen=True)
class Fault:
    """A requirement that fails at every size that was asked about."""

    requirement: Requirement
    certainty: str
    """proven; likely (the notes say what is in doubt); or avoidable (another branch takes these sizes)."""
    notes: tuple[str, ...] = ()
    witness: Witness | None = None


class Judge:
    def __init__(
        self, inference: Inference, contract: Contract, with_names_apart: Callable[[], Inference]
    ) -> None:
        self._inference = inference
        self._contract = contract
        self._with_names_apart = with_names_apart

    def faults(self) -> Iterator[Fault]:
        impossible = [clause for clause in self._contract.clauses if clause.kind == "impossible"]
        violations = self._inference.violations
        fatal = [
            item
            for item in (*violations, *(clause.requirement for clause in impossible))
            if not item.advisory
        ]
        in_branches = [item.choices for item in fatal if item.choices and not item.rests_on_declared]
        inescapable = fails_every_way(in_branches)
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
        for clause in {way_of(clause.choices): clause for clause in reversed(impossible)}.values():
            if (clause.requirement.step.node, clause.requirement.kind, False) not in seen:
                yield self._weigh_impossible(clause, inescapable)

    def _weigh(self, requirement: Requirement, inescapable: bool) -> Fault:
        if requirement.advisory:
            return Fault(requirement, "likely")
        if requirement.rests_on_declared:
            note = "this rests on a type or shape that the file declares and that could not be checked"
            return Fault(requirement, "likely", (note,))
        if requirement.choices:
            when = f"this happens when {' and '.join(map(str, requirement.choices))}"
            if inescapable:
                return Fault(requirement, "proven", (f"{when}, and the other branch fails too",))
            if self._is_refused_at_load(requirement.step.node):
                return Fault(
                    requirement, "proven", ("the runtime checks every branch while it loads the model",)
                )
            asked = self._inference.inputs.user_named_sizes and requirement.choices[0].switch
            return Fault(requirement, "avoidable" if asked else "likely", (when,))
        if not requirement.at_load and self._is_due_to_shared_names(requirement):
            note = "input axes that share a name must differ for this to run; give them names of their own"
            return Fault(requirement, "likely", (note,))
        return Fault(requirement, "proven")

    def _weigh_impossible(self, clause: Clause, inescapable: bool) -> Fault:
        fault = self._weigh(clause.requirement, inescapable)
        others = [
            f"`{other.requirement.step.node.label}` needs {other.text}"
            for other in self._contract.clauses[: self._contract.clauses.index(clause)]
            if set(other.axes) & set(clause.axes)
        ]
        note = f"no size meets {clause.text}" + (f", since {others[-1]}" if others else "")
        confirmed = self._contract.proof(clause)
        certainty = fault.certainty if confirmed or fault.certainty != "proven" else "likely"
        requirement = confirmed.violation if confirmed else clause.requirement
        return Fault(requirement, certainty, (note, *fault.notes), confirmed.witness if confirmed else None)

    def _is_due_to_shared_names(self, requirement: Requirement) -> bool:
        """Exports often give a cache or mask the name of another axis, and the runtime does not mind."""
        shared = [axis.places for axis in self._inference.inputs.axes.values() if len(axis.places) > 1]
        repeats = any(len({place.input for place in places}) < len(places) for places in shared)
        origins = [origin for origin in map(origin_of, requirement.operands.values()) if origin]
        grown = any(
            step.node and step.node.op_type == "Concat" for origin in origins for step in origin.trail()
        )
        if not (shared and (repeats or grown)):
            return False
        return all(item.step.node is not requirement.step.node for item in self._apart.violations)

    @cached_property
    def _apart(self) -> Inference:
        return self._with_names_apart()

    def _is_refused_at_load(self, node: Node) -> bool:
        mention = f"op_type:{node.op_type}" + (f", node name: {node.name})" if node.name else ")")
        return mention in self._load_errors

    @cached_property
    def _load_errors(self) -> str:
        """The runtime runs onnx's own shape inference over all branches, and refuses what that refuses."""
        from onnx import checker, shape_inference

        bare = type(self._inference.model.skeleton)()
        bare.CopyFrom(self._inference.model.skeleton)
        try:
            shape_inference.infer_shapes(bare, strict_mode=True)
        except (shape_inference.InferenceError, checker.ValidationError, ValueError) as error:
            # A clash with a recorded shape is only a warning to the runtime.
            return "\n".join(line for line in str(error).splitlines() if "existing shape" not in line)
        return ""
