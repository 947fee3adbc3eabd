"""Works through the constraints in the order of their nodes, and keeps those that rule something out."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from onnxlint import limits
from onnxlint.contract.candidates import candidate_sizes
from onnxlint.contract.classifying import (
    gaps_along_one_axis,
    is_separable,
    kind_of,
    meets_a_constant,
)
from onnxlint.contract.clauses import Clause, ClauseKind
from onnxlint.contract.constraints import Constraint
from onnxlint.contract.relations import Relations, names_in
from onnxlint.contract.rewriting import in_words, plainest
from onnxlint.contract.search import Point, Search
from onnxlint.contract.sizes import Mask, Sizes
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Junction, Predicate, all_of, any_of, expressions_in, negate
from onnxlint.inference.evaluation import Evaluator
from onnxlint.inference.formulas import is_integer_arithmetic
from onnxlint.inference.inputs import Inputs
from onnxlint.inference.requirements import Requirement

_LARGEST_SIZE = 2**29
# Float arithmetic on far larger sizes fails through rounding alone.
_LARGEST_FLOAT_SIZE = 2**18
# Each attempt goes through all relations, so with many it would take quadratic time.
_MOST_REORDERED = 16


class _Found(NamedTuple):
    """Sizes that worked when there were so many relations and clauses."""

    point: Point
    relations: int
    clauses: int


class Derivation:
    """The contract of one way through the model's control flow."""

    def __init__(self, inputs: Inputs, constraints: Sequence[Constraint], wanted: Point) -> None:
        self.axes = axes = inputs.axes
        self.wanted = wanted
        conditions = [*inputs.assumed, *(item.condition for item in constraints)]
        self.sizes = candidate_sizes(axes, conditions)
        self._assumed = Relations(condition for condition in inputs.assumed if len(condition.symbols) > 1)
        self.relations = Relations(self._assumed.conditions)
        self.clauses: list[Clause] = []
        self.cut_short: list[Constraint] = []
        """Relations that held wherever they were tried, which was not everywhere."""
        self.unsolved: list[Clause] = []
        """Relations for which no working sizes were found, though there may be some."""
        self.unexamined: list[Requirement] = []
        self.far_maxima: Point = {}
        """Largest sizes that lie beyond those that were tried one by one."""
        self._search = Search(self.sizes, wanted)
        self._working: Point | None = None
        """Sizes that meet all relations so far."""
        self._narrowed: list[str] = []
        """The axes whose size there has been ruled out since."""
        self._offered: set[Predicate] = set()
        self._alternatives: dict[Predicate, _Found | None] = {}
        self._before: list[tuple[int, Predicate]] = []
        self._related: dict[Predicate, Clause] = {}
        self._evaluators: dict[str, Evaluator] = {}
        for condition in inputs.assumed:
            if len(condition.symbols) == 1:
                (name,) = names_in(condition)
                self.sizes[name] = self.sizes[name].narrowed(self._works(name, condition))
        self._asked = dict(self.sizes)
        if inputs.assumed and self._search.solve(self.relations) is None:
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
        if wanted and wanted != self.wanted:
            return Search(self.sizes, wanted).solve(self.relations, *extra)
        if (natural := self._natural) is None:
            return None
        changes = self._search.changes(natural, self.relations, extra, met=len(self.relations))
        return None if changes is None else natural | changes

    def nearest_asked(self, wanted: Point) -> Point | None:
        """Sizes that meet the assumptions, whether or not they work."""
        return Search(self._asked, self.wanted | wanted).solve(self._assumed)

    @cached_property
    def _natural(self) -> Point | None:
        """Not to be asked before all constraints are in."""
        return self._search.solve(self.relations)

    def _works(self, name: str, condition: Predicate) -> Mask:
        if name not in self._evaluators:
            self._evaluators[name] = Evaluator({name: self.sizes[name].tried})
        works: Mask = self._evaluators[name].condition(condition)
        return works

    def _meeting(self, condition: Predicate) -> Point | None:
        """How the working sizes must change to meet one more condition."""
        if self._working is None:
            return self._search.solve(self.relations, condition)
        met = len(self.relations)
        return self._search.changes(
            self._working, self.relations, [condition], met=met, narrowed=self._narrowed
        )

    def _meeting_somehow(self, condition: Predicate) -> Point | None:
        """Also where other axes must give way, which they do if the condition is met first."""
        changes = self._meeting(condition)
        if changes is None and 0 < len(self.relations) <= _MOST_REORDERED:
            return self._search.solve(Relations([condition, *self.relations.conditions]))
        return changes

    def _add_single(self, constraint: Constraint) -> None:
        (name,) = names_in(constraint.condition)
        if self._assumed.positions(name, 0, len(self._assumed)):
            failing, assumed = negate(constraint.condition), self._assumed.conditions
            assert isinstance(failing, Predicate)
            if self._search.solve(Relations([failing, *assumed])) is None:
                self.cut_short += [] if all(map(self._search.covers, assumed)) else [constraint]
                return
        count = len(self.clauses)
        self._narrow(constraint, name, self._works(name, constraint.condition), proven=True)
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
        self._record(constraint, kind_of(before, after, constraint.requirement), (name,), after)
        self.sizes[name] = after
        if self._working is not None and self._working[name] not in after:
            self._narrowed.append(name)

    def _add_relation(self, constraint: Constraint) -> None:
        condition, search = constraint.condition, self._search
        names = search.in_order(condition)
        failing = negate(condition)
        assert isinstance(failing, Predicate)
        if self._meeting(failing) is None:
            if not search.covers(condition) and self._bounds(condition, {}).holds(condition) is not True:
                self.cut_short.append(constraint)
            return
        changes = self._meeting_somehow(condition)
        if changes is None:
            proven = self._bounds(condition, {}).holds(condition) is False or (
                search.covers(condition) and not self.relations
            )
            clause = self._record(
                constraint, ClauseKind.IMPOSSIBLE if proven else ClauseKind.RELATION, names, None
            )
            self.unsolved += [] if proven else [clause]
            return
        working = self._working or {}
        point = {name: changes[name] if name in changes else working[name] for name in names}
        lines = {name: self._line(condition, point, name) for name in names}
        if is_separable(condition, self.sizes, lines):
            for name, line in lines.items():
                self._narrow(constraint, name, line.mask, proven=False)
        else:
            pinned = meets_a_constant(constraint.requirement) and all(
                line.is_bounded for line in lines.values()
            )
            self._related[condition] = self._record(
                constraint, ClauseKind.PINNED if pinned else ClauseKind.RELATION, names, None
            )
            self.clauses[-1] = replace(self.clauses[-1], gaps=gaps_along_one_axis(lines, self.sizes, point))
        self.relations.append(condition)
        working |= changes
        self._working, self._narrowed = working, []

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
        self._before.append((len(self.relations), constraint.condition))
        return clause

    def _relation_text(self, condition: Predicate) -> str:
        """The condition without the alternatives that earlier clauses have closed."""
        bounds = self._bounds(condition, {})
        bounds.learn(all_of(*self.relations.within(condition, len(self.relations))), equalities=False)
        simpler = plainest(condition, bounds)
        condition = simpler if isinstance(simpler, Predicate) else condition
        if not isinstance(condition, Junction) or condition.word != "or" or len(condition.parts) > 4:
            return in_words(condition)
        parts = list(filter(self._is_open, condition.parts))
        return in_words(any_of(*parts) if parts else condition)

    def _is_open(self, alternative: Predicate) -> bool:
        """Each layer of a decoder may offer the same one, such as a mask of length 1, so answers are kept."""
        changes, start = None, self._working or {}
        if alternative in self._alternatives:
            if (known := self._alternatives[alternative]) is None:
                return False
            narrowed = [clause.axes[0] for clause in self.clauses[known.clauses :] if clause.sizes]
            changes = self._search.changes(
                known.point, self.relations, [alternative], met=known.relations, narrowed=narrowed
            )
            start = start if changes is None else known.point
        if changes is None and (changes := self._meeting_somehow(alternative)) is None:
            self._alternatives[alternative] = None
            return False
        if alternative in self._offered:
            self._alternatives[alternative] = _Found(start | changes, len(self.relations), len(self.clauses))
        self._offered.add(alternative)
        return True

    def _line(self, condition: Predicate, point: Point, name: str) -> Sizes:
        """The sizes of one axis that work while the others stay where they are."""
        sizes = self.sizes[name]
        return sizes.narrowed(Evaluator({**point, name: sizes.tried}).condition(condition))

    def _choose_natural_failures(self) -> None:
        """Start from sizes that work, so that a witness differs from them only where it must."""
        working, sizes = self._natural, dict(self._asked)
        search = Search(sizes, self.wanted)
        for index, (count, condition) in enumerate(self._before):
            clause, failing = self.clauses[index], negate(condition)
            assert isinstance(failing, Predicate)
            if clause.sizes is not None:
                sizes[clause.axes[0]] = sizes[clause.axes[0]].narrowed(~clause.sizes.mask)
            start, met = (search.preferred(), 0) if working is None else (working, count)
            changes = search.changes(
                start, self.relations, [failing], met=met, count=count, narrowed=clause.axes
            )
            if clause.sizes is not None:
                sizes[clause.axes[0]] = clause.sizes
            if clause.kind == ClauseKind.MAXIMUM and clause.sizes is None and working is not None:
                changes = {clause.axes[0]: self.far_maxima[clause.axes[0]] + 1}
            point = None if changes is None else ChainMap(changes, start)
            self.clauses[index] = replace(clause, failing=point)
        renewed = {clause.requirement: clause for clause in self.clauses}
        self.unsolved = [renewed[clause.requirement] for clause in self.unsolved]

    def _drop_weaker_relations(self) -> None:
        """Of two relations on the same axes, the later often says all that the earlier did."""
        by_axes: dict[tuple[str, ...], list[Predicate]] = {}
        for condition, clause in self._related.items():
            by_axes.setdefault(clause.axes, []).append(condition)
        weaker = set()
        for axes, conditions in by_axes.items():
            search = Search({name: self.sizes[name] for name in axes}, self.wanted)
            for position, condition in enumerate(conditions[:-1]):
                failing = negate(condition)
                assert isinstance(failing, Predicate)
                if search.solve(Relations(conditions[position + 1 :]), failing) is None:
                    clause = self._related.pop(condition)
                    weaker.add((clause.requirement, clause.text))
        self.clauses = [c for c in self.clauses if (c.requirement, c.text) not in weaker]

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
            point = self._around(corner, self.relations, self.relations.conditions.index(condition))
            index = next(i for i, other in enumerate(self.clauses) if other.requirement is clause.requirement)
            self.clauses[index] = replace(self.clauses[index], failing=point, breaks_intent=True)
            return

    def _around(self, fixed: Point, relations: Relations, count: int | None = None) -> Point | None:
        sizes = {
            name: self.sizes[name].narrowed(self.sizes[name].tried == size) for name, size in fixed.items()
        }
        return Search(self.sizes | sizes, self.wanted).solve(relations, count=count)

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
