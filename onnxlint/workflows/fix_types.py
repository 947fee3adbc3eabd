"""Finds all type repairs in one pass, although each type error hides the ones after it.

Inference stops at each such error. The rules are asked about that node alone, their repair is made on the facts,
and inference goes on. So they choose as they would if the model were edited and linted for each repair.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis, Fault
from onnxlint.contract.faults import Certainty
from onnxlint.diagnostics.findings import Finding, Fix
from onnxlint.diagnostics.places import node_at
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.context import Context
from onnxlint.engine.linter import adjusted, reporting_crashes
from onnxlint.engine.rule import RequirementRule
from onnxlint.graph import Model, Node
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.requirements import Requirement
from onnxlint.inference.retyping import RetypingEngine
from onnxlint.surgery.edits import RETYPING_ACTIONS
from onnxlint.workflows.fix_chains import Identity, analysis_for, check_fix, graph_meant, identity


def type_repairs(
    offers: Sequence[Finding],
    applied: Sequence[Finding],
    view: Model,
    settings: Settings,
    is_allowed: Callable[[Finding], bool],
) -> list[Finding]:
    """The findings that would show in turn. The first round does without, since one repair is often all."""
    if not (rules := {finding.rule for finding in applied if _retypes(finding)}):
        return []
    rules |= {finding.rule for finding in offers if _retypes(finding)}
    if (offer := next((finding for finding in offers if finding.rule in rules), None)) is None:
        return []
    repairs = _Repairs(analysis_for(offer, view, settings), rules, settings, is_allowed).run()
    return [replace(finding, scenarios=offer.scenarios) for finding in repairs]


def _retypes(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.action in RETYPING_ACTIONS


def _fits(node: Node, arguments: Mapping[str, Any]) -> bool:
    """Whether a fix is about this node, and about inputs that it has."""
    positions = arguments["positions"] if "positions" in arguments else [arguments["position"]]
    given = {position for position, name in enumerate(node.inputs) if name}
    return arguments["output"] in node.outputs and given.issuperset(positions)


class _Repairs:
    def __init__(
        self,
        analysis: Analysis,
        rules: Collection[str],
        settings: Settings,
        is_allowed: Callable[[Finding], bool],
    ) -> None:
        self._settings, self._is_allowed = settings, is_allowed
        self._catalog = load_catalog(settings.plugins)
        self._rules = [rule for rule in self._catalog.selected(settings) if rule.name in rules]
        self._engine = RetypingEngine(analysis.inference, self._repair)
        self._context = _NodeContext(analysis, settings, self._engine)
        self._made: dict[Identity, Finding] = {}
        self._exempt: set[tuple[str, str | None]] = set()

    def run(self) -> list[Finding]:
        self._engine.run(self._engine.inputs.declared_bounds())
        return list(self._made.values())

    def _repair(self, steps: Sequence[Step], fault: Requirement) -> bool:
        count = len(self._made)
        self._context.focus(steps, fault)
        # Asked in full first, since a repair changes the facts that the rules read.
        for chain in list(self._chains(fault)):
            for finding in chain:
                if (kept := self._unless_exempt(finding)) is None:
                    break
                if (
                    kept.fix
                    and _retypes(kept)
                    and self._is_allowed(kept)
                    and identity(kept) not in self._made
                ):
                    check_fix(kept)
                    node = node_at(self._context.model, kept.place)
                    if node is not None and self._make(kept.fix, node, fault.step):
                        self._made[identity(kept)] = kept
        return len(self._made) > count

    def _chains(self, fault: Requirement) -> Iterator[Sequence[Finding]]:
        context = self._context
        for rule in self._rules:
            is_its_fault = isinstance(rule, RequirementRule) and fault.kind in rule.worded_kinds()
            # The fault of an If may be that a branch returns another type than it declares.
            if is_its_fault or fault.step.node.subgraphs:
                context.begin(rule.name)
                # The next lint meets the same fault, and reports the crash.
                with reporting_crashes(rule.name, []):
                    yield from ((finding, *finding.folded) for finding in rule.check(context))
                    yield from map(list, rule.fix_chains(context))

    def _unless_exempt(self, finding: Finding) -> Finding | None:
        """In a report, an exempt finding may stand for others with its cause or message. Those are left to it."""
        marks = {(finding.rule, finding.message), (finding.rule, finding.tensor or finding.message)}
        kept = next(adjusted([finding], self._settings, self._catalog), None)
        if kept is None:
            self._exempt |= marks
        return kept if self._exempt.isdisjoint(marks) else None

    def _make(self, fix: Fix, node: Node, failed: Step) -> bool:
        """Makes a repair on the facts, if it is for the failed node or for what its subgraphs return."""
        engine, arguments = self._engine, fix.arguments
        if fix.action == "cast-output":
            if (graph := graph_meant(fix, node)).owner is not failed.node:
                return False
            engine.cast_output(graph, arguments["tensor"], arguments["dtype"])
        elif node is not failed.node:
            return False
        elif fix.action == "set-type":
            engine.set_type(failed.scope, arguments["tensor"], arguments["dtype"])
        elif not _fits(node, arguments):
            return False
        elif fix.action == "cast-inputs":
            engine.cast_inputs(node, arguments["positions"], arguments["dtype"])
        else:
            engine.set_input(node, arguments["position"], arguments["values"], arguments["dtype"])
        return True


class _NodeContext(Context):
    """Shows a rule one node and its subgraphs, in a model whose inference has come only this far."""

    def __init__(self, analysis: Analysis, settings: Settings, engine: RetypingEngine) -> None:
        wording = load_catalog(settings.plugins).wording
        super().__init__(analysis, settings, wording, None)
        self._whole = Context(analysis, settings, wording, None)
        self._engine = engine
        self._faults: list[Fault] = []

    def focus(self, steps: Sequence[Step], fault: Requirement) -> None:
        whole, ledger = self._whole.inference, copy.copy(self._engine.ledger)
        ledger.steps, ledger.requirements = list(steps), [fault]
        self.inference = Inference(
            self.model, whole.registry, whole.inputs, steps[0].scope, (), whole.knowledge, ledger
        )
        self._faults = [Fault(fault, Certainty.PROVEN)]
        self._shared.clear()

    def begin(self, check: str) -> None:
        # The intervals upstream are kept, or each repair would work them all out again.
        self._check = check
        self.refill()
        self._constants.refill()

    @property
    def faults(self) -> Sequence[Fault]:
        return self._faults

    def consumers(self, facts: Facts) -> Sequence[Step]:
        return self._whole.consumers(self._original(facts))

    def is_output(self, facts: Facts) -> bool:
        return self._whole.is_output(self._original(facts))

    def depends_on_data(self, facts: Facts) -> bool:
        return self._whole.depends_on_data(self._original(facts))

    def _original(self, facts: Facts) -> Facts:
        return self._engine.originals.get(facts, facts)
