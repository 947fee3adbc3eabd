"""Searches for the fewest nodes that still show a finding."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.diagnostics.findings import Finding, Severity
from onnxlint.diagnostics.places import node_at
from onnxlint.diagnostics.reports import Report
from onnxlint.engine.linter import lint_model
from onnxlint.errors import UsageError
from onnxlint.graph import Graph, Model, Node
from onnxlint.surgery.cutting import Cutter
from onnxlint.surgery.draft import Draft

# Thinning out stops after linting this many nodes in all. It is no time limit, so results repeat.
_EFFORT = 60_000
_EFFORT_OF_A_LINT = 20
_WALKED_FOR_A_LINTED = 20
_NODE_INDEX = re.compile(r"`#\d+")


class Judge:
    """Decides whether a smaller model shows the same finding, and no error of its own making."""

    def __init__(self, finding: Finding, original: Report, settings: Settings) -> None:
        self.finding = finding
        self.effort = 0
        self._settings = settings
        self._faults = {item.rule for item in original.findings if item.severity == Severity.ERROR}

    def accepts(self, draft: Draft) -> bool:
        model = draft.view()
        self.effort += len(model.nodes) + _EFFORT_OF_A_LINT
        if self.same_finding(model) is None:
            return False
        report = lint_model(model, replace(self._settings, weights=False).fitted(model))
        errors = {item.rule for item in report.findings if item.severity == Severity.ERROR}
        return errors <= self._faults

    def same_finding(self, model: Model, settings: Settings | None = None) -> Finding | None:
        settings = replace(settings or self._settings, select=(self.finding.rule,))
        try:
            report = lint_model(model, settings.fitted(model))
        except UsageError:
            # The sizes that the user named do not fit this cut, so it cannot show what they saw.
            return None
        return next(filter(self._is_same, report.findings), None)

    def _is_same(self, other: Finding) -> bool:
        finding = self.finding
        if other.site != finding.site or other.severity != finding.severity:
            return False
        # A finding about sizes must name the same sizes. Others may count fewer repeats.
        is_about_sizes = finding.witness is not None or not (finding.node or finding.tensor)
        return not is_about_sizes or _NODE_INDEX.sub("", other.message) == _NODE_INDEX.sub(
            "", finding.message
        )


def fewest_nodes(analysis: Analysis, judge: Judge) -> Draft:
    """Tries the finding's own graph first, and then those around it. At worst, the whole model."""
    model, finding = analysis.model, judge.finding
    for graph, seeds in _starting_points(model, finding):
        cutter = Cutter(model, graph, analysis.inference)
        tensors = [finding.tensor] if finding.tensor is not None and not finding.place else []
        axes = _axes_named(analysis, finding) if graph is model.graph else set()
        searches = [_Search(cutter, judge, tensors, axes, training=False)]
        if model.training and graph is model.graph:
            searches.append(_Search(cutter, judge, [*tensors, *_trained(model)], axes, training=True))
        for search in searches:
            if found := search.run(seeds):
                return found
    return Draft.of(model)


def _starting_points(model: Model, finding: Finding) -> Iterator[tuple[Graph, list[Node]]]:
    node, main = node_at(model, finding.place), model.graph
    if finding.place is None and finding.tensor is not None:
        home = next((graph for graph in model.graphs if finding.tensor in graph.defined), main)
        node = home.producers.get(finding.tensor) or home.owner
    chain = []
    while node is not None:
        chain.append(node)
        node = node.graph.owner
    if chain and chain[-1].graph is main:
        yield from ((node.graph, [node]) for node in chain)
    elif finding.place and finding.place.main_index is not None:
        yield main, [main.nodes[finding.place.main_index]]
    else:
        yield main, list(main.consumers.get(finding.tensor or "", ()))[:1]


def _axes_named(analysis: Analysis, finding: Finding) -> set[str]:
    """The axes that the finding's node limits, and that the judge insists on since the message names them."""
    node = node_at(analysis.model, finding.place)
    if finding.witness is None or node is None or node.graph is not analysis.model.graph:
        return set()
    words = set(re.findall(r"\w+", finding.message))
    clauses = (clause for clause in analysis.contract.clauses if clause.requirement.step.node is node)
    return {axis for clause in clauses for axis in clause.axes if axis in words}


def _trained(model: Model) -> list[str]:
    """What `training_info` needs of the main graph."""
    names = [name for entry in model.training for name in entry.algorithm.captures]
    for entry in model.training:
        names += [name for pair in (*entry.initialization_bindings, *entry.update_bindings) for name in pair]
    return [name for name in dict.fromkeys(names) if name in model.graph.defined]


class _Search:
    def __init__(
        self, cutter: Cutter, judge: Judge, tensors: Sequence[str], axes: set[str], *, training: bool
    ) -> None:
        self._cutter = cutter
        self._judge = judge
        self._tensors = tensors
        self._axes = axes
        self._upstream: dict[Node, list[Node] | None] = {}
        """The nodes that each one reads from; None where it reads one of the axes."""
        self._training = training
        self._rejected: set[frozenset[Node]] = set()

    def run(self, seeds: list[Node]) -> Draft | None:
        for nodes in self._neighbourhoods(seeds):
            if draft := self._try(nodes):
                return self._thinned(nodes, len(seeds), draft)
        return None

    def _neighbourhoods(self, seeds: list[Node]) -> Iterator[list[Node]]:
        """Ever more nodes around the seeds: those that lead there, and those on every side."""
        upstream = self._by_distance(seeds, downstream=False)
        around = self._by_distance(seeds, downstream=True)
        everything = list(dict.fromkeys((*around, *(n for n in self._cutter.graph.nodes if _is_choice(n)))))
        count = 1
        while count < 2 * len(everything):
            yield upstream[:count]
            yield everything[:count]
            count *= 2
        yield list(dict.fromkeys((*everything, *self._cutter.graph.nodes)))

    def _by_distance(self, seeds: list[Node], *, downstream: bool) -> list[Node]:
        order, seen, followed = list(seeds), set(seeds), set()
        for node in order:
            for name in (*node.reads, *node.outputs):
                if name in followed:
                    continue
                followed.add(name)
                readers = self._cutter.graph.consumers.get(name, ()) if downstream else ()
                for other in (*self._cutter.writers(name), *readers):
                    if other not in seen and _is_choice(other):
                        seen.add(other)
                        order.append(other)
        return order

    def _thinned(self, nodes: list[Node], fixed: int, draft: Draft) -> Draft:
        """Leaves out ever shorter runs of nodes, the farthest first."""
        budget = self._judge.effort + _EFFORT
        run = max(1, (len(nodes) - fixed) // 2)
        while True:
            count = len(nodes)
            for end in range(count, fixed, -run):
                if self._judge.effort > budget:
                    return draft
                fewer = nodes[: max(fixed, end - run)] + nodes[end:]
                if smaller := self._try(fewer):
                    nodes, draft = fewer, smaller
            if run == 1 and len(nodes) == count:
                return draft
            run = max(1, min(run, len(nodes) - fixed) // 2)

    def _try(self, nodes: Sequence[Node]) -> Draft | None:
        if self._axes and not self._reaches_an_axis(nodes):
            self._judge.effort += len(nodes) // _WALKED_FOR_A_LINTED
            return None
        key = frozenset(nodes)
        if key not in self._rejected:
            draft = self._cutter.cut(nodes, self._tensors, training=self._training)
            if self._judge.accepts(draft):
                return draft
            self._rejected.add(key)
        return None

    def _reaches_an_axis(self, nodes: Sequence[Node]) -> bool:
        """Whether a tensor from which the first node is computed would become an input that has such an axis.

        A cut through the way of a size leaves `height - 2` under a name of its own. Seeing that takes no lint.
        """
        left, pending = set(nodes), [nodes[0]]
        for node in pending:
            if node not in self._upstream:
                sizes = (size for name in node.reads for size in self._cutter.sizes_of(name))
                writers = [writer for name in node.reads for writer in self._cutter.writers(name)]
                self._upstream[node] = writers if self._axes.isdisjoint(sizes) else None
            if (earlier := self._upstream[node]) is None:
                return True
            pending += left.intersection(earlier)
            left.difference_update(earlier)
        return False


def _is_choice(node: Node) -> bool:
    """Constants come along with their readers."""
    return node.op_type != "Constant"
