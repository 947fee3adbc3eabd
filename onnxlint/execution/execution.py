"""What happened when a model was run: the entry point of `--run`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxlint.contract import Analysis
from onnxlint.errors import UsageError
from onnxlint.execution.examination import Examination
from onnxlint.execution.failures import attempt, load_failure
from onnxlint.execution.fidelity.saving import refuse_to_overwrite
from onnxlint.execution.inputs.arrays import checked_expectations
from onnxlint.execution.inputs.feeds import checked_feeds
from onnxlint.execution.inputs.trials import Trial, plan, supplied_inputs
from onnxlint.execution.observations import Excuse, FailureKind, Stage, inputs_text, provider_name
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, RuntimeFailure
from onnxlint.execution.record import Record
from onnxlint.execution.references.opening import opened, parameters_of, resolved
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Session
from onnxlint.inference import Scenario
from onnxlint.text import counted

_REFERENCES = {
    "cpu": "the CPU",
    "expected": "the expected values",
    "reference": "the reference",
}


class Execution(Record):
    def __init__(self, analysis: Analysis, options: RunOptions) -> None:
        super().__init__()
        self.fell_back: str | None = None
        """Why `auto` did not use CUDA."""
        self._analysis = analysis
        self._options = options
        self._confirmed: dict[str, bool] = {}

    def fails_at(self, shapes: Mapping[str, tuple[int, ...]], values: Mapping[str, Any]) -> bool:
        """Whether the runtime fails on these shapes, and not merely for the values that were made up."""
        key = repr((dict(shapes), dict(values)))
        if key not in self._confirmed:
            self._confirmed[key] = self._fails_at(shapes, values)
        return self._confirmed[key]

    def _fails_at(self, shapes: Mapping[str, tuple[int, ...]], values: Mapping[str, Any]) -> bool:
        if (
            self.provider is None
            or self.build
            or any(failure.stage == Stage.LOAD for failure in self.failures)
        ):
            return False
        analysis = self._analysis.under(Scenario(shapes, values={**self._analysis.scenario.values, **values}))
        trial = Trial("given", shapes, {}, supplied_inputs(analysis, {}), analysis)
        try:
            with Runner(self._options) as runner:
                session = Session(analysis, runner)
                if load_failure(session, self.provider):
                    return False
                _, failure = attempt(session, trial, self.provider)
        except (CannotRun, RuntimeFailure) as problem:
            self.skip("witness", f"a witness was not confirmed: {problem}")
            return False
        if failure is None or failure.kind not in (FailureKind.ERROR, FailureKind.CRASH):
            return False
        foreseen = {item.step.node for item in analysis.contract.position_requirements}
        return failure.doubt is None or failure.node in foreseen

    def to_dict(self) -> dict[str, Any]:
        runs = [
            {
                "sizes": label,
                "shapes": {name: list(shape) for name, shape in inputs.shapes.items()},
                "values": dict(inputs.values),
                "completed": completed,
            }
            for label, inputs, completed in self.runs
        ]
        return {
            "requested": self._options.provider,
            "provider": self.provider,
            "runtime_version": self.runtime_version,
            "device_id": self._options.device_id if self.provider not in (None, "cpu") else None,
            "nodes": self.node_counts,
            "runs": runs,
            "compared": {reference: list(names) for reference, names in self.compared.items()},
            "provider_signals": {name: kept.to_dict() for name, kept in self.provider_signals.items()},
            "true_float16": self.true_floats,
            "awkward_inputs": self.awkward,
            "reference": self.fidelity and self.fidelity.to_dict(),
            "build": self.build and self.build.to_dict(),
            "summary": self.build.summary() if self.build else self._summary(),
        }

    def _summary(self) -> list[str]:
        if self.provider is None:
            return []
        where = f"on {provider_name(self.provider)} with onnxruntime {self.runtime_version}"
        lines = [f"CUDA is not usable, so the CPU was used: {self.fell_back}"] if self.fell_back else []
        if not self.runs:
            return [*lines, f"did not load {where}" if self.failures else f"loaded {where}, but did not run"]
        counts = [f"{counted(n, 'node')} on {provider_name(p)}" for p, n in (self.node_counts or {}).items()]
        verb = "ran" if any(completed for _, _, completed in self.runs) else "failed"
        if self.node_counts and self.provider != "cpu" and not self.node_counts[self.provider]:
            cause = f"as {provider_name(self.provider)} took no node"
            where = f"wholly on the CPU, {cause}, with onnxruntime {self.runtime_version}"
        lines.append(f"{verb} {where}" + (f": {', '.join(counts)}" if counts else ""))
        for label, inputs, completed in self.runs:
            outcome = "" if completed else " (failed)"
            lines.append(f"  {label} sizes{outcome}: {inputs_text(inputs) or 'no tensor inputs'}")
        if self.true_floats:
            lines.append("  also with each float16 and bfloat16 tensor stored as a GPU would")
        if self.awkward:
            lines.append(f"  also where {'; where '.join(self.awkward)}")
        for reference, names in self.compared.items():
            lines.append(f"  compared {counted(len(names), 'output')} with {_REFERENCES[reference]}")
            if reference == "cpu" and self.provider_signals:
                name, kept = min(self.provider_signals.items(), key=lambda item: item[1].snr)
                lines += [f"    `{name}` is the farthest, with {kept}"] if kept.snr < math.inf else []
        if self.provider != "cpu" and "cpu" not in self.compared and verb == "ran":
            lines.append("  no output was compared with the CPU")
        lines += [f"    {line}" for line in self.fidelity.summary()] if self.fidelity else []
        return lines


def execute(analysis: Analysis, options: RunOptions) -> Execution:
    """Run a model as `options` ask. Only a bad request raises; all else is in the result."""
    if options.provider == "tensorrt":
        from onnxlint.execution.tensorrt.building import build

        build(analysis, options, built := Execution(analysis, options))
        return built
    graph = analysis.model.graph
    source = None if options.reference is None else resolved(options.reference)
    feeds = checked_feeds(graph, options.feed, parameters_of(source))
    if options.expect and len(feeds) > 1:
        raise UsageError("`expect` holds the outputs for one feed, but several are given")
    expect = checked_expectations(graph, options.expect, {*feeds[0].inputs, *analysis.scenario.values})
    if options.save_inputs is not None:
        refuse_to_overwrite(options.save_inputs)
    execution = Execution(analysis, options)
    provider = options.first_choice
    if contradictions := analysis.inference.inputs.contradictions:
        execution.skip("run", f"the model was not run: {contradictions[0].message}", blocking=True)
        return execution
    trials = [trial for feed in feeds for trial in plan(analysis, feed.inputs)]
    try:
        with Runner(options) as runner, opened(source, analysis, options, feeds[0]) as reference:
            examination = Examination(Session(analysis, runner), provider, options, execution)
            examination.carry_out(trials, expect, reference, feeds)
        if source is not None and not any(completed for _, _, completed in execution.runs):
            execution.skip(
                "reference-mismatch", "the model did not run, so it was not compared with its reference"
            )
    except BrokenEnvironment as problem:
        if options.provider == "auto":
            return _on_the_cpu_instead(analysis, options, str(problem))
        execution = Execution(analysis, options)
        execution.skip("run", f"cannot run on {provider_name(provider)}: {problem}", blocking=True)
    except CannotRun as problem:
        execution.skip("run", str(problem), blocking=True)
    except RuntimeFailure as failure:
        execution.skip("run", f"onnxruntime failed between runs: {failure.text}", blocking=True)
    return execution


def _on_the_cpu_instead(analysis: Analysis, options: RunOptions, reason: str) -> Execution:
    execution = execute(analysis, replace(options, provider="cpu"))
    execution.fell_back, execution._options = reason, options
    for position, failure in enumerate(execution.failures):
        if "NOT_IMPLEMENTED" in failure.text:
            execution.failures[position] = replace(failure, doubt=Excuse.PROVIDER)
            execution.skip("run", "the CPU lacks a kernel that the model needs, and CUDA is not usable", True)
    return execution
