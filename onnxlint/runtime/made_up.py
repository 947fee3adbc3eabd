"""Where generated values reach, and whether they could be what made a node fail."""

from __future__ import annotations

import math

from onnxlint.graph import Node
from onnxlint.inference.facts import Facts, Step
from onnxlint.runtime.trials import Trial

_PLAIN_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})
_PARAMETER_ELEMENTS = 8
_READS_ONLY_SHAPE = frozenset({"Shape", "Size"})
_STEERED_BY_FLOATS = frozenset({"Resize", "Upsample", "Range", "Dropout", "NonMaxSuppression", "OneHot"})
_STEERED_BY_FLOATS |= {"RoiAlign", "MaxRoiPool", "MelWeightMatrix"}
# These take integers as data, whatever their values.
_INDIFFERENT = frozenset({"Add", "Sub", "Mul", "MatMul", "Concat", "Where", "Equal", "Less", "Greater"})
_INDIFFERENT |= {"And", "Or", "Not", "Transpose", "Identity"}
_MOVES_FIRST_INPUT = frozenset({"Reshape", "Expand", "Squeeze", "Unsqueeze", "Slice", "Gather", "Split"})


class MadeUp:
    def __init__(self, trial: Trial) -> None:
        inference = trial.inference
        self._inference = inference
        generated = inference.inputs.infos.keys() - trial.supplied.keys() - trial.switches.keys()
        self._reached = {inference.main.facts[name] for name in generated if name in inference.main.facts}
        self._any = bool(generated)
        self._parameters = {name for name in generated if _is_parameter(trial.shapes.get(name))}
        for step in inference.steps if generated else ():
            is_blind = step.operator in _READS_ONLY_SHAPE and step.input(0).static_shape is not None
            if not is_blind and self._reads(step):
                self._reached.update(step.outputs)

    def reach(self, node: Node) -> bool:
        steps = self._steps(node)
        return any(map(self._reads, steps)) if steps else self._any

    def may_break(self, node: Node) -> bool:
        """Whether other values, of the same shapes, might get past the node."""
        if any(item.step.node is node and not item.choices for item in self._inference.violations):
            return False
        steps = self._steps(node)
        return any(map(self._steer, steps)) if steps else self._any

    def may_break_any(self) -> bool:
        """The same for a failure whose node is not known."""
        return any(map(self._steer, self._inference.steps))

    def may_size(self, output: str) -> bool:
        """Whether a made-up parameter, such as a target shape or a `k`, may have set an output's shape."""
        facts = self._inference.main.facts.get(output)
        if facts is not None and facts.static_shape is not None:
            return False
        return not self._parameters.isdisjoint(self._inference.model.graph.upstream([output]))

    def may_prolong(self) -> bool:
        """Whether they have a say in when some loop ends."""
        for step in filter(self._reads, self._inference.steps_of("Loop")):
            if any(facts is not None and self._holds(facts, step) for facts in step.inputs[:2]):
                return True
            for body in step.node.subgraphs:
                deciding = body.upstream(info.name for info in body.outputs[:1])
                if not deciding.isdisjoint((*(info.name for info in body.inputs[2:]), *body.captures)):
                    return True
        return False

    def _steps(self, node: Node) -> list[Step]:
        return [step for step in self._inference.steps if step.node is node]

    def _holds(self, facts: Facts, step: Step) -> bool:
        # What a loop hands to its body has no producer; take the worst case.
        is_carried = facts.step is None and facts.stored is None and facts is not self._outermost(facts)
        return facts in self._reached or (self._any and is_carried and bool(step.scope.path))

    def _outermost(self, facts: Facts) -> Facts | None:
        return self._inference.main.facts.get(facts.name)

    def _reads(self, step: Step) -> bool:
        captured = [step.scope.lookup(name) for graph in step.node.subgraphs for name in graph.captures]
        return any(facts is not None and self._holds(facts, step) for facts in (*step.inputs, *captured))

    def _steer(self, step: Step) -> bool:
        if self._any and any(choice.switch is None for choice in step.scope.choices):
            return True
        if not self._reads(step):
            return False
        operator = step.operator
        if step.node.subgraphs or any(gap.step is step for gap in self._inference.gaps):
            return True
        for position, facts in enumerate(step.inputs):
            if facts is None or not self._holds(facts, step):
                continue
            if facts.static_shape is None:
                return True
            if facts.dtype in _PLAIN_FLOATS:
                if operator in _STEERED_BY_FLOATS and (position > 0 or operator == "Range"):
                    return True
            elif operator not in _INDIFFERENT and (position > 0 or operator not in _MOVES_FIRST_INPUT):
                return True
        return False


def _is_parameter(shape: tuple[int, ...] | None) -> bool:
    return shape is not None and len(shape) < 2 and math.prod(shape) <= _PARAMETER_ELEMENTS
