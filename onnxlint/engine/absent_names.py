"""What it means that a size is given for an input or an axis that the model does not have.

The name may be misspelt, meant for another model, or that of an axis which the export fixed. Only the model
itself may decide that, and it passes only where the name can stand for nothing that would go unchecked.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from onnxlint.diagnostics.findings import Skipped
from onnxlint.graph import Graph, ValueInfo
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Axis, Inputs, is_batch_name, is_extent_name
from onnxlint.inference.premises import Premise
from onnxlint.inference.scenario import SizeRange, checked_range
from onnxlint.text import closest, quoted, unknown_name

MISSING_AXIS_RULE = "missing-dynamic-axis"

_CHECK = "sizes"
_FOR_OTHERS = "(sizes for other models belong under `[[overrides]]`, or in a run of their own)"


class FixedAxis(NamedTuple):
    input: ValueInfo
    axis: int
    size: int


class MissingAxis(NamedTuple):
    """A name whose sizes none of the axes that it may stand for can take."""

    name: str
    sizes: SizeRange
    fixed: FixedAxis | None
    """The axis that it stands for, where the name tells."""


class AbsentNames:
    """`fitted` is the scenario `asked` without the names that the graph lacks.

    With the rule on missing axes turned off, an axis that is not plainly misspelt is merely listed.
    """

    def __init__(self, graph: Graph, asked: Scenario, fitted: Scenario, *, is_rule_on: bool) -> None:
        self._is_rule_on = is_rule_on
        self.missing_axes: list[MissingAxis] = []
        self.skipped: list[Skipped] = []
        """Those that block are mistakes in the request."""
        axes = [name for name in asked.dims if name not in fitted.dims]
        given = {*fitted.shapes, *fitted.values}
        inputs = [name for name in {**asked.shapes, **asked.values} if name not in given]
        assumptions = [text for text in asked.assume if text not in fitted.assume]
        if not axes and not inputs and not assumptions:
            return
        self._graph = graph
        self._inputs = Inputs(graph, fitted)
        self._open = [axis for axis in self._inputs.axes.values() if not axis.named_by_user]
        self._is_all_sized = not self._open and None not in self._inputs.shapes.values()
        self._others = [info for info in graph.required_inputs if info.name not in given]
        self._fixed = [
            FixedAxis(info, axis, size)
            for info in graph.required_inputs
            for axis, size in enumerate(info.shape or ())
            if isinstance(size, int)
        ]
        for name in axes:
            self._judge_axis(name, checked_range(name, asked.dims[name]))
        for name in inputs:
            self._judge_input(name)
        for text in assumptions:
            self._judge_assumption(Premise(text), judged=axes)

    def _judge_assumption(self, premise: Premise, judged: list[str]) -> None:
        known = list(dict.fromkeys(name for axis in self._all_axes for name in (_spelling(axis), axis.name)))
        absent = [name for name in premise.names if name not in known]
        others = [name for name in known if name not in premise.names]
        for name in absent:
            if name not in judged and (not self._is_all_sized or closest(name, others)):
                self._refuse("dynamic axis", name, known)
        self._pass_over(f"`{premise.text}` was not assumed: the model has no dynamic axis {quoted(absent)}")

    def _judge_input(self, name: str) -> None:
        has_static_input = any(all(isinstance(n, int) for n in info.shape or ()) for info in self._others)
        others = [info.name for info in self._others]
        if self._is_all_sized and not has_static_input and not closest(name, others):
            self._pass_over(f"the model has no input `{name}`, and all of its own were given sizes")
        else:
            self._refuse("input", name, others or list(self._inputs.infos))

    def _judge_axis(self, name: str, sizes: SizeRange) -> None:
        spellings = [_spelling(axis) for axis in self._open]
        paired = next((item for item in self._fixed if name == f"{item.input.name}_dim{item.axis}"), None)
        if paired is None and closest(name, spellings):
            return self._refuse("dynamic axis", name, spellings)
        candidates = self._fixed
        if paired is None and is_batch_name(name):
            leading = [axis for axis in self._inputs.axes.values() if _leads(axis)]
            if renamed := [_spelling(axis) for axis in leading if not axis.named_by_user]:
                return self._refuse("dynamic axis", name, renamed)
            paired = next((item for item in self._fixed if not item.axis and _rank(item.input) > 1), None)
            candidates = [] if leading else candidates
        candidates = [paired] if paired else candidates
        fitting = next((item for item in candidates if sizes == (item.size, item.size)), None)
        if fitting is None and not self._is_rule_on:
            self._pass_over(f"the model has no dynamic axis `{name}`")
        elif fitting is None and candidates and not (paired or is_batch_name(name) or is_extent_name(name)):
            # Nothing says that this model ever had such an axis, so the fault may be the request's.
            self._refuse("dynamic axis", name, spellings or self._all_spellings())
        elif fitting is None and candidates:
            self.missing_axes.append(MissingAxis(name, sizes, paired))
        elif paired is None and not self._is_all_sized and self._is_rule_on:
            self._refuse("dynamic axis", name, spellings or self._all_spellings())
        elif fitting is None:
            self._pass_over(f"the model has no axis `{name}`, and all of its own were given sizes")
        else:
            place = f"axis {fitting.axis} of `{fitting.input.name}`, which is fixed at {fitting.size}"
            self._pass_over(f"no axis is named `{name}`; it was taken for {place}")
        return None

    @cached_property
    def _all_axes(self) -> list[Axis]:
        return list(Inputs(self._graph, Scenario()).axes.values())

    def _all_spellings(self) -> list[str]:
        return [_spelling(axis) for axis in self._all_axes]

    def _pass_over(self, reason: str) -> None:
        self.skipped.append(Skipped(_CHECK, reason))

    def _refuse(self, what: str, name: str, known: list[str]) -> None:
        self.skipped.append(
            Skipped(_CHECK, f"{unknown_name(what, name, known)} {_FOR_OTHERS}", blocking=True)
        )


def _spelling(axis: Axis) -> str:
    return axis.declared_name or axis.name


def _leads(axis: Axis) -> bool:
    return any(place.is_batch and not place.axis for place in axis.places)


def _rank(info: ValueInfo) -> int:
    return len(info.shape or ())
