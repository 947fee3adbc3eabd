"""Finds input sizes that worked in the old model and fail in the new one.

The new graph is inferred with the old model's input sizes in place of its own, which pairs the axes by
input and position and puts both contracts in the same symbols. Whatever that suggests is then confirmed
by inferring both models, as they are, at concrete sizes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from onnxlint.contract import Analysis, Fault, Witness
from onnxlint.contract.constraints import Constraint
from onnxlint.contract.faults import Certainty
from onnxlint.contract.search import Point
from onnxlint.graph import ValueInfo
from onnxlint.graph.strings import decoded
from onnxlint.inference import Scenario
from onnxlint.inference.conditions import Condition, negate, unequal
from onnxlint.inference.dims import Dim
from onnxlint.inference.evaluation import Evaluator
from onnxlint.surgery.draft import Draft
from onnxlint.text import counted, format_shape, quoted
from onnxlint.workflows.changes import Change
from onnxlint.workflows.interface import Pairing

_MOST_SWITCHES = 3
_MOST_CONFIRMATIONS = 32
_FEW_AXES = 16


class Narrowing:
    """`old` is under the sizes that callers use."""

    def __init__(self, old: Analysis, new: Analysis, inputs: Pairing, outputs: Pairing) -> None:
        self.limitations: list[str] = []
        self._old = old
        self._new = new
        self._inputs = inputs.pairs
        self._outputs = outputs.pairs
        self._names = {info.name: info.name for info in new.model.graph.inputs}
        self._names |= {before.name: after.name for before, after in inputs.pairs}
        self._tried: set[str] = set()
        self._witnesses: dict[Condition, Witness | None] = {}
        self._at_points: dict[tuple[int, ...], Witness | None] = {}

    def fixed_axes(self) -> Iterator[Change]:
        for before, after, axis, dim, size in _fixed_axes(self._old, self._inputs):
            yield Change(
                "input-axis-fixed",
                f"axis {axis} of input `{after.name}` was dynamic and is fixed at {size}",
                notes=(f"was {format_shape(before.shape)} and is {format_shape(after.shape)}",),
                witness=self._working_witness(unequal(dim, size)),
            )

    def narrowings(self) -> list[Change]:
        """Among the sizes that the new signature lets through. Inputs must have kept type and rank."""
        old, sizes = self._old, dict[str, int]()
        for *_, dim, size in _fixed_axes(old, self._inputs):
            is_admitted = str(dim) in old.contract.axes and old.contract.sizes(str(dim)).admits(size)
            if not is_admitted or sizes.setdefault(str(dim), size) != size:
                return []
        found: dict[object, Change] = {}
        for values in self._ways():
            scenario = replace(
                old.scenario, dims={**old.scenario.dims, **sizes}, values={**old.scenario.values, **values}
            )
            for key, change in self._narrowings(old.under(scenario) if sizes or values else old, values):
                found.setdefault(key, change)
        return list(found.values() or self._newly_shared_names())

    def _ways(self) -> list[dict[str, bool]]:
        """Each setting of the boolean inputs that choose a branch in either model."""
        switches = {self._names.get(name, name) for name in self._old.inference.switches}
        switches.update(self._new.inference.switches)
        names = [
            before.name
            for before, after in self._inputs
            if after.name in switches
            and before.dtype == "bool"
            and before.name not in self._old.scenario.values
        ]
        if len(names) > _MOST_SWITCHES:
            self.limitations.append(f"branches on {quoted(names[_MOST_SWITCHES:])} were not told apart")
        names = names[:_MOST_SWITCHES]
        return [
            dict(zip(names, way, strict=True)) for way in itertools.product((False, True), repeat=len(names))
        ]

    def _narrowings(self, old: Analysis, values: Mapping[str, bool]) -> Iterator[tuple[object, Change]]:
        new = self._with_inputs_of(old)
        if (natural := old.contract.find(True)) is not None:
            witness = Witness(old.contract.shapes_at(natural), values)
            if new.always_fails and (change := self._confirmed(witness, None)):
                yield (), change
                return
        known = {item.condition for item in _constraints(old) if not item.requirement.choices}
        done: set[frozenset[object]] = set()
        seen: set[object] = set()
        for constraint in _constraints(new):
            if len(self._tried) > _MOST_CONFIRMATIONS:
                break
            axes = constraint.condition.symbols
            if constraint.condition in known or any(other <= axes for other in done):
                continue
            for point in _failing_points(old, new, constraint):
                if (sizes := (tuple(point), tuple(point.values()))) in seen:
                    continue
                seen.add(sizes)
                witness = Witness(old.contract.shapes_at(point), values)
                if change := self._confirmed(witness, _needs(new, constraint)):
                    done.add(frozenset(axes))
                    yield axes, change
                    break
        yield from self._resized_outputs(old, new, values)

    def _with_inputs_of(self, old: Analysis) -> Analysis:
        draft = Draft.of(self._new.model)
        shapes = {after.name: old.inference.inputs.shapes[before.name] for before, after in self._inputs}
        for info in draft.proto.graph.input:
            declared, shape = info.type.tensor_type.shape, shapes.get(decoded(info.name))
            if shape is not None and info.type.HasField("tensor_type"):
                declared.ClearField("dim")
                for dim in shape:
                    if isinstance(dim, int):
                        declared.dim.add(dim_value=dim)
                    else:
                        declared.dim.add(dim_param=dim.text)
        used = {str(dim) for shape in shapes.values() for dim in shape or ()}
        ranges = {name: size for name, size in _ranges(old).items() if name in used}
        # An axis that an assumption defines is now named by its formula.
        sizes = (dim for shape in shapes.values() for dim in shape or () if not isinstance(dim, int))
        assume = dict.fromkeys(f"`{dim}` == {dim}" for dim in sizes if dim.text not in old.contract.axes)
        values = self._values(old.scenario.values)
        return Analysis(draft.view(), old.registry, Scenario(dims=ranges, values=values, assume=list(assume)))

    def _confirmed(self, witness: Witness, needs: str | None) -> Change | None:
        if repr(witness) in self._tried:
            return None
        self._tried.add(repr(witness))
        if len(self._tried) > _MOST_CONFIRMATIONS:
            self.limitations.append(f"only the first {_MOST_CONFIRMATIONS} suspect shapes were tried")
            return None
        renamed = self._renamed(witness)
        fault = _proven_fault(self._new.under(Scenario(renamed.shapes, values=renamed.values)))
        if fault is None or not self._worked(witness):
            return None
        node = fault.requirement.step.node
        message = f"the new model needs {needs}, which the old one did not"
        return Change(
            "contract-narrowed",
            message if needs else "the new model fails at every size that worked before",
            notes=(f"`{node.label}` ({node.op_type}) fails: {fault.requirement.message}",),
            witness=renamed,
        )

    def _resized_outputs(
        self, old: Analysis, new: Analysis, values: Mapping[str, bool]
    ) -> Iterator[tuple[object, Change]]:
        """Outputs whose size follows the inputs otherwise than before. Fixed sizes have been compared."""
        for before, after in self._outputs:
            first, second = _shape(old, before), _shape(new, after)
            for was, now in zip(first, second, strict=True) if len(first) == len(second) else ():
                point = (
                    None
                    if isinstance(was, int) and isinstance(now, int)
                    else old.contract.find(unequal(was, now))
                )
                if point is None:
                    continue
                witness = Witness(old.contract.shapes_at(point), values)
                renamed = self._renamed(witness)
                at_old, at_new = (
                    self._old_at(witness),
                    self._new.under(Scenario(renamed.shapes, values=renamed.values)),
                )
                shapes = _shape(at_old, before), _shape(at_new, after)
                differ = any(
                    a != b for a, b in zip(*shapes, strict=False) if isinstance(a, int) and isinstance(b, int)
                )
                if differ and not at_old.always_fails and not at_new.always_fails:
                    message = f"output `{after.name}` was {format_shape(shapes[0])} and is {format_shape(shapes[1])}"
                    yield (
                        after.name,
                        Change("output-resized", f"{message} for the same inputs", witness=renamed),
                    )
                    return

    def _newly_shared_names(self) -> Iterator[Change]:
        shapes = self._old.inference.inputs.shapes
        sizes: dict[str, set[Dim]] = {}
        for before, after in self._inputs:
            for dim, name in zip(shapes[before.name] or (), after.shape or (), strict=False):
                if isinstance(name, str):
                    sizes.setdefault(name, set()).add(dim)
        for name, dims in sizes.items():
            if len(dims) > 1:
                message = f"{counted(len(dims), 'size')} that could differ share the name `{name}` now"
                note = "no node was found to need them equal, but some runtimes go by the names"
                yield Change("axes-tied", message, breaking=False, notes=(note,))

    def _working_witness(self, condition: Condition) -> Witness | None:
        if condition not in self._witnesses:
            point = self._old.contract.find(condition) if len(self._witnesses) < _FEW_AXES else None
            point = point or next((p for p in self._common_points if Evaluator(p).condition(condition)), None)
            if point is None and len(self._witnesses) >= _FEW_AXES:
                point = self._old.contract.find(condition)
            self._witnesses[condition] = None if point is None else self._witness_if_worked(point)
        return self._witnesses[condition]

    @cached_property
    def _common_points(self) -> list[Point]:
        """Sizes that work and show many fixed axes at once. A point for each would take an inference for each."""
        contract = self._old.contract
        natural = contract.find(True) or {}
        fixed = ((str(dim), size) for *_, dim, size in _fixed_axes(self._old, self._inputs))
        moved = contract.find_near(
            natural | {name: size + 1 for name, size in fixed if natural.get(name) == size}
        )
        return [point for point in (natural, moved) if point and self._witness_if_worked(point)]

    def _witness_if_worked(self, point: Point) -> Witness | None:
        """One point often serves for the axes of every layer."""
        if (sizes := tuple(point.values())) not in self._at_points:
            witness = self._old.contract.witness_at(point)
            self._at_points[sizes] = self._renamed(witness) if self._worked(witness) else None
        return self._at_points[sizes]

    def _worked(self, witness: Witness) -> bool:
        old = self._old_at(witness)
        return not old.always_fails and all(
            item.advisory or item.choices for item in old.inference.violations
        )

    def _old_at(self, witness: Witness) -> Analysis:
        return self._old.under(
            Scenario(witness.shapes, values={**self._old.scenario.values, **witness.values})
        )

    def _renamed(self, witness: Witness) -> Witness:
        shapes = {self._names[name]: shape for name, shape in witness.shapes.items() if name in self._names}
        return Witness(shapes, self._values({**self._old.scenario.values, **witness.values}))

    def _values(self, values: Mapping[str, bool]) -> dict[str, bool]:
        return {self._names[name]: value for name, value in values.items() if name in self._names}


def _fixed_axes(
    old: Analysis, pairs: Sequence[tuple[ValueInfo, ValueInfo]]
) -> Iterator[tuple[ValueInfo, ValueInfo, int, Dim, int]]:
    for before, after in pairs:
        shapes = before.shape or (), old.inference.inputs.shapes[before.name] or (), after.shape or ()
        if len(set(map(len, shapes))) > 1:
            continue
        for axis, (declared, dim, size) in enumerate(zip(*shapes, strict=True)):
            if isinstance(size, int) and not isinstance(declared, int) and dim != size:
                yield before, after, axis, dim, size


def _ranges(analysis: Analysis) -> dict[str, tuple[int, int | None]]:
    axes = analysis.inference.inputs.axes
    return {name: (axis.lowest, axis.highest) for name, axis in axes.items() if axis.named_by_user}


def _constraints(analysis: Analysis) -> list[Constraint]:
    """All that a model asks of its sizes. The contract's clauses leave out what earlier ones imply."""
    return analysis.collected.constraints


def _failing_points(old: Analysis, new: Analysis, constraint: Constraint) -> Iterator[Point]:
    """Sizes that the old contract admits and that break a constraint of the new model."""
    failing: Condition = negate(constraint.condition)
    if (point := old.contract.find(failing)) is not None:
        yield point
        return
    # The old contract has looked only as far as its own limits called for.
    node, axes = constraint.requirement.step.node, old.contract.axes
    for clause in new.contract.clauses:
        if clause.requirement.step.node is node and clause.failing and set(clause.axes) <= set(axes):
            sizes = {name: clause.failing[name] for name in clause.axes}
            beyond = {
                n: (size, axes[n].highest)
                for n, size in sizes.items()
                if size > old.contract.sizes(n).tried[-1]
            }
            if beyond:
                farther = old.under(replace(old.scenario, dims={**old.scenario.dims, **beyond}))
                if (point := farther.contract.find(failing)) is not None:
                    yield sizes | point


def _needs(new: Analysis, constraint: Constraint) -> str:
    names = {symbol.text for symbol in constraint.condition.symbols}
    if len(names) == 1 and not constraint.requirement.choices:
        (name,) = names
        if (text := new.contract.sizes(name).describe(name)) != "any":
            return text
    node = constraint.requirement.step.node
    clauses = (
        c.text for c in new.contract.clauses if c.requirement.step.node is node and set(c.axes) <= names
    )
    return next(clauses, constraint.condition.text)


def _proven_fault(analysis: Analysis) -> Fault | None:
    return next((fault for fault in analysis.faults if fault.certainty == Certainty.PROVEN), None)


def _shape(analysis: Analysis, info: ValueInfo) -> Sequence[Dim]:
    facts = analysis.inference.main.facts.get(info.name)
    return (facts.shape or ()) if facts else ()
