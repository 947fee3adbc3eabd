"""Puts a model through its runs on one provider, and records all that is seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from onnxlint.execution import programs
from onnxlint.execution.agreement.comparison import Comparison
from onnxlint.execution.agreement.cpu_side import CpuSide
from onnxlint.execution.comparison.batch_axis import Batch
from onnxlint.execution.comparison.judging import MADE_UP, Pair, Standard, judged
from onnxlint.execution.comparison.signal import keep_lowest
from onnxlint.execution.failures import attempt, explained, load_failure, witness_of
from onnxlint.execution.fidelity.search import examine_fidelity
from onnxlint.execution.inputs.awkward import awkward_inputs
from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.narrow.emulation import as_stored, has_narrow_floats
from onnxlint.execution.observations import (
    Excuse,
    Failure,
    FailureKind,
    Mismatch,
    Refusal,
    Stage,
)
from onnxlint.execution.old_runtimes import excuse_if_too_new
from onnxlint.execution.options import RunOptions
from onnxlint.execution.outputs import (
    nan_on_awkward_inputs,
    non_finite_outputs,
    traced_non_finite,
    wrong_shapes,
)
from onnxlint.execution.precision.observing import first_overflow
from onnxlint.execution.process import BrokenEnvironment, CannotRun, RuntimeFailure
from onnxlint.execution.providers import provider_named
from onnxlint.execution.record import Record
from onnxlint.execution.references.base import Reference
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.graph import Node
from onnxlint.text import quoted

_PROVIDERS = "provider-output-mismatch"
_EXPECTED = "expected-output-mismatch"
_BATCH = "batch-dependent-output"
_OVERFLOW = "observed-float16-overflow"
_REFERENCE = "reference-mismatch"
_AWKWARD = "non-finite-output"


class Examination:
    def __init__(self, session: Session, provider: str, options: RunOptions, record: Record) -> None:
        self._session = session
        self._provider = provider
        self._record = record
        self._options = options
        self._fallback_rule = "cuda-cpu-fallback" if provider == "cuda" else "observed-cpu-fallback"
        self._left_out: set[tuple[str, str]] = set()

    def carry_out(
        self, trials: Sequence[Trial], expect: Values, reference: Reference | None, feeds: Sequence[Feed]
    ) -> None:
        record = self._record
        failure = load_failure(self._session, self._provider)
        if failure is not None and failure.refusal == Refusal.NO_KERNEL and self._stands_in_for_a_gpu():
            # The CPU has few kernels for bfloat16, and the copy that rounds needs none.
            self._session = Session(self._session.analysis, self._session.runner, as_stored)
            if not load_failure(self._session, self._provider):
                record.skip(
                    "load-failure", f"only a copy in float32 was run, since on the CPU: {failure.reason}"
                )
                failure = None
        if failure is not None:
            excuse_if_too_new(self._session, self._provider, self._options.target_version)
        record.provider, record.runtime_version = self._provider, self._session.runner.version
        if failure is not None:
            record.failures.append(failure)
            return
        placed = self._session.runner.placement(self._session.program, self._provider)
        runs = self._run_all(trials)
        with self._step(self._fallback_rule):
            self._place(placed)
        if not runs:
            return
        graph = self._session.model.graph
        found = {item.output: item for run in runs[::-1] for item in wrong_shapes(graph, run)}
        record.wrong_shapes = list(found.values())
        if self._provider == "cpu" and has_narrow_floats(self._session.analysis.inference):
            with self._step(_OVERFLOW, blocking=True):
                runs = self._in_true_floats(runs)
        if expect:
            with self._step(_EXPECTED, blocking=True):
                self._compare_with_expected(runs[0], expect)
        steady, on_cpu = (self._session, runs) if self._provider == "cpu" else self._compare_with_cpu(runs)
        with self._step(_BATCH):
            self._check_batch(steady, on_cpu or runs)
        with self._step("non-finite-output", blocking=True):
            self._check_finite(runs, expect)
        with self._step(_AWKWARD):
            self._try_awkward_inputs(runs[0])
        if reference is not None:
            with self._step(_REFERENCE, blocking=True):
                self._compare_with_reference(reference, runs, feeds)

    @contextmanager
    def _step(self, check: str, *, blocking: bool = False) -> Iterator[None]:
        try:
            yield
        except RuntimeFailure as failure:
            self._record.skip(check, f"a run that this check needs failed: {failure.text}", blocking)
        except BrokenEnvironment:
            raise
        except CannotRun as refusal:
            self._record.skip(check, str(refusal), blocking)

    def _stands_in_for_a_gpu(self) -> bool:
        analysis = self._session.analysis
        is_for_gpu = self._provider == "cpu" and "cuda" in analysis.registry.dialect.providers
        return is_for_gpu and has_narrow_floats(analysis.inference)

    def _in_true_floats(self, runs: list[Run]) -> list[Run]:
        """The runs whose values count from here on: where the CPU is the target, it really does hide rounding."""
        record, session = self._record, self._session
        record.overflow = first_overflow(session, runs, partial(record.skip, _OVERFLOW))
        record.true_floats = True
        if not self._stands_in_for_a_gpu():
            return runs
        rounding = Session(session.analysis, session.runner, as_stored)
        runs = [rounding.run(run.trial, "cpu", run.inputs) for run in runs]
        self._session = rounding
        return runs

    def _try_awkward_inputs(self, run: Run) -> None:
        record = self._record
        if not any(item.value == "NaN" for item in record.non_finite) and record.overflow is None:
            record.awkward = [str(item) for item in awkward_inputs(run.trial, run.inputs)]
            record.non_finite += nan_on_awkward_inputs(self._session, run, partial(record.skip, _AWKWARD))

    def _run_all(self, trials: Sequence[Trial]) -> list[Run]:
        runs, failures, refusals = [], [], []
        for trial in trials:
            try:
                run, failure = attempt(self._session, trial, self._provider)
            except BrokenEnvironment:
                raise
            except CannotRun as refusal:
                refusals.append((trial, refusal))
                continue
            if trial.shortfall:
                self._record.skip("run", trial.shortfall)
            self._record.runs.append((trial.label, witness_of(trial), run is not None))
            runs += [run] if run else []
            failures += [(trial, failure)] if failure else []
            if failure is not None and run is None and failure.kind == FailureKind.HANG:
                break
        if not self._record.runs:
            raise refusals[0][1]
        for trial, problem in refusals:
            self._record.skip("run", f"the {trial.label} sizes were not run: {problem}")
        self._weigh(failures, runs)
        return runs

    def _weigh(self, failures: Sequence[tuple[Trial, Failure]], runs: Sequence[Run]) -> None:
        """Keep one failure for each node. One at sizes that nobody asked for proves little."""
        found: dict[tuple[Node | None, str, bool], Failure] = {}
        for trial, failure in failures:
            inputs = trial.analysis.inference.inputs
            is_asked_for = all(axis.named_by_user for axis in inputs.axes.values()) and not trial.switches
            is_guess = not trial.is_valid and not trial.analysis.always_fails
            if failure.doubt is None and not is_asked_for and (runs or is_guess):
                failure = replace(failure, doubt=Excuse.SIZES)
            found.setdefault((failure.node, failure.kind, failure.avoided), failure)
        self._record.failures += found.values()
        if not runs and all(failure.doubt for failure in found.values()):
            reason = "no run completed on generated inputs; supply real ones with `--feed`"
            self._record.skip("run", reason, blocking=not self._session.analysis.always_fails)

    def _place(self, placed: Sequence[tuple[str, str]] | None) -> None:
        record, model = self._record, self._session.model
        if placed is not None:
            counts = Counter(provider for _, provider in placed)
            record.node_counts = {name: counts[name] for name in dict.fromkeys((self._provider, "cpu"))}
        if self._provider == "cpu" or (record.node_counts and not record.node_counts["cpu"]):
            record.placement = dict.fromkeys(model.nodes, self._provider)
        elif placed is None:
            record.skip(self._fallback_rule, "onnxruntime tells where it places nodes from release 1.24 on")
        else:
            placement: dict[Node, str] = {}
            labelled = programs.labelled(model, optimize=True)
            for name, provider in self._session.runner.placement(labelled, self._provider) or ():
                # A function's node may be placed once for each call.
                if (node := programs.labelled_node(model, name)) and placement.get(node) != "cpu":
                    placement[node] = provider
            record.placement = placement

    def _strictly(self, runs: Sequence[Run]) -> tuple[Session, Sequence[Run]]:
        """Whether the model is the right one is asked apart from how coarsely its provider rounds."""
        if provider_named(self._provider).strict_settings is None:
            return self._session, runs
        session = self._session.strictly()
        return session, [session.run(run.trial, run.provider, run.inputs) for run in runs]

    def _compare_with_expected(self, run: Run, expect: Values) -> None:
        session, (run,) = self._strictly([run])
        standard = Standard.between(self._session.analysis.inference, None, self._options)
        results = judged(session, [Pair(run, run.outputs, expect, True)], standard)
        left_out = {
            name: verdict.incomparable for name, (verdict, _) in results.items() if verdict.incomparable
        }
        compared = [name for name in results if name not in left_out]
        self._note(compared, left_out, "expected", _EXPECTED, blocking=not compared)
        if differences := {
            name: verdict.difference.text for name, (verdict, _) in results.items() if verdict.difference
        }:
            self._record.expectation_mismatch = Mismatch(
                provider=run.provider, inputs=witness_of(run.trial), outputs=differences
            )

    def _compare_with_reference(
        self, reference: Reference, runs: Sequence[Run], feeds: Sequence[Feed]
    ) -> None:
        record = self._record
        session, runs = self._strictly(runs)
        record.fidelity = fidelity = examine_fidelity(session, reference, runs, feeds, self._options)
        self._note(
            fidelity.compared,
            fidelity.left_out,
            "reference",
            _REFERENCE,
            blocking=not fidelity.mismatch
            and (not fidelity.compared or MADE_UP in fidelity.left_out.values()),
        )
        for reason in fidelity.limitations:
            record.skip(_REFERENCE, reason)
        # What the reference does too is meant.
        record.non_finite = [
            item for item in record.non_finite if not reference.gives_non_finite(item.output, item.values)
        ]

    def _compare_with_cpu(self, runs: Sequence[Run]) -> tuple[Session, list[Run]]:
        """Returns the runs on the CPU, and their session."""
        record, session = self._record, self._session
        cpu = CpuSide(session, self._provider)
        # Each side is loaded once.
        comparisons = list(self._comparisons(runs, cpu))
        for comparison in comparisons:
            if record.provider_mismatch is None or not record.provider_mismatch.is_certain:
                with self._step(_PROVIDERS, blocking=True):
                    self._compare_providers(comparison)
        steady = comparisons[0].steady if comparisons else session
        return steady, [item.reference for item in comparisons if item.steady is steady]

    def _comparisons(self, runs: Sequence[Run], cpu: CpuSide) -> Iterator[Comparison]:
        record = self._record
        for run in runs:
            try:
                yield Comparison(self._session, run, cpu, self._options)
            except RuntimeFailure as error:
                failure = explained(self._session, run.trial, "cpu", run.inputs, error)
                if error.stage == Stage.LOAD:
                    # Without a kernel the CPU can never be a reference, and there is nothing to mend.
                    reason = f"the CPU gives no reference, as it cannot load the model: {failure.reason}"
                    record.skip(_PROVIDERS, reason, blocking=failure.refusal != Refusal.NO_KERNEL)
                    return
                # A GPU lets some faults pass, such as an index out of range.
                if all(known.node is not failure.node for known in record.failures):
                    record.failures.append(replace(failure, doubt=failure.doubt or Excuse.PROVIDER))
                record.skip(_PROVIDERS, f"the CPU gives no reference at the {run.trial.label} sizes")

    def _compare_providers(self, comparison: Comparison) -> None:
        record, verdicts = self._record, comparison.verdicts
        left_out = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, str)}
        self._note([name for name in verdicts if name not in left_out], left_out, "cpu", _PROVIDERS)
        keep_lowest(record.provider_signals, comparison.signals())
        if comparison.faults and (record.provider_mismatch is None or comparison.mismatch().is_certain):
            # The mismatch stands even if its node cannot be found.
            record.provider_mismatch = comparison.mismatch()
            with self._step(_PROVIDERS):
                record.provider_mismatch = comparison.traced()

    def _note(
        self,
        compared: Sequence[str],
        left_out: Mapping[str, str],
        reference: str,
        check: str,
        *,
        blocking: bool = False,
    ) -> None:
        if compared:
            self._record.compared.setdefault(reference, {}).update(dict.fromkeys(compared))
        self._leave_out(check, left_out, blocking)

    def _leave_out(self, check: str, reasons: Mapping[str, str], blocking: bool = False) -> None:
        if fresh := [name for name in reasons if (check, name) not in self._left_out]:
            self._left_out.update((check, name) for name in fresh)
            others = f"; nor can {quoted(fresh[1:])}" if fresh[1:] else ""
            self._record.skip(
                check, f"`{fresh[0]}` cannot be compared, as it {reasons[fresh[0]]}{others}", blocking
            )

    def _check_batch(self, session: Session, runs: Sequence[Run]) -> None:
        batch = Batch(self._session.analysis)
        if not batch.exists:
            return
        run = next((run for run in runs if batch.size_in(run) > 1), None)
        if run is None:
            self._record.skip(_BATCH, "no run had more than one sample in its batch")
            return
        self._record.batch_dependence, left_out = batch.dependence(session, run)
        self._leave_out(_BATCH, left_out)

    def _check_finite(self, runs: Sequence[Run], expect: Values) -> None:
        """Outputs that share a cause are the rule, so only the first of each kind is traced."""
        mismatch = self._record.expectation_mismatch
        # What the source framework gives as well is meant.
        meant = expect.keys() - (mismatch.outputs if mismatch else ())
        first: dict[str, tuple[Run, str]] = {}
        for run in runs:
            for name, kind in non_finite_outputs(run).items():
                if name not in meant:
                    first.setdefault(kind, (run, name))
        self._record.non_finite = [traced_non_finite(self._session, *item) for item in first.values()]
