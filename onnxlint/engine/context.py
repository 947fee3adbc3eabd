"""All that a rule may know about the model that it checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from onnxlint import limits
from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis, Contract, Fault, Witness
from onnxlint.contract.counts import Counts
from onnxlint.contract.faults import Certainty
from onnxlint.contract.overhang import Overhang
from onnxlint.dataflow.constants import Constant, Constants
from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.intervals import Interval, Intervals
from onnxlint.dataflow.ordinary import OrdinaryValues, Span
from onnxlint.dataflow.searches import Found, Searches
from onnxlint.dataflow.weights import Summary
from onnxlint.diagnostics.findings import Finding, Skipped
from onnxlint.graph import Node, Tensor, dtypes
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.inference.conditions import negate
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.requirements import Requirement
from onnxlint.targets.onnxruntime.placement import Placement
from onnxlint.text import counted

if TYPE_CHECKING:
    from onnxlint.engine.absent_names import MissingAxis
    from onnxlint.execution.execution import Execution

T = TypeVar("T")
Claim = Callable[["Context", Requirement], bool]


class Context(DataFlow):
    def __init__(
        self, analysis: Analysis, settings: Settings, wording: Sequence[Claim], execution: Execution | None
    ) -> None:
        super().__init__(analysis.inference)
        self.model = analysis.model
        self.deployment = settings.deployment
        self.loader = analysis.inference.loader
        self.scenario = analysis.scenario
        self.target = settings.target
        """cuda, cpu or tensorrt; None for the default, which is CUDA with the CPU to fall back on."""
        self.runtime_version = settings.runtime_version
        """The onnxruntime release that the user deploys, such as "1.20", if they named one."""
        self.custom_domains: Sequence[str] = settings.custom_domains
        self.execution = execution
        """What happened when the model was run; None without `--run`."""
        self.missing_axes: Sequence[MissingAxis] = ()
        """The axes that were given sizes, and that the model does not have as dynamic ones."""
        self.reported: list[Finding] = []
        """What the rules before this one found. Those of the category `runtime` come last."""
        self.skipped: list[Skipped] = []
        self._analysis = analysis
        self._settings = settings
        self._wording = wording
        self._shared: dict[Callable[[Context], Any], Any] = {}
        self._check = ""
        self._constants = Constants(self, self._may_read, self._skip_large)
        self._intervals = Intervals(self, self._constants)
        self._ordinary = OrdinaryValues(self)
        self._searches = Searches(self)

    def begin(self, check: str) -> None:
        """The linter's: what the questions below cannot answer from now on is listed under this check."""
        self._check = check
        self.refill()
        self._constants.refill()
        self._intervals.refill()

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.inference, self.deployment.runtime)

    @property
    def contract(self) -> Contract:
        return self._analysis.contract

    @property
    def unrestricted_contract(self) -> Contract:
        """The contract without the sizes that the user named."""
        return self._analysis.unrestricted.contract

    @property
    def faults(self) -> Sequence[Fault]:
        """The requirements that fail at every size that was asked about."""
        return self._analysis.faults

    @property
    def counts(self) -> Counts:
        """The counts that the data may bring about, such as of detections, and that the model fails on."""
        return self._analysis.counts

    def overhang(self, axis: str) -> Overhang | None:
        """The sizes that the contract leaves out though they run, since the CPU clips a pool's window."""
        return self._analysis.overhang(axis)

    def has_own_rule(self, requirement: Requirement) -> bool:
        """Whether some rule words this requirement, even one that is not selected."""
        return any(accepts(self, requirement) for accepts in self._wording)

    def step_of(self, node: Node) -> Step | None:
        """The first visit to a node; None if inference never reached it."""
        return self._first_steps.get(node)

    def consumers(self, facts: Facts) -> Sequence[Step]:
        return self.inference.consumers(facts)

    def is_output(self, facts: Facts) -> bool:
        """Whether a tensor leaves the model, or the subgraph that computes it."""
        return self.inference.is_output(facts)

    def is_model_output(self, facts: Facts) -> bool:
        return facts in self._model_outputs

    def constant(self, facts: Facts) -> Constant | None:
        """What a tensor holds, if that is fixed, however it was computed, moved and cast."""
        return self._constants.constant(facts)

    def scalar(self, facts: Facts) -> float | None:
        """The one finite value that fills a tensor."""
        constant = self.constant(facts)
        if (
            constant is None
            or constant.values.nans
            or constant.values.infinities
            or constant.values.is_varied
        ):
            return None
        return constant.values.lowest

    def array(self, facts: Facts) -> Array | None:
        """The contents of a constant of fixed shape. Do not change them."""
        array, shape = self._constants.array(facts), facts.static_shape
        if array is None or shape is None or (array.shape != shape and array.size != 1):
            return None
        return np.broadcast_to(array if array.shape == shape else array.reshape(()), shape)

    def interval(self, facts: Facts) -> Interval:
        """Bounds on a tensor's values, whatever the inputs. Its ends need not occur."""
        return self._intervals.of(facts)

    def code_interval(self, scale: Facts, zero_point: Facts, codes: Facts | str | None) -> Interval:
        """What a tensor of quantized integers, or any of a type, can stand for."""
        return self._intervals.codes(scale, zero_point, codes)

    def occurring(self, facts: Facts) -> Span | None:
        """The least and the greatest value that ordinary inputs really bring about, where that is known."""
        return self._ordinary.of(facts)

    def found(self, facts: Facts) -> Found | None:
        """For indices that TopK, NonZero and the like pick, the sizes of the axes that they were picked from."""
        return self._searches.of(facts)

    def summary(self, tensor: Tensor) -> Summary | None:
        return self._constants.summary(tensor)

    def infer_at(self, witness: Witness) -> Inference:
        return self._analysis.infer_at(witness)

    def advice_broken(self, *kinds: str) -> Iterator[tuple[Fault, bool]]:
        """Advisory requirements that only some sizes break, and whether the user named all of those axes."""
        contract, seen = self.contract, set()
        for item in self._analysis.inference.requirements:
            if not item.advisory or item.kind not in kinds or isinstance(item.condition, bool):
                continue
            point = (
                None if (key := (item.kind, item.step.node)) in seen else contract.find(negate(item.guarded))
            )
            if point is not None:
                seen.add(key)
                witness = contract.witness_at(point, item.choices)
                is_asked = all(contract.axes[symbol.text].named_by_user for symbol in item.condition.symbols)
                note = f"it needs {item.condition}"
                yield Fault(item, Certainty.LIKELY, (note,), witness), is_asked

    def may_read_weights(self, check: str) -> bool:
        """False under `--no-weights`, in which case the check is listed as skipped."""
        if not self._settings.weights:
            self.skip(check, "weights were not read, as asked")
        return self._settings.weights

    def skip(self, check: str, reason: str) -> None:
        """Say that something could not be checked."""
        if (item := Skipped(check, reason)) not in self.skipped[-1:]:
            self.skipped.append(item)

    def shared(self, compute: Callable[[Context], T]) -> T:
        """The result of `compute(context)`, worked out once for all rules that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: T = self._shared[compute]
        return result

    @cached_property
    def _first_steps(self) -> Mapping[Node, Step]:
        return {step.node: step for step in reversed(self.inference.steps)}

    @cached_property
    def _model_outputs(self) -> set[Facts]:
        return set(self.inference.main.results)

    @cached_property
    def _unreadable(self) -> list[str]:
        problems = (tensor.problem for _, tensor, _ in self.model.tensors() if tensor.dtype in dtypes.FLOATS)
        return [problem.reason for problem in problems if problem]

    def _may_read(self) -> bool:
        if self._settings.weights and (reasons := self._unreadable):
            self.skip(self._check, f"{counted(len(reasons), 'weight')} could not be read: {reasons[0]}")
        return self.may_read_weights(self._check)

    def _skip_large(self) -> None:
        self.skip(self._check, f"constants beyond {limits.EVALUATED_ELEMENTS:,} elements were not worked out")
