"""Works through the constraints in the order of their nodes, and keeps those that rule something out."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxlint import limits
from onnxlint.contract.clauses import Clause, ClauseKind
from onnxlint.contract.constraints import Constraint
from onnxlint.contract.periodicity import periodicity
from onnxlint.contract.rewriting import in_words, plainest
from onnxlint.contract.search import Point, Search, names_in
from onnxlint.contract.sizes import Integers, Mask, Sizes
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Junction, Predicate, all_of, any_of, expressions_in, negate
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.formulas import is_integer_arithmetic
from onnxlint.inference.inputs import Axis, Inputs
from onnxlint.inference.origins import origin_of
from onnxlint.inference.requirements import Requirement

_SIZES_TRIED = 4096
_SIZES_TRIED_IN_A_RANGE = 1 << 17
_LARGEST_SIZE = 2**29
# Float arithmetic on far larger sizes fails through rounding alone.
_LARGEST_FLOAT_SIZE = 2**18
_SEPARATION_SAMPLES = 8192
_FEWEST_SEPARABLE = 16


class Derivation:
    """The contract of one way through the model's control flow."""

    def __init__(self, inputs: Inputs, constraints: Sequence[Constraint], wanted: Point) -> None:
        self.axes = axes = inputs.axes
        self.wanted = wanted
        conditions = [*inputs.assumed, *(item.condition for item in constraints)]
        self.sizes = {name: _all_sizes(axis, conditions) for name, axis in axes.items()}
        self._assumed = [condition for condition in inputs.assumed if len(condition.symbols) > 1]
        self.relations: list[Predicate] = list(self._assumed)
        self.clauses: list[Clause] = []
        self.cut_short: list[Constraint] = []
        """Relations that held wherever they were tried, which was not everywhere."""
        self.unsolved: list[Clause] = []
        """Relations for which no working sizes were found, though there may be some."""
        self.unexamined: list[Requirement] = []
        self.far_maxima: Point = {}
        """Largest sizes that lie beyond those that were tried one by one."""
        self._working: Point | None = None
        self._before: list[tuple[dict[str, Sizes], int, Predicate]] = []
        self._related: dict[Predicate, Clause] = {}
        self._evaluators = {name: Evaluator({name: sizes.tried}) for name, sizes in self.sizes.items()}
        for condition in inputs.assumed:
            if len(condition.symbols) == 1:
                (name,) = names_in(condition)
                self.sizes[name] = self.sizes[name].narrowed(self._evaluators[name].condition(condition))
        self._asked = self.sizes
        if inputs.assumed and self.solve() is None:
            raise inputs.unmet_premises()
        relations_left = limits.CONTRACT_RELATIONS
        for constraint in constraints:
            if len(constraint.condition.symbols) == 1:
                self._add_single(constraint)
            elif relations_left > 0:
                relations_left -= len(constraint.condition.symbols) - 1
                self._add_relation(constraint)
            else:
                self.unexamined.append(constraint.requirement)
        self._choose_natural_failures()
        self._drop_weaker_relations()
        self._check_named_ranges()

    def solve(self, *extra: Predicate, wanted: Point | None = None) -> Point | None:
        return Search(self.sizes, wanted or self.wanted).solve([*self.relations, *extra])

    def nearest_asked(self, wanted: Point) -> Point | None:
        """Sizes that meet the assumptions, whether or not they work."""
        return Search(self._asked, self.wanted | wanted).solve(self._assumed)

    def _add_single(self, constraint: Constraint) -> None:
        (name,) = names_in(constraint.condition)
        if any(name in names_in(condition) for condition in self._assumed):
            failing, search = negate(constraint.condition), Search(self.sizes, self.wanted)
            assert isinstance(failing, Predicate)
            if search.solve([failing, *self._assumed]) is None:
                self.cut_short += [] if all(map(search.covers, self._assumed)) else [constraint]
                return
        count = len(self.clauses)
        self._narrow(constraint, name, self._evaluators[name].condition(constraint.condition), proven=True)
        if len(self.clauses) == count and not self.sizes[name].proven and not self.sizes[name].is_bounded:
            self._look_further(constraint, name)

    def _look_further(self, constraint: Constraint, name: str) -> None:
        """Beyond the sizes that were tried one by one, find a maximum by bisection."""

        def fails(size: int) -> bool:
            return not Evaluator({name: size}).condition(constraint.condition)

        last, end = int(self.sizes[name].values[-1]), self.axes[name].highest or _LARGEST_SIZE
        end = min(end, self.far_maxima.get(name, end))
        if not all(map(is_integer_arithmetic, expressions_in(constraint.condition))):
            end = max(last, min(end, _LARGEST_FLOAT_SIZE))
        if fails(end):
            first = last + bisect_left(range(last, end), True, key=fails)
            self.far_maxima[name] = first - 1
            self._record(constraint, ClauseKind.MAXIMUM, (name,), None, f"{name} <= {first - 1}")

    def _narrow(self, constraint: Constraint, name: str, works: Mask, *, proven: bool) -> None:
        before = self.sizes[name]
        after = before.narrowed(works, proven=proven)
        if len(after.values) == len(before.values):
            return
        if not len(after.values):
            clause = self._record(
                constraint, ClauseKind.IMPOSSIBLE if after.proven else ClauseKind.RELATION, (name,), None
            )
            self.unsolved += [] if after.proven else [clause]
            return
        self._record(constraint, _kind(before, after, constraint.requirement), (name,), after)
        self.sizes = self.sizes | {name: after}

    def _add_relation(self, constraint: Constraint) -> None:
        condition, search = constraint.condition, Search(self.sizes, self.wanted)
        names = tuple(name for name in self.axes if name in names_in(condition))
        failing = negate(condition)
        assert isinstance(failing, Predicate)
        if search.solve([*self.relations, failing], self._working, len(self.relations)) is None:
            if not search.covers(condition) and self._bounds(condition, {}).holds(condition) is not True:
                self.cut_short.append(constraint)
            return
        point = search.solve([*self.relations, condition], self._working, len(self.relations))
        if point is None:
            proven = self._bounds(condition, {}).holds(condition) is False or (
                search.covers(condition) and not self.relations
            )
            clause = self._record(
                constraint, ClauseKind.IMPOSSIBLE if proven else ClauseKind.RELATION, names, None
            )
            self.unsolved += [] if proven else [clause]
            return
        lines = {name: self._line(condition, point, name) for name in names}
        if self._is_separable(condition, lines):
            for name, line in lines.items():
                self._narrow(constraint, name, line.mask, proven=False)
        else:
            pinned = _meets_a_constant(constraint.requirement) and all(
                line.is_bounded for line in lines.values()
            )
            self._related[condition] = self._record(
                constraint, ClauseKind.PINNED if pinned else ClauseKind.RELATION, names, None
            )
            self.clauses[-1] = replace(self.clauses[-1], gaps=_gaps_along_one_axis(lines, self.sizes, point))
        self.relations.append(condition)
        self._working = point

    def _record(
        self,
        constraint: Constraint,
        kind: ClauseKind,
        names: tuple[str, ...],
        sizes: Sizes | None,
        text: str = "",
    ) -> Clause:
        text = text or (sizes.describe(names[0]) if sizes else self._relation_text(constraint.condition))
        named = all(self.axes[name].named_by_user for name in names)
        clause = Clause(kind, names, text, constraint.requirement, None, sizes, constraint.assumption, named)
        self.clauses.append(clause)
        self._before.append((self.sizes, len(self.relations), constraint.condition))
        return clause

    def _relation_text(self, condition: Predicate) -> str:
        """The condition without the alternatives that earlier clauses have closed."""
        bounds = self._bounds(condition, {})
        bounds.learn(all_of(*(r for r in self.relations if r.symbols <= condition.symbols)), equalities=False)
        simpler = plainest(condition, bounds)
        condition = simpler if isinstance(simpler, Predicate) else condition
        if not isinstance(condition, Junction) or condition.word != "or" or len(condition.parts) > 4:
            return in_words(condition)
        search, met = Search(self.sizes, self.wanted), len(self.relations)
        parts = [
            part for part in condition.parts if search.solve([*self.relations, part], self._working, met)
        ]
        return in_words(any_of(*parts) if parts else condition)

    def _line(self, condition: Predicate, point: Point, name: str) -> Sizes:
        """The sizes of one axis that work while the others stay where they are."""
        sizes = self.sizes[name]
        return sizes.narrowed(Evaluator({**point, name: sizes.tried}).condition(condition))

    def _is_separable(self, condition: Predicate, lines: Mapping[str, Sizes]) -> bool:
        """Whether a relation is really one condition for each axis, as in `h * w == (h // 2 * 2) * ...`."""
        if any(len(line.values) < _FEWEST_SEPARABLE for line in lines.values()):
            return False
        for source in (self.sizes, lines):
            sample = {name: _scattered(source[name], seed) for seed, name in enumerate(lines)}
            expected = np.logical_and.reduce([line.admits(sample[name]) for name, line in lines.items()])
            if (Evaluator(sample).condition(condition) != expected).any():
                return False
        return True

    def _choose_natural_failures(self) -> None:
        """Start from sizes that work, so that a witness differs from them only where it must."""
        working = self.solve()
        for index, (sizes, relations, condition) in enumerate(self._before):
            clause, failing = self.clauses[index], negate(condition)
            assert isinstance(failing, Predicate)
            if clause.sizes is not None:
                (name,) = clause.axes
                sizes = sizes | {name: sizes[name].narrowed(~clause.sizes.mask)}
            point = Search(sizes, self.wanted).solve(
                [*self.relations[:relations], failing], working, relations
            )
            if clause.kind == ClauseKind.MAXIMUM and clause.sizes is None and working is not None:
                point = working | {clause.axes[0]: self.far_maxima[clause.axes[0]] + 1}
            self.clauses[index] = replace(clause, failing=point)
        renewed = {clause.requirement: clause for clause in self.clauses}
        self.unsolved = [renewed[clause.requirement] for clause in self.unsolved]

    def _drop_weaker_relations(self) -> None:
        """Of two relations on the same axes, the later often says all that the earlier did."""
        related = list(self._related.items())
        for position, (condition, clause) in enumerate(related):
            later = [other for other, item in related[position + 1 :] if item.axes == clause.axes]
            failing = negate(condition)
            assert isinstance(failing, Predicate)
            if later and Search(self.sizes, self.wanted).solve([*later, failing]) is None:
                del self._related[condition]
                self.clauses = [
                    c for c in self.clauses if (c.requirement, c.text) != (clause.requirement, clause.text)
                ]

    def _bounds(self, condition: Predicate, fixed: Point) -> Bounds:
        """The ranges that are left to the axes of a condition, with some of them fixed."""
        bounds = Bounds()
        for name in names_in(condition):
            sizes = self.sizes[name]
            is_closed = not sizes.goes_on or (sizes.is_bounded and sizes.proven)
            span = int(sizes.values[0]), int(sizes.values[-1]) if is_closed else math.inf
            bounds.limit(self.axes[name].symbol, *((fixed[name],) * 2 if name in fixed else span))
        return bounds

    def _check_named_ranges(self) -> None:
        """Find named sizes at which a relation fails whatever the other axes are."""
        if any(clause.breaks_intent for clause in self.clauses):
            return
        for condition, clause in self._related.items():
            named = [name for name in clause.axes if self.axes[name].named_by_user]
            lowest = {name: int(self.sizes[name].values[0]) for name in named}
            highest = {name: int(self.sizes[name].values[-1]) for name in named}
            corners = [lowest, *(lowest | {name: highest[name]} for name in named), highest] if named else []
            if self._assumed and named:
                # The corners may lie outside what is assumed, and then its edges count.
                near = (self.nearest_asked(corner) or {} for corner in corners)
                corners += [{name: point[name] for name in named} for point in near if point]
            corner = next((c for c in corners if self._is_fatal(condition, c)), None)
            if corner is None:
                continue
            for name in named:
                corner[name] = self._first_failing(condition, corner, name)
            point = self._around(corner, self.relations[: self.relations.index(condition)])
            index = next(i for i, other in enumerate(self.clauses) if other.requirement is clause.requirement)
            self.clauses[index] = replace(self.clauses[index], failing=point, breaks_intent=True)
            return

    def _around(self, fixed: Point, conditions: Sequence[Predicate]) -> Point | None:
        sizes = {
            name: self.sizes[name].narrowed(self.sizes[name].tried == size) for name, size in fixed.items()
        }
        return Search(self.sizes | sizes, self.wanted).solve(conditions)

    def _is_fatal(self, condition: Predicate, fixed: Point) -> bool:
        """Whether these sizes were asked about, and fail whatever the other axes are."""
        if self._bounds(condition, fixed).holds(condition) is not False:
            return False
        return not self._assumed or self._around(fixed, self._assumed) is not None

    def _first_failing(self, condition: Predicate, corner: Point, name: str) -> int:
        works, fails = int(self.sizes[name].values[0]) - 1, corner[name]
        while fails - works > 1:
            middle = (works + fails) // 2
            if self._is_fatal(condition, corner | {name: middle}):
                fails = middle
            else:
                works = middle
        return fails


def _all_sizes(axis: Axis, conditions: Sequence[Predicate]) -> Sizes:
    """Enough sizes of an axis to show its whole pattern, where that is within reach."""
    touching = [condition for condition in conditions if axis.symbol in condition.symbols]
    own = [periodicity(condition) for condition in touching if len(condition.symbols) == 1]
    period = math.lcm(*(item.period for item in own))
    needed = 2 * max((item.settled for item in own), default=0) + 8 * min(period, limits.CONTRACT_SIZES)
    # Relations have no proof, but their constants still tell how far to look.
    reach = [
        2 * item.settled + 8 * item.period for item in map(periodicity, touching) if item.period < 1 << 20
    ]
    count = max(_SIZES_TRIED, *(size for size in (0, needed, *reach) if size <= limits.CONTRACT_SIZES))
    if axis.highest is not None and (needed > count or len(own) < len(touching)):
        count = max(count, _SIZES_TRIED_IN_A_RANGE)
    last = axis.lowest + int(count) - 1
    goes_on = axis.highest is None or axis.highest > last
    tried = np.arange(axis.lowest, (last if goes_on or axis.highest is None else axis.highest) + 1)
    return Sizes(tried, np.ones(len(tried), bool), goes_on=goes_on, proven=not goes_on or needed <= count)


def _kind(before: Sizes, after: Sizes, requirement: Requirement) -> ClauseKind:
    removed = before.values[~after.admits(before.values)]
    is_finite = after.is_bounded or not after.goes_on
    if is_finite and _meets_a_given_size(requirement):
        return ClauseKind.FOLLOWS
    if is_finite and _meets_a_constant(requirement) and not _is_a_prefix(before, after):
        return ClauseKind.PINNED
    if len(after.values) == 1 and (after.is_bounded or _meets_a_constant(requirement)):
        return ClauseKind.PINNED
    if removed[0] > after.values[-1]:
        return ClauseKind.MAXIMUM
    if after.pattern and removed[-1] < after.pattern.lowest:
        return ClauseKind.MINIMUM
    return ClauseKind.MINIMUM if removed[-1] < after.values[0] else ClauseKind.GAPS


def _gaps_along_one_axis(lines: Mapping[str, Sizes], before: Mapping[str, Sizes], point: Point) -> str | None:
    for name, line in reversed(list(lines.items())):
        if line.has_gaps and len(line.values) > _FEWEST_SEPARABLE and not before[name].has_gaps:
            others = " and ".join(f"{other} = {point[other]}" for other in lines if other != name)
            return f"at {others}, {line.describe(name)}"
    return None


def _is_a_prefix(before: Sizes, after: Sizes) -> bool:
    """Many sizes that all work from the smallest on are a maximum, even if an equality sets it."""
    return len(after.values) > 2 and after.values[-1] == before.values[len(after.values) - 1]


def _meets_a_constant(requirement: Requirement) -> bool:
    """Whether it holds a dynamic size against a fixed one."""
    sides = [requirement.operands.get(side) for side in ("left", "right")]
    return None not in sides and sum(isinstance(side, int) for side in sides) == 1


def _meets_a_given_size(requirement: Requirement) -> bool:
    """Whether the fixed size is that of another dynamic axis, which the user has fixed."""
    sides = [requirement.operands.get(side) for side in ("left", "right")]
    origins = [origin_of(side) for side in sides if isinstance(side, int)]
    axes = (origin.input_axis for origin in origins if origin and isinstance(origin.trail()[0].size, int))
    return _meets_a_constant(requirement) and any(axis and axis.is_dynamic for axis in axes)


def _scattered(sizes: Sizes, seed: int) -> Integers:
    """A fixed pseudo-random sample that favours small sizes and reaches the largest."""
    noise = (np.arange(_SEPARATION_SAMPLES) * math.sqrt(2 + 3 * seed + (seed > 0) * 0.1)) % 1
    sample: Integers = sizes.values[(len(sizes.values) ** noise).astype(int) - 1]
    return sample
