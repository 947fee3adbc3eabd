"""What the workflows need in order to check a model that is made from, or compared with, another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxlint.errors import OnnxlintError, UnreadableModelError
from onnxlint.findings import Finding
from onnxlint.graph import Model, Node, load
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Inputs
from onnxlint.linter import lint_model
from onnxlint.locating import place_of
from onnxlint.results import Report
from onnxlint.settings import Settings


def load_named(path: str) -> Model:
    """Like `load`, with the path in the message if it is no model."""
    try:
        return load(path)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}", error.remedy) from error


def lint_fully(model: Model, settings: Settings) -> Report:
    """A report in which every check ran. Nothing can be concluded from another."""
    report = lint_model(model, settings)
    for item in report.skipped:
        if item.blocking:
            raise OnnxlintError(f"could not check {item.check}: {item.reason}")
    return report


def fitted(settings: Settings, model: Model) -> Settings:
    """The settings without the sizes of inputs and axes that this model lacks."""
    if not settings.scenarios and settings.sizes == Scenario():
        return settings
    inputs = {info.name for info in model.graph.inputs}
    axes = Inputs(model.graph, Scenario()).axes.values()
    axis_names = {name for axis in axes for name in (axis.name, axis.declared_name)}

    def fit(scenario: Scenario) -> Scenario:
        return Scenario(
            {name: shape for name, shape in scenario.shapes.items() if name in inputs},
            {name: size for name, size in scenario.dims.items() if name in axis_names},
            {name: value for name, value in scenario.values.items() if name in inputs},
        )

    scenarios = {name: fit(scenario) for name, scenario in settings.scenarios.items()}
    return replace(settings, sizes=fit(settings.sizes), scenarios=scenarios)


def size_flags(sizes: Scenario) -> list[str]:
    """A scenario as the words of a command line."""
    flags = []
    for name, shape in sizes.shapes.items():
        flags += ["--shape", f"{name}={'x'.join(map(str, shape)) or '[]'}"]
    for name, size in sizes.dims.items():
        text = str(size) if isinstance(size, int) else f"{size[0]}..{'' if size[1] is None else size[1]}"
        flags += ["--dim", f"{name}={text}"]
    for name, value in sizes.values.items():
        text = value if isinstance(value, str) else str(value).lower().replace(" ", "")
        flags += ["--value", f"{name}={text}"]
    return flags


def site_of(finding: Finding) -> tuple[str, str | None, str | None]:
    """The rule and where it struck, in terms that outlast an edit, as a node's index does not."""
    return finding.rule, finding.node, finding.tensor


class NodeFinder:
    """Finds the node that a finding is about."""

    def __init__(self, model: Model) -> None:
        self._by_label: dict[tuple[str, str], list[Node]] = {}
        for node in model.nodes:
            self._by_label.setdefault((node.label, node.op_type), []).append(node)

    def find(self, finding: Finding) -> Node | None:
        place = finding.place
        if place is None:
            return None
        nodes: Sequence[Node] = self._by_label.get((place.label, place.op_type), ())
        if len(nodes) > 1:
            nodes = [node for node in nodes if place_of(node) == place] or [
                node for node in nodes if _is_reached_by(node, place.path)
            ]
        return nodes[0] if nodes else None


def _is_reached_by(node: Node, path: tuple[str, ...]) -> bool:
    """A finding inside a function has the path of one call, where the node has only the function's name."""
    root, inner = node.graph, place_of(node).path[1:]
    while root.owner is not None:
        root = root.owner.graph
    calls = path[: len(path) - len(inner)]
    is_called = root.role == "function" and bool(calls) and calls[-1].endswith(f"(function {root.name})")
    return is_called and path[len(calls) :] == inner
