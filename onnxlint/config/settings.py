"""All that decides how one model is linted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from onnxlint.diagnostics.findings import Finding, Severity
from onnxlint.errors import UsageError
from onnxlint.execution.options import RunOptions
from onnxlint.graph import Model
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.premises import Premise
from onnxlint.targets.target import Target, target_named
from onnxlint.text import unknown_name


class Exemption(NamedTuple):
    """Leaves out the findings of some rules or categories at the nodes or tensors that match a glob."""

    rules: tuple[str, ...]
    names: tuple[str, ...]

    def covers(self, finding: Finding, category: str) -> bool:
        if self.rules and finding.rule not in self.rules and category not in self.rules:
            return False
        found = [name for name in (finding.node, finding.tensor) if name is not None]
        return any(name == glob or fnmatchcase(name, glob) for name in found for glob in self.names)


@dataclass(frozen=True, kw_only=True)
class Settings:
    sizes: Scenario = field(default_factory=Scenario)
    """What holds in every scenario."""
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    severities: Mapping[str, Severity] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    target: str | None = None
    """cuda, cpu or tensorrt; None for the default, which is CUDA with the CPU to fall back on."""
    runtime_version: str | None = None
    custom_domains: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    weights: bool = True
    run: RunOptions | None = None

    def __post_init__(self) -> None:
        target_named(self.target)
        if self.run is not None:
            from onnxlint.execution.providers import NAMES

            if self.run.provider not in (known := (*NAMES, "auto", "tensorrt")):
                raise UsageError(unknown_name("provider", str(self.run.provider), known))
        if self.runtime_version is not None and not re.fullmatch(
            r"\d+\.\d+(\.\d+)?", str(self.runtime_version)
        ):
            raise UsageError(f"the runtime version must look like 1.20, not `{self.runtime_version}`")
        if self.runtime_version is not None and not isinstance(self.runtime_version, str):
            raise UsageError(
                'give the runtime version as a string: as numbers, "1.20" and "1.2" are the same'
            )

    @property
    def deployment(self) -> Target:
        return target_named(self.target, self.runtime_version)

    def effective_scenarios(self) -> dict[str, Scenario]:
        """Each named scenario on top of the common sizes; without any, one with an empty name."""
        common = self.sizes
        return {
            name: Scenario(
                {**common.shapes, **own.shapes},
                {**common.dims, **own.dims},
                {**common.values, **own.values},
                (*common.assume, *own.assume),
            )
            for name, own in (self.scenarios or {"": Scenario()}).items()
        }

    def fitted(self, model: Model) -> Settings:
        """These settings without the sizes of inputs and axes that a model lacks."""
        if not self.scenarios and self.sizes == Scenario():
            return self
        inputs = [info.name for info in model.graph.inputs]
        axes = Inputs(model.graph, Scenario()).axes.values()
        spellings = list(dict.fromkeys(name for a in axes for name in (a.declared_name, a.name) if name))

        def kept(sizes: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
            return {name: size for name, size in sizes.items() if name in known}

        def applies(premise: Premise) -> bool:
            return all(name in spellings for name in premise.names)

        def fit(scenario: Scenario) -> Scenario:
            return Scenario(
                kept(scenario.shapes, inputs),
                kept(scenario.dims, spellings),
                kept(scenario.values, inputs),
                [text for text in scenario.assume if applies(Premise(text))],
            )

        scenarios = {name: fit(scenario) for name, scenario in self.scenarios.items()}
        return replace(self, sizes=fit(self.sizes), scenarios=scenarios)
