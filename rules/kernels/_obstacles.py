"""Words why a provider has no kernel for some nodes, and what to do about it."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from onnxlint.plugin import Facts, Obstacle, ObstacleKind, Repeats, Step, counted, listed, quoted

_OLDEST_ADVISED = 11
_COMMON_OPSET = 18


class Blocked(NamedTuple):
    step: Step
    obstacle: Obstacle

    @property
    def cause(self) -> Hashable:
        """Nodes with the same cause have the same remedy, and share a finding."""
        kind, subject = self.obstacle.kind, self.obstacle.subject
        return (kind, subject) if kind != ObstacleKind.ATTRIBUTE else (kind, subject, self.obstacle.op_type)


def lacking(group: Sequence[Blocked]) -> str:
    """`Conv and Erf on float64`, `MaxPool at opset 22`."""
    step, obstacle = group[0]
    operators = listed(list(dict.fromkeys(item.obstacle.op_type for item in group)))
    if obstacle.kind == ObstacleKind.OPSET:
        return f"{operators} at opset {step.opset}"
    if obstacle.kind == ObstacleKind.TYPE:
        return f"{operators} on {obstacle.subject}"
    return f"{operators} {obstacle.subject}".strip()


def evidence(group: Sequence[Blocked], release: str) -> Iterator[str | Repeats]:
    step, obstacle = group[0]
    where = f"in onnxruntime {release}"
    if obstacle.types:
        accepted = listed(obstacle.types, limit=8)
        yield f"{where}, {obstacle.op_type} at opset {step.opset} has kernels for {accepted}"
    elif obstacle.kind == ObstacleKind.TYPE:
        yield f"{where}, each of these types has a kernel, but this mix of them has none"
    elif obstacle.kind == ObstacleKind.OPSET:
        yield f"{where}, {obstacle.op_type} has one at {_ranges(obstacle.opsets)}"
    elif obstacle.kind == ObstacleKind.OPERATOR:
        yield f"{where}, {obstacle.op_type} has none at any opset"
    if obstacle.kind == ObstacleKind.TYPE and (source := _source_of_type(step, obstacle.subject)):
        yield source
    yield from others([item.step for item in group])


def others(steps: Sequence[Step]) -> Iterator[Repeats]:
    """The note for all but the first of some steps. A function's node counts once, however often it runs."""
    if labels := [node.label for node in dict.fromkeys(step.node for step in steps)][1:]:
        yield Repeats(
            f"the same holds for {counted(len(labels), 'more node')}: {quoted(labels)}", len(labels)
        )


def version_remedies(group: Sequence[Blocked]) -> Iterator[str]:
    """Another opset or a newer release that has kernels for the whole group."""
    opset = group[0].step.opset
    obstacles = {item.obstacle for item in group}
    common = sorted(set.intersection(*(set(obstacle.opsets) for obstacle in obstacles)))
    # Nobody should go back to the first opsets, in which operators also took other attributes.
    usable = [version for version in common if version >= _OLDEST_ADVISED]
    if older := [version for version in usable if version < opset]:
        yield f"export at opset {older[-1]}"
    elif usable:
        yield f"export at a newer opset, such as {next((v for v in usable if v >= _COMMON_OPSET), usable[-1])}"
    releases = [obstacle.release for obstacle in obstacles if obstacle.release]
    if len(releases) == len(obstacles):
        yield f"deploy onnxruntime {max(releases, key=lambda name: int(name.split('.')[1]))}"


def type_remedy(obstacle: Obstacle) -> str:
    if not obstacle.types:
        return (
            "give the node's inputs and outputs matching types; when quantizing, sign all activations alike"
        )
    if obstacle.subject == "float64":
        return "use float32: call `model.float()`, and look for NumPy arrays and constants, which are float64"
    if obstacle.subject == "bfloat16":
        return "export in float16 or float32"
    if (obstacle.op_type, obstacle.subject) == ("Where", "bool"):
        return "select among booleans with logic instead: `(mask & a) | (~mask & b)`"
    wishes = ("float32",) if "float" in obstacle.subject else ("int64", "int32", "float32")
    wider = next((name for name in wishes if name in obstacle.types), obstacle.types[0])
    return f"cast to {wider} before the operation, and back after it"


def _ranges(opsets: Sequence[int]) -> str:
    runs = [
        [opset for _, opset in run] for _, run in groupby(enumerate(opsets), lambda item: item[1] - item[0])
    ]
    spans = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{'opsets' if len(opsets) > 1 else 'opset'} {listed(spans)}"


def _source_of_type(step: Step, dtype: str) -> str | None:
    """Where a type enters the computation that leads to a node."""

    def carrier(reader: Step) -> Facts | None:
        # The last, since the first input of Where is a boolean in any case.
        inputs = reader.inputs[::-1] if reader.operator == "Where" else reader.inputs
        return next((facts for facts in inputs if facts and facts.type_name == dtype), None)

    facts = carrier(step)
    if facts is None:
        return None
    while facts.step is not None and (earlier := carrier(facts.step)):
        facts = earlier
    if facts.step is not None:
        return f"{dtype} comes from `{facts.step.node.label}` ({facts.step.node.op_type})"
    return f"{dtype} comes from {'the constant' if facts.stored else 'input'} `{facts.name}`"
