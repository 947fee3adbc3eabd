"""Runs a fixed model against its original."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxlint.contract import Analysis
from onnxlint.errors import OnnxlintError
from onnxlint.findings import Finding
from onnxlint.graph import Model, Node
from onnxlint.plugins import load_catalog
from onnxlint.runtime.model_comparison import compare_models
from onnxlint.runtime.options import RunOptions
from onnxlint.settings import Settings
from onnxlint.text import counted
from onnxlint.workflows.derived import fitted


def compare_fixed(
    original: Model, fixed: Model, settings: Settings, changing: Sequence[Finding]
) -> tuple[str, ...]:
    """Lines that say how the two compare. Raises on a difference that the `changing` fixes do not explain."""
    for name, tensor, _ in original.tensors():
        if tensor.location is not None and tensor.problem:
            return (
                f"not compared with the original, whose `{name}` cannot be read: {tensor.problem.reason}",
            )
    registry = load_catalog(settings.plugins).registry
    options = replace(settings.run or RunOptions(provider="cpu"), provider="cpu", expect={})
    excused = tuple(f"the new `{name}` " for name in _outputs_after(fixed, changing))
    new_sizes, lines = fitted(settings, fixed).effective_scenarios(), []
    for name, sizes in settings.effective_scenarios().items():
        old, new = Analysis(original, registry, sizes), Analysis(fixed, registry, new_sizes[name])
        # Sizes that the user named may be the very ones at which the original fails.
        if old.always_fails:
            old, new = old.unrestricted, new.unrestricted
        result = compare_models(old, new, options)
        scenario = f" in scenario `{name}`" if name else ""
        for difference in result.differences:
            if not difference.startswith(excused):
                raise OnnxlintError(
                    f"nothing was written: the fixes changed what the model does: {difference}"
                )
        if not result.compared:
            lines.append(f"not compared with the original{scenario}: {result.reason}")
            continue
        verdict = "unsafe fixes changed the results" if result.differences else "the results are the same"
        verdict += ", as far as they could be compared" if result.reason else ""
        lines.append(
            f"compared with the original{scenario} in {counted(len(result.shapes), 'run')}: {verdict}"
        )
        lines += [f"  {difference}" for difference in result.differences]
        lines += [f"  left out: {result.reason}"] if result.reason else []
    return tuple(lines)


def _outputs_after(model: Model, findings: Sequence[Finding]) -> list[str]:
    """The outputs that depend on the nodes at which these findings were fixed."""
    graph, outputs = model.graph, [info.name for info in model.graph.outputs]
    pending: list[Node] = []
    for finding in findings:
        name = finding.fix.arguments.get("output") if finding.fix else None
        nodes = [node for item in model.graphs if name and (node := item.producers.get(name))]
        holders = list(map(_outermost, nodes))
        # A function may be called from anywhere, and a node that is gone cannot be traced.
        if not holders or any(holder.graph is not graph for holder in holders):
            return outputs
        pending += holders
    reached: set[str] = set()
    for node in pending:
        for name in set(node.outputs) - reached:
            reached.add(name)
            pending += graph.consumers.get(name, ())
    return [name for name in outputs if name in reached]


def _outermost(node: Node) -> Node:
    while node.graph.owner is not None:
        node = node.graph.owner
    return node
