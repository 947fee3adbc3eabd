"""Asks a rule whose fixes keep uncovering one another for all of them at once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.diagnostics.findings import Finding, Fix
from onnxlint.diagnostics.folding import grouped
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.context import Context
from onnxlint.engine.linter import adjusted
from onnxlint.engine.rule import Rule
from onnxlint.errors import UsageError
from onnxlint.graph import Graph, Model, Node
from onnxlint.inference.inputs import ranges_first
from onnxlint.surgery.edits import Edit, check_edit

Identity = tuple[str, int, int | None]


def with_chains(
    offers: Sequence[Finding], rules: Collection[str], view: Model, settings: Settings
) -> list[Finding]:
    """The findings, and for these rules also those that would show once the ones before them are fixed."""
    extended, catalog = list(offers), load_catalog(settings.plugins)
    for group in grouped(offers, lambda finding: finding.rule):
        if group[0].rule in rules:
            known = {identity(finding) for finding in group}
            for chain in (*(finding.folded for finding in group), *_chains(group[0], view, settings)):
                for finding in chain:
                    # One that the user exempted stays, and so goes on hiding the rest.
                    if (kept := next(adjusted([finding], settings, catalog), None)) is None:
                        break
                    if (key := identity(kept)) not in known:
                        known.add(key)
                        extended.append(replace(kept, scenarios=group[0].scenarios))
    return extended


def _chains(offer: Finding, view: Model, settings: Settings) -> Iterable[Iterable[Finding]]:
    catalog = load_catalog(settings.plugins)
    rule = catalog.rule(offer.rule)(settings.options.get(offer.rule))
    if type(rule).fix_chains is Rule.fix_chains:
        return ()
    context = Context(analysis_for(offer, view, settings), settings, catalog.wording, None)
    context.begin(rule.name)
    return rule.fix_chains(context)


def analysis_for(offer: Finding, view: Model, settings: Settings) -> Analysis:
    """The model in the first scenario that shows a finding."""
    scenarios = settings.fitted(view).effective_scenarios()
    sizes = scenarios[offer.scenarios[0]] if offer.scenarios else next(iter(scenarios.values()))
    return Analysis(view, load_catalog(settings.plugins).registry(settings), ranges_first(view.graph, sizes))


def check_fix(finding: Finding) -> None:
    assert finding.fix is not None
    try:
        check_edit(Edit(finding.fix.action, finding.fix.arguments))
    except UsageError as error:
        raise UsageError(f"the rule `{finding.rule}` offers a broken fix: {error}") from error


def graph_meant(fix: Fix, node: Node) -> Graph:
    """The graph in which a fix's names are looked up: its node's, or the subgraph of that node which it names."""
    role = fix.arguments.get("subgraph")
    return next((graph for graph in node.subgraphs if graph.role == role), node.graph)


def identity(finding: Finding) -> Identity:
    """Two subgraphs may use one name."""
    graph, index = finding.place.address if finding.place else (0, 0)
    return repr(finding.fix), graph, index if finding.fix and finding.fix.arguments.get("subgraph") else None
