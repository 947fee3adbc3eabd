"""All that a rule may know about the model that it checks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from onnxlint.contract import Analysis, Contract, Fault, Witness
from onnxlint.findings import Finding, Skipped
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.requirements import Requirement
from onnxlint.settings import Settings

if TYPE_CHECKING:
    from onnxlint.runtime.execution import Execution

T = TypeVar("T")
Claim = Callable[["Context", Requirement], bool]


class Context:
    def __init__(
        self,
        analysis: Analysis,
        settings: Settings,
        wording: Sequence[Claim],
        execution: Execution | None,
    ) -> None:
        self.model = analysis.model
        self.inference = analysis.inference
        self.scenario = analysis.scenario
        self.target = settings.target
        """cuda or cpu; None for the default, which is CUDA with the CPU to fall back on."""
        self.runtime_version = settings.runtime_version
        """The onnxruntime release that the user deploys, such as "1.20", if they named one."""
        self.custom_domains: Sequence[str] = settings.custom_domains
        self.execution = execution
        """What happened when the model was run; None without `--run`."""
        self.reported: list[Finding] = []
        """What the rules before this one found. Those of the category `runtime` come last."""
        self.skipped: list[Skipped] = []
        self._analysis = analysis
        self._settings = settings
        self._wording = wording
        self._shared: dict[Callable[[Context], Any], Any] = {}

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

    def has_own_rule(self, requirement: Requirement) -> bool:
        """Whether some rule words this requirement, even one that is not selected."""
        return any(accepts(self, requirement) for accepts in self._wording)

    def steps(self, *operators: str) -> Sequence[Step]:
        """The visits to these operators (`Conv`, `com.microsoft.Attention`), or to all, in any subgraph."""
        return self.inference.steps_of(*operators) if operators else self.inference.steps

    def step_of(self, node: Node) -> Step | None:
        """The first visit to a node; None if inference never reached it."""
        return self._first_steps.get(node)

    def consumers(self, facts: Facts) -> Sequence[Step]:
        return self.inference.consumers(facts)

    def is_output(self, facts: Facts) -> bool:
        """Whether a tensor leaves the model, or the subgraph that computes it."""
        return self.inference.is_output(facts)

    def infer_at(self, witness: Witness) -> Inference:
        return self._analysis.infer_at(witness)

    def may_read_weights(self, check: str) -> bool:
        """False under `--no-weights`, in which case the check is listed as skipped."""
        if not self._settings.weights:
            self.skip(check, "weights were not read, as asked")
        return self._settings.weights

    def skip(self, check: str, reason: str) -> None:
        """Say that something could not be checked."""
        self.skipped.append(Skipped(check, reason))

    def shared(self, compute: Callable[[Context], T]) -> T:
        """The result of `compute(context)`, worked out once for all rules that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: T = self._shared[compute]
        return result

    @cached_property
    def _first_steps(self) -> Mapping[Node, Step]:
        return {step.node: step for step in reversed(self.inference.steps)}
