"""Hold the static kernel checks against real sessions of the installed onnxruntime-gpu. No GPU is needed.

python scripts/compare_with_runtime.py MODEL...    predicted against real placement on CUDA
python scripts/compare_with_runtime.py             that and `missing-kernel`, over onnx's operator cases
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import onnx

sys.path.insert(0, str(Path(__file__).parents[1]))

import onnxlint
from onnxlint.graph import load
from onnxlint.inference import Registry, infer
from onnxlint.inference.ops import builtin_operators
from onnxlint.targets.onnxruntime.dialect import dialect_on
from onnxlint.targets.onnxruntime.placement import Placement
from onnxlint.targets.onnxruntime.releases import Runtime, runtime_for
from scripts import cuda_stand_in
from scripts.operator_cases import Case, operator_cases, variants

_NO_KERNEL = re.compile(r"Could not find an implementation|Provider type for .* is not set")
_REGISTRY = Registry(builtin_operators(), dialect_on("cuda", "cpu"))


class Outcome(NamedTuple):
    error: str | None
    placed: dict[str, str]
    """cuda or cpu, by node name."""


class Verdicts(NamedTuple):
    """The names of the cases, by what `missing-kernel` said and what the runtime did."""

    loaded: list[str]
    found: list[str]
    missed: list[str]
    false_errors: list[str]


def sessions(
    cases: Sequence[Case], stand_in: Path | None, *, optimised: bool, run: bool = False
) -> list[Outcome]:
    """What onnxruntime makes of each case: with CUDA if the stand-in is given, else on the CPU alone."""
    command = [sys.executable, str(Path(__file__).with_name("load_sessions.py"))]
    command += ["cuda" if stand_in else "cpu", "optimised" if optimised else "plain", *["run"] * run]
    environment = os.environ | ({"LD_LIBRARY_PATH": str(stand_in)} if stand_in else {})
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, f"{index}.onnx") for index in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            onnx.save(case.model, path)
        while pending := "\n".join(paths[len(outcomes) :]):
            child = subprocess.run(command, input=pending, text=True, stdout=subprocess.PIPE, env=environment)
            if child.returncode > 0:
                raise RuntimeError("the child that loads the models failed")
            outcomes += [Outcome(**json.loads(line)) for line in child.stdout.splitlines()]
            if len(outcomes) < len(cases):
                outcomes.append(Outcome(f"crashed with signal {-child.returncode}", {}))
    return outcomes


def kernel_verdicts(cases: Sequence[Case], stand_in: Path | None, version: str | None = None) -> Verdicts:
    """An error is false if the model loads; a warning counts as found, since it says "may not load"."""
    verdicts = Verdicts([], [], [], [])
    for (name, model), (error, _) in zip(cases, sessions(cases, stand_in, optimised=True), strict=True):
        target = "cuda" if stand_in else "cpu"
        report = onnxlint.lint(model, select=["missing-kernel"], target=target, runtime_version=version)
        severities = {finding.severity for finding in report.findings} - {"info"}
        if error is None:
            (verdicts.false_errors if "error" in severities else verdicts.loaded).append(name)
        elif _NO_KERNEL.search(error):
            (verdicts.found if severities else verdicts.missed).append(name)
    return verdicts


class Placed(NamedTuple):
    case: str
    operator: str
    is_compute: bool
    predicted: str | None
    real: str


def placements(
    cases: Sequence[Case], stand_in: Path, runtime: Runtime, *, optimised: bool
) -> Iterator[Placed]:
    """Each node that the runtime places under its own name; those that it folds, fuses or inlines have none."""
    for _, model in cases:
        for index, node in enumerate(_nodes(model.graph)):
            node.name = f"node{index}"
    for (name, model), (_, placed) in zip(cases, sessions(cases, stand_in, optimised=optimised), strict=True):
        inference = infer(load(model), _REGISTRY)
        placement = Placement(inference, runtime, optimised=optimised)
        for step in inference.steps:
            if real := placed.get(step.node.name):
                is_compute = not placement.is_shape_arithmetic(step)
                yield Placed(name, step.operator, is_compute, placement.provider_of(step), real)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _print_placement(cases: Sequence[Case], stand_in: Path, runtime: Runtime) -> None:
    for optimised in (False, True):
        nodes = list(placements(cases, stand_in, runtime, optimised=optimised))
        print(
            f"placement in {len({node.case for node in nodes})} models, optimizations {'on' if optimised else 'off'}"
        )
        for label, group in (
            ("compute nodes", [node for node in nodes if node.is_compute]),
            ("  really on the CPU", [node for node in nodes if node.is_compute and node.real == "cpu"]),
            ("shape arithmetic", [node for node in nodes if not node.is_compute]),
        ):
            print(f"  {label}: {sum(node.predicted == node.real for node in group)} of {len(group)} agree")
        wrong = Counter(node[1:] for node in nodes if node.is_compute and node.predicted != node.real)
        for (operator, _, predicted, real), count in wrong.most_common(10):
            print(f"  {count} x {operator}: predicted {predicted}, really {real}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    paths, package = parser.parse_args().models, cuda_stand_in.installed_package()
    if (reason := cuda_stand_in.obstacle(package)) or package is None:
        sys.exit(reason)
    runtime = runtime_for(metadata.version("onnxruntime-gpu"))
    cases = [Case(path, onnx.load(path)) for path in paths] or operator_cases(runtime)
    with tempfile.TemporaryDirectory() as folder:
        stand_in = cuda_stand_in.build(Path(folder), package)
        if not paths:
            cases += list(variants(cases, runtime))
            for provider, libraries in (("the CPU", None), ("CUDA", stand_in)):
                verdicts = kernel_verdicts(cases, libraries, runtime.version)
                counts = ", ".join(f"{len(names)} {kind}" for kind, names in verdicts._asdict().items())
                print(f"missing-kernel in {len(cases)} cases on {provider}: {counts}")
                print(*(f"  {name}\n" for name in verdicts.false_errors + verdicts.missed), sep="", end="")
        _print_placement(cases, stand_in, runtime)


if __name__ == "__main__":
    main()
