"""Follows what happens as one baked Reshape after another is mended, in a single pass over the model.

A pinned axis hides every later pin, so each only shows once the one before it is gone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from onnxlint.contract.candidates import candidate_sizes
from onnxlint.contract.classifying import kind_of
from onnxlint.contract.clauses import ClauseKind
from onnxlint.contract.sizes import Sizes
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Predicate
from onnxlint.inference.engine import Engine
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.facts import NO_DOUBTS, Facts, Scope, Step
from onnxlint.inference.inputs import Axis
from onnxlint.inference.knowledge import Knowledge
from onnxlint.inference.ledger import Mark
from onnxlint.inference.registry import Definition
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.schemas import Schema


class Pin(NamedTuple):
    requirement: Requirement
    axis: Axis
    size: int


class TargetChange(NamedTuple):
    """Another number in the target shape of a Reshape."""

    reshape: Step
    axis: int
    value: int


Mend = Callable[[Pin, Iterable[Step]], TargetChange | None]


def mend_batch_pins(
    inference: Inference, is_suspect: Callable[[Step], bool], mend: Mend
) -> list[tuple[Pin, TargetChange]]:
    """`mend` sees each pin of a batch axis, and the suspect Reshapes before it.

    An axis is left alone from its first pin on that cannot be mended, and all are once a node fails.
    """
    engine = _Mending(inference, is_suspect, mend)
    engine.run(inference.inputs.declared_bounds())
    return engine.mended


class _Mending(Engine):
    def __init__(self, inference: Inference, is_suspect: Callable[[Step], bool], mend: Mend) -> None:
        super().__init__(inference.model, inference.registry, inference.inputs, {}, inference.loader)
        self.mended: list[tuple[Pin, TargetChange]] = []
        self._is_suspect = is_suspect
        self._mend = mend
        self._axes = {name: axis for name, axis in inference.inputs.axes.items() if axis.is_batch}
        self._left: dict[str, Sizes] = {}
        self._suspects: dict[Node, Step] = {}
        self._changes: dict[Node, dict[int, int]] = {}

    def _walk(self, scope: Scope, knowledge: Knowledge, fed: Mapping[str, Facts]) -> list[Facts]:
        self.open(scope, fed)
        nodes, outer = scope.graph.sorted_nodes, knowledge.under(NO_DOUBTS)
        marks: dict[Node, Mark] = {}
        knowledge = Knowledge(Bounds(outer))
        while len(marks) < len(nodes):
            node = nodes[len(marks)]
            marks[node] = mark = self.ledger.mark()
            self.visit(node, scope, knowledge)
            own = [item for item in self.ledger.requirements_since(mark) if item.step.scope is scope]
            if (change := next(filter(None, map(self._change_for, own)), None)) is not None:
                while change.reshape.node in marks:
                    undone, mark = marks.popitem()
                    for name in undone.outputs:
                        scope.facts.pop(name, None)
                self.ledger.roll_back(mark)
                # What the undone nodes taught no longer holds.
                knowledge = Knowledge(Bounds(outer))
        return self.close(scope)

    def _apply(self, op: Call, schema: Schema | None, definition: Definition) -> list[Facts]:
        step = op.step
        if (changes := self._changes.get(step.node)) and (values := step.input(1).values):
            values = tuple(changes.get(axis, value) for axis, value in enumerate(values))
            step.inputs[1] = step.input(1).copy(values=values, ranges=None)
            if 0 in changes.values():
                step.attributes = {name: v for name, v in step.attributes.items() if name != "allowzero"}
        step.outputs = super()._apply(op, schema, definition)
        if step.operator == "Reshape" and self._is_suspect(step):
            self._suspects[step.node] = step
        else:
            self._suspects.pop(step.node, None)
        return step.outputs

    def _change_for(self, requirement: Requirement) -> TargetChange | None:
        if (pin := self._pin(requirement)) is None:
            return None
        change = self._mend(pin, self._suspects.values())
        if (
            change is None
            or change.reshape.scope is not requirement.step.scope
            or change.axis in self._changes.get(change.reshape.node, ())
        ):
            del self._axes[pin.axis.name]
            return None
        self._changes.setdefault(change.reshape.node, {})[change.axis] = change.value
        self.mended.append((pin, change))
        return change

    def _pin(self, requirement: Requirement) -> Pin | None:
        if requirement.advisory or requirement.step.scope.in_training:
            return None
        if (condition := requirement.guarded) is False:
            self._axes.clear()
        if not isinstance(condition, Predicate) or len(condition.symbols) > 1:
            return None
        if (axis := self._axes.get(name := min(condition.symbols).text)) is None:
            return None
        before = self._left.get(name) or candidate_sizes({name: axis}, [condition])[name]
        after = before.narrowed(Evaluator({name: before.tried}).condition(condition))
        if not len(after.values):
            del self._axes[name]
        elif len(after.values) < len(before.values):
            if len(after.values) == 1 and kind_of(before, after, requirement) == ClauseKind.PINNED:
                return Pin(requirement, axis, int(after.values[0]))
            if not requirement.choices:
                self._left[name] = after
        return None
