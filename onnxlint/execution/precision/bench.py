"""Sets up a probe and the inputs for it, for the commands that work on precision alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from onnxlint.contract import Analysis
from onnxlint.errors import OnnxlintError
from onnxlint.execution.failures import gist
from onnxlint.execution.inputs.feeds import checked_feeds
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.inputs.trials import Trial, plan
from onnxlint.execution.options import RunOptions
from onnxlint.execution.precision.probe import Probe
from onnxlint.execution.process import CannotRun, RuntimeFailure
from onnxlint.execution.runner import Runner, Values
from onnxlint.execution.session import Session


class Bench(NamedTuple):
    probe: Probe
    trials: list[Trial]
    feeds: list[Values]

    @property
    def made_up(self) -> list[str]:
        """The inputs that the user did not supply."""
        given = self.trials[0].supplied.keys() | self.trials[0].switches.keys()
        return [name for name in self.feeds[0] if name not in given]


@contextmanager
def bench_for(analysis: Analysis, options: RunOptions, *, as_if_converted: bool) -> Iterator[Bench]:
    """Raises `OnnxlintError` if the model cannot be run, also while the bench is in use."""
    if contradictions := analysis.inference.inputs.contradictions:
        raise OnnxlintError(contradictions[0].message)
    feeds = checked_feeds(analysis.model.graph, options.feed)
    trials = [trial for feed in feeds for trial in plan(analysis, feed.inputs)]
    # The smallest sizes show no magnitude that the others do not.
    trials = [trial for trial in trials if trial.label != "smallest"] or trials
    try:
        with Runner(options) as runner:
            probe = Probe(Session(analysis, runner), as_if_converted=as_if_converted)
            yield Bench(probe, trials, [inputs_for(trial) for trial in trials])
    except CannotRun as refusal:
        raise OnnxlintError(str(refusal)) from refusal
    except RuntimeFailure as failure:
        advice = "`onnxlint check --run cpu` says more"
        raise OnnxlintError(f"the model does not run on the CPU: {gist(failure.text)}; {advice}") from failure
