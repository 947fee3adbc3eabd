"""Where generated values reach, and whether they could be what made a node fail."""

from __future__ import annotations

import math

from onnxlint.dataflow.solver import Solver
from onnxlint.execution.inputs.trials import Trial
from onnxlint.graph import Node
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait

_PLAIN_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})
_PARAMETER_ELEMENTS = 8


class GeneratedInputs:
    def __init__(self, trial: Trial) -> None:
        inference = trial.inference
        self._inference = inference
        generated = inference.inputs.infos.keys() - trial.supplied.keys() - trial.switches.keys()
        self._any = bool(generated)
        self._parameters = {name for name in generated if _is_parameter(trial.shapes.get(name))}
        sources = (inference.main.facts[name] for name in generated if name in inference.main.facts)
        self._reached = Solver(inference).reached(sources, _read_inputs)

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
            if any(facts in self._reached for facts in step.inputs[:2]):
                return True
            for body in step.node.subgraphs:
                deciding = body.upstream(info.name for info in body.outputs[:1])
                if not deciding.isdisjoint((*(info.name for info in body.inputs[2:]), *body.captures)):
                    return True
        return False

    def _steps(self, node: Node) -> list[Step]:
        return [step for step in self._inference.steps if step.node is node]

    def _reads(self, step: Step) -> bool:
        return any(facts in self._reached for facts in step.all_inputs)

    def _steer(self, step: Step) -> bool:
        if self._any and any(choice.switch is None for choice in step.scope.choices):
            return True
        if not self._reads(step):
            return False
        if step.node.subgraphs or any(gap.step is step for gap in self._inference.gaps):
            return True
        for position, facts in enumerate(step.inputs):
            if facts is None or facts not in self._reached:
                continue
            if facts.static_shape is None:
                return True
            if facts.dtype in _PLAIN_FLOATS:
                if step.is_a(Trait.STEERED) and (position > 0 or step.is_a("Range")):
                    return True
            elif not _takes_any_integer(step, position):
                return True
        return False


def _is_parameter(shape: tuple[int, ...] | None) -> bool:
    return shape is not None and len(shape) < 2 and math.prod(shape) <= _PARAMETER_ELEMENTS


def _read_inputs(step: Step) -> list[Facts]:
    return (
        []
        if step.is_a(Trait.READS_ONLY_SHAPE) and step.input(0).static_shape is not None
        else step.all_inputs
    )


def _takes_any_integer(step: Step, position: int) -> bool:
    if step.is_a(Trait.RESHAPES, Trait.REARRANGES, Trait.PICKS):
        return position == 0
    is_arithmetic = step.is_a(Trait.BROADCASTS) and not step.is_a("Div", "Mod", "Pow")
    return is_arithmetic or step.is_a("MatMul", "Concat", "Not", "Identity")
