"""Runs a fixed model against its original."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.dataflow.solver import ALL_INPUTS, Solver
from onnxlint.diagnostics.findings import Finding
from onnxlint.engine.catalog import load_catalog
from onnxlint.errors import OnnxlintError
from onnxlint.execution.comparison.models import compare_models
from onnxlint.execution.options import RunOptions
from onnxlint.graph import Model
from onnxlint.inference.facts import FAILED
from onnxlint.surgery.edits import RETYPING_ACTIONS
from onnxlint.text import counted


def compare_fixed(
    original: Model, fixed: Model, settings: Settings, changing: Sequence[Finding]
) -> tuple[str, ...]:
    """Lines that say how the two compare. Raises on a difference that the `changing` fixes do not explain."""
    for name, tensor, _ in original.tensors():
        if tensor.location is not None and tensor.problem:
            return (
                f"not compared with the original, whose `{name}` cannot be read: {tensor.problem.reason}",
            )
    registry = load_catalog(settings.plugins).registry(settings)
    options = replace(settings.run or RunOptions(provider="cpu"), provider="cpu", expect={})
    new_sizes, lines = settings.fitted(fixed).effective_scenarios(), []
    for name, sizes in settings.effective_scenarios().items():
        old, new = Analysis(original, registry, sizes), Analysis(fixed, registry, new_sizes[name])
        excused = _outputs_after(new, changing)
        # Sizes that the user named may be the very ones at which the original fails.
        if old.always_fails:
            old, new = old.unrestricted, new.unrestricted
        result = compare_models(old, new, options, exactly=True)
        scenario = f" in scenario `{name}`" if name else ""
        for difference in result.differences:
            if difference.output not in excused:
                raise OnnxlintError(
                    f"nothing was written: the fixes changed what the model does: {difference.text}"
                )
        if not result.compared:
            lines.append(f"not compared with the original{scenario}: {result.reason}")
            continue
        verdict = "unsafe fixes changed the results" if result.differences else "the results are the same"
        verdict += ", as far as they could be compared" if result.reason else ""
        lines.append(
            f"compared with the original{scenario} in {counted(len(result.shapes), 'run')}: {verdict}"
        )
        lines += [f"  {difference.text}" for difference in result.differences]
        lines += [f"  left out: {result.reason}"] if result.reason else []
    return tuple(lines)


def uncovered_by(applied: Sequence[Finding], original: Model, settings: Settings) -> set[str]:
    """The names and outputs of the nodes that a mended type error had kept from being checked."""
    if not any(finding.fix and finding.fix.action in RETYPING_ACTIONS for finding in applied):
        return set()
    sizes = next(iter(settings.effective_scenarios().values()))
    steps = Analysis(original, load_catalog(settings.plugins).registry(settings), sizes).inference.steps
    checked = {step.node for step in steps if not any(FAILED in facts.doubts for facts in step.outputs)}
    return {
        name for node in original.nodes if node not in checked for name in (node.name, *node.outputs) if name
    }


def _outputs_after(analysis: Analysis, findings: Sequence[Finding]) -> list[str]:
    """The outputs that depend on the nodes at which these findings were fixed."""
    inference, outputs = analysis.inference, [info.name for info in analysis.model.graph.outputs]
    names = {finding.fix.arguments.get("output") for finding in findings if finding.fix}
    # A node that is gone cannot be traced.
    if not names.issubset(name for node in analysis.model.nodes for name in node.outputs):
        return outputs
    reached = Solver(inference).reached((), ALL_INPUTS, lambda step: names.intersection(step.node.outputs))
    return [name for name, facts in zip(outputs, inference.main.results, strict=True) if facts in reached]
