"""What would break if a float32 model were converted to float16."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxlint.contract import Analysis
from onnxlint.errors import UsageError
from onnxlint.execution.options import RunOptions
from onnxlint.execution.precision.advice import Measured, Progress, Trouble, advise
from onnxlint.execution.precision.bench import bench_for
from onnxlint.execution.precision.probe import Probe
from onnxlint.graph import Node, source_of
from onnxlint.text import counted, quoted


class Layer(NamedTuple):
    tensor: str
    node: Node | None
    """None for an input or a weight."""
    magnitude: float
    trouble: Trouble | None
    is_kept: bool

    @property
    def label(self) -> str:
        return self.node.label if self.node else self.tensor

    def to_dict(self) -> dict[str, Any]:
        source = source_of(self.node) if self.node else None
        return {
            "tensor": self.tensor,
            "node": self.node.label if self.node else None,
            "op_type": self.node.op_type if self.node else None,
            "magnitude": self.magnitude,
            "trouble": self.trouble and self.trouble.value,
            "kept": self.is_kept,
            "source": str(source) if source else None,
        }


@dataclass(frozen=True)
class Precision:
    path: str
    layers: list[Layer]
    """In the order in which they are computed."""
    keep: list[Node]
    node_count: int
    all_narrow: Mapping[str, float]
    with_kept: Mapping[str, float]
    made_up: list[str]
    is_fed: bool
    shapes: list[Mapping[str, tuple[int, ...]]]
    limitations: list[str]

    @property
    def inputs(self) -> str:
        return "real" if not self.made_up else "partly made up" if self.is_fed else "made up"

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(node.name for node in self.keep if node.name))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": 1,
            "keep_in_float32": self.names,
            "path": self.path,
            "nodes": self.node_count,
            "inputs": self.inputs,
            "made_up_inputs": self.made_up,
            "shapes": [{name: list(shape) for name, shape in shapes.items()} for shapes in self.shapes],
            "cosine": {
                name: {"all_float16": _number(cosine), "with_kept": _number(self.with_kept[name])}
                for name, cosine in self.all_narrow.items()
            },
            "tensors": [layer.to_dict() for layer in self.layers],
            "limitations": self.limitations,
        }


def assess_precision(path: str, analysis: Analysis, options: RunOptions, progress: Progress) -> Precision:
    computed = {facts.dtype for step in analysis.inference.steps if step.runs for facts in step.outputs}
    if "float32" not in computed and "float16" in computed:
        raise UsageError(
            f"{path} computes in float16 already; give the float32 model, or check this one with `--run cpu`"
        )
    progress("preparing the model")
    with bench_for(analysis, options, as_if_converted=True) as bench:
        probe = bench.probe
        advice = advise(probe, bench.feeds, progress)
    keep = list(dict.fromkeys(map(probe.node_of, advice.steps)))
    limitations = (
        [f"the tensors inside {quoted(dict.fromkeys(probe.unwatched))} were not measured"]
        if probe.unwatched
        else []
    )
    limitations += [
        f"the results of `{name}` were not measured"
        for name in sorted({gap.step.operator for gap in probe.inference.gaps})
    ]
    if advice.undefined:
        limitations.append(
            f"there is NaN in {quoted(advice.undefined)} even in float32, which hides what float16 does; "
            "`onnxlint check --run cpu` says where it begins"
        )
    if unnamed := [node.label for node in keep if not node.name]:
        limitations.append(
            f"converters go by names, so name and keep {counted(len(unnamed), 'more node')}: {quoted(unnamed)}"
        )
    return Precision(
        path,
        [_layer(probe, item) for item in advice.tensors],
        keep,
        len(analysis.model.nodes),
        advice.all_narrow,
        advice.with_kept,
        bench.made_up,
        bool(options.feed),
        [trial.shapes for trial in bench.trials],
        limitations,
    )


def _layer(probe: Probe, item: Measured) -> Layer:
    step = item.facts.step
    return Layer(
        item.facts.name, probe.node_of(step) if step else None, item.magnitude, item.trouble, item.is_kept
    )


def _number(cosine: float) -> float | None:
    return None if math.isnan(cosine) else cosine
