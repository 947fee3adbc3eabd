"""Runs two models on the same inputs, to see whether the new one still answers as the old one did."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onnxlint.contract import Analysis
from onnxlint.execution.comparison.judging import MADE_UP, Pair, Standard, is_real, judged, lowest_signals
from onnxlint.execution.comparison.signal import Signal
from onnxlint.execution.failures import attempt, load_failure, witness_of
from onnxlint.execution.inputs.arrays import in_types_of
from onnxlint.execution.inputs.feeds import checked_feeds
from onnxlint.execution.inputs.trials import plan
from onnxlint.execution.observations import inputs_text
from onnxlint.execution.old_runtimes import excuse_if_too_new
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, RuntimeFailure
from onnxlint.execution.runner import Runner, Values
from onnxlint.execution.session import Run, Session
from onnxlint.text import quoted


class Discrepancy(NamedTuple):
    output: str | None
    """None where the new model fails as a whole."""
    text: str


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    compared: bool
    """Whether at least one output could be compared, or the new model failed where the old one ran."""
    reason: str | None = None
    """Why nothing could be compared, or what was left out."""
    environment_problem: bool = False
    shapes: list[dict[str, tuple[int, ...]]] = field(default_factory=list)
    """The input shapes at which the old model ran."""
    differences: list[Discrepancy] = field(default_factory=list)
    provider: str | None = None
    is_real: bool = False
    """The user supplied the inputs of at least one run."""
    needs_real_inputs: bool = False
    """A quantized model differs on made-up inputs, which neither passes nor fails it."""
    signals: dict[str, Signal] = field(default_factory=dict)
    """For a lossy conversion, the least that each output keeps."""


def compare_models(
    old: Analysis, new: Analysis, options: RunOptions, *, exactly: bool = False
) -> ModelComparison:
    """Models of different precision are judged as a lossy conversion, unless `exactly`."""
    feeds = [feed.inputs for feed in checked_feeds(old.model.graph, options.feed)]
    provider = options.first_choice
    try:
        with Runner(options) as runner:
            before, after = (Session(side, runner).strictly() for side in (old, new))
            return _Comparer(before, after, provider, options, exactly).compare(feeds)
    except BrokenEnvironment as problem:
        if options.provider != "auto":
            return ModelComparison(compared=False, reason=str(problem), environment_problem=True)
        return compare_models(old, new, replace(options, provider="cpu"), exactly=exactly)
    except CannotRun as problem:
        return ModelComparison(compared=False, reason=str(problem))
    except RuntimeFailure as failure:
        return ModelComparison(compared=False, reason=f"the old model fails when run again: {failure.text}")


class _Comparer:
    def __init__(self, old: Session, new: Session, provider: str, options: RunOptions, exactly: bool) -> None:
        self._old = old
        self._new = new
        self._provider = provider
        self._target_version = options.target_version
        standard = Standard.between(new.analysis.inference, old.analysis.inference, options)
        self._standard = standard._replace(floors=None, is_quantized=False) if exactly else standard
        self._differences: dict[str | None, str] = {}
        self._left_out: dict[str, str] = {}
        self._compared = False

    def compare(self, feeds: Sequence[Values]) -> ModelComparison:
        known = {info.name for info in self._old.model.graph.required_inputs} | feeds[0].keys()
        if added := [info.name for info in self._new.model.graph.required_inputs if info.name not in known]:
            raise CannotRun(f"only the new model has the input {quoted(added)}")
        runs = self._old_runs(feeds)
        # One model at a time is loaded, so all of the new one's runs come first.
        pairs = [Pair(run, outputs, run.outputs, is_real(run)) for run, outputs in self._new_outputs(runs)]
        real = [pair for pair in pairs if pair.is_real]
        undecided = []
        for name, (verdict, pair) in judged(self._old, pairs, self._standard).items():
            if verdict.incomparable is MADE_UP:
                undecided.append(name)
            elif verdict.incomparable:
                self._left_out[name] = verdict.incomparable
            elif verdict.difference:
                self._differ(name, f"the new `{name}` {verdict.difference.text}{_with(pair.run)}")
            else:
                self._compared = True
        reasons = [f"`{name}` {why}" for name, why in self._left_out.items()]
        if undecided:
            reasons.append(
                f"the quantized model is neither passed nor failed: it differs in {quoted(undecided)} on made-up "
                "inputs, for which it was not calibrated; supply real ones with `--feed`"
            )
        if not self._compared and not reasons:
            reasons = ["the models have no output in common"]
        return ModelComparison(
            compared=self._compared,
            reason="; ".join(reasons) or None,
            shapes=[dict(run.trial.shapes) for run in runs],
            differences=[Discrepancy(*item) for item in self._differences.items()],
            provider=self._provider,
            is_real=bool(real),
            needs_real_inputs=bool(undecided),
            signals=lowest_signals(real or pairs) if self._standard.floors else {},
        )

    def _old_runs(self, feeds: Sequence[Values]) -> list[Run]:
        trials = [trial for feed in feeds for trial in plan(self._old.analysis, feed)]
        if failure := load_failure(self._old, self._provider):
            excuse_if_too_new(self._old, self._provider, self._target_version)
            raise CannotRun(f"the old model does not load: {failure.reason}")
        attempts = [attempt(self._old, trial, self._provider) for trial in trials]
        if runs := [run for run, _ in attempts if run is not None]:
            return runs
        raise CannotRun(f"the old model does not run: {next(f.reason for _, f in attempts if f)}")

    def _new_outputs(self, runs: list[Run]) -> Iterator[tuple[Run, Values]]:
        if failure := load_failure(self._new, self._provider):
            excuse_if_too_new(self._new, self._provider, self._target_version)
            self._differ(None, f"the new model does not load: {failure.reason}")
            return
        for run in runs:
            try:
                yield (
                    run,
                    self._new.run(
                        run.trial, self._provider, in_types_of(self._new.model.graph, run.inputs)
                    ).outputs,
                )
            except RuntimeFailure as error:
                self._differ(None, f"the new model fails{_with(run)}, where the old one runs: {error.text}")

    def _differ(self, output: str | None, sentence: str) -> None:
        self._compared = True
        self._differences.setdefault(output, sentence)


def _with(run: Run) -> str:
    return f" (with {inputs_text(witness_of(run.trial))})" if run.trial.shapes else ""
