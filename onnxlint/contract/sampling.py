"""Infers at concrete sizes where symbols gave out. A failure that is found is certain; finding none proves little."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from onnxlint import limits
from onnxlint.contract.clauses import Clause, ClauseKind
from onnxlint.contract.derivation import Derivation
from onnxlint.contract.search import Point
from onnxlint.contract.undecided import Undecided, undecided_in
from onnxlint.inference import Inference
from onnxlint.inference.inputs import Axis
from onnxlint.inference.requirements import Requirement
from onnxlint.text import counted, quoted

_CONSECUTIVE = 24
_FURTHEST_POWER = 12
_NAMED_EFFORT = 10
# What setting up one inference costs, in nodes.
_OVERHEAD = 20


class Samples:
    """`infer_with` infers with some axes at one size, and the others as the scenario has them."""

    def __init__(
        self, inference: Inference, base: Derivation, infer_with: Callable[[Point], Inference]
    ) -> None:
        self.undecided = undecided_in(inference) if inference.failure is None else []
        self.axes = [name for name in base.axes if any(name in item.axes for item in self.undecided)]
        self.clauses: list[Clause] = []
        self._base = base
        self._infer_with = infer_with
        self._failures: dict[tuple[int, ...], Requirement | None] = {}
        self._never_decided = {item.step.node: item for item in self.undecided}
        if self.axes and (start := base.solve()) is not None:
            self._never_decided = {}
            self._failure_at(start)
            if {item.step.node for item in self.undecided} - self._never_decided.keys():
                self._sample(start, len(inference.steps) + _OVERHEAD)

    def working_near(self, point: Point) -> Point | None:
        """These sizes, unless they fail; then the nearest sample that works."""
        if len(self._failures) < 2 or self._failure_at(point) is None:
            return point
        working = (
            dict(zip(point, sizes, strict=True)) for sizes, failure in self._failures.items() if not failure
        )
        return min(
            working, key=lambda other: sum(abs(other[name] - point[name]) for name in point), default=None
        )

    def limitations(self) -> Iterator[str]:
        if sampled := [item for item in self.undecided if item.step.node not in self._never_decided]:
            tried = counted(len(self._failures), "size")
            yield f"{_subject(sampled)} checked at {tried} of {quoted(self.axes)} only, {_reason(sampled)}"
        if never := list(self._never_decided.values()):
            yield f"{_subject(never)} not checked, {_reason(never)}"

    def _sample(self, start: Point, cost: int) -> None:
        axes = [self._base.axes[name] for name in self.axes]
        effort = _NAMED_EFFORT if any(axis.named_by_user for axis in axes) else 1
        turns = itertools.zip_longest(*(zip(itertools.repeat(a.name), _sizes_to_try(a)) for a in axes))
        lines: dict[str, dict[int, Point]] = {name: {start[name]: start} for name in self.axes}
        count = max(effort * limits.SAMPLED_STEPS // cost, 2 * len(axes))
        for name, size in itertools.islice(filter(None, itertools.chain.from_iterable(turns)), count):
            if point := self._moved(start, name, size):
                lines[name][size] = point
        for points in lines.values():
            for point in points.values():
                self._failure_at(point)
        clauses = [clause for name, points in lines.items() if (clause := self._clause(name, points))]
        # Where the start fails, every line through it does, and only one that also has working sizes tells why.
        self.clauses = [item for item in clauses if item.kind != ClauseKind.GAPS or item.gaps] or clauses[:1]

    def _moved(self, start: Point, name: str, size: int) -> Point | None:
        point = self._base.solve(wanted=start | {name: size})
        return point if point is not None and point[name] == size else None

    def _failure_at(self, point: Point) -> Requirement | None:
        sizes = tuple(point.values())
        if sizes not in self._failures:
            concrete = self._infer_with(point)
            self._failures[sizes] = concrete.failure
            # One sample does not tell for all: anything broadcasts with a size of 1.
            for item in undecided_in(concrete) if concrete.failure is None else ():
                self._never_decided.setdefault(item.step.node, item)
        return self._failures[sizes]

    def _clause(self, name: str, points: dict[int, Point]) -> Clause | None:
        failing = sorted(size for size, point in points.items() if self._failure_at(point))
        working = sorted(points.keys() - failing)
        if not failing:
            return None
        first, gaps = points[failing[0]], None
        if working and failing[0] > working[-1]:
            first = self._first_failing(name, working[-1], first)
            kind, text = ClauseKind.MAXIMUM, f"{name} <= {first[name] - 1}"
        elif working and failing[-1] + 1 == working[0]:
            kind, text = ClauseKind.MINIMUM, f"{name} >= {working[0]}"
        else:
            kind, text = ClauseKind.GAPS, f"{name} not in {{{_some(failing)}}}"
            gaps = f"{name} = {_some(working)}, but not {_some(failing)}" if working else None
        named = {axis: size for axis, size in first.items() if self._base.axes[axis].named_by_user}
        breaks_intent = name in named and (named == first or self._infer_with(named).failure is not None)
        requirement = self._failure_at(first)
        assert requirement is not None
        return Clause(kind, (name,), text, requirement, first, breaks_intent=breaks_intent, gaps=gaps)

    def _first_failing(self, name: str, works: int, fails: Point) -> Point:
        while fails[name] - works > 1:
            middle = (works + fails[name]) // 2
            point = self._moved(fails, name, middle)
            if point is not None and self._failure_at(point):
                fails = point
            else:
                works = middle
        return fails


def _sizes_to_try(axis: Axis) -> Iterator[int]:
    """The ends, the smallest few, those around powers of two, and then every size of a named range."""
    top = axis.highest or max(2 * axis.lowest, 2**_FURTHEST_POWER)
    powers = [2**power + offset for offset in (0, 1, -1) for power in range(5, _FURTHEST_POWER)]
    first = dict.fromkeys((axis.lowest, top, *range(axis.lowest, axis.lowest + _CONSECUTIVE), *powers))
    yield from (size for size in first if axis.lowest <= size <= top)
    yield from (size for size in range(axis.lowest, axis.highest or 0) if size not in first)


def _some(sizes: Sequence[int]) -> str:
    return ", ".join(map(str, sizes[:3])) + (", ..." if len(sizes) > 3 else "")


def _subject(items: Sequence[Undecided]) -> str:
    others = f" and {counted(len(items) - 1, 'other node')} were" if items[1:] else " was"
    return f"`{items[0].step.node.label}`{others}"


def _reason(items: Sequence[Undecided]) -> str:
    cause = items[0].cause.node
    why = "depends on the data" if items[0].by_data else "could not be worked out"
    return f"as the shape that `{cause.label}` ({cause.op_type}) gives {why}"
