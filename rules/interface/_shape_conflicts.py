"""Finds the declared shapes that inference contradicts, and groups them by cause."""

from collections.abc import Hashable, Iterator
from itertools import takewhile
from typing import NamedTuple

from onnxlint.plugin import (
    ClauseKind,
    Condition,
    Context,
    Dim,
    DoubtKind,
    Facts,
    GraphRole,
    Inference,
    Witness,
    all_of,
    at_most,
    depends_on_inputs_only,
    grouped,
    is_batch,
    origin_of,
    symbols_of,
    unequal,
)

from ._declarations import Claim, Role, as_declared, claims_in, own_claims

# Each search of the contract costs about a millisecond, and real models repeat a few dozen sizes.
_MOST_SEARCHES = 1_000


class Conflict(NamedTuple):
    claim: Claim
    axes: tuple[int, ...]
    """The axes that are wrong; none where the rank is."""
    witness: Witness
    is_loose: bool
    """A name is merely reused, as `height` is for `height // 2`."""


class Comparison:
    """Holds the claims of one inference against its facts, at sizes that the model accepts."""

    def __init__(self, context: Context, inference: Inference) -> None:
        self._inference = inference
        is_own = inference is context.inference
        self._contract = context.contract if is_own else context.unrestricted_contract
        self._claims = context.shared(own_claims) if is_own else list(claims_in(inference))
        self._witnesses: dict[Condition, Witness | None] = {}
        self._sizes: dict[str, Dim | None] = {}
        self._inner_sizes: dict[str, Dim] = {}
        self._branch_axes = {
            axis for clause in self._contract.clauses if clause.choices for axis in clause.axes
        }
        self._related = [set(clause.axes) for clause in self._contract.clauses if len(clause.axes) > 1]
        self._pinned = {
            clause.axes[0] for clause in self._contract.clauses if clause.kind == ClauseKind.PINNED
        }
        self.is_cut_short = False

    def conflicts(self) -> Iterator[Conflict]:
        for claim in self._claims:
            declared, facts = claim.info.shape, claim.facts
            if declared is None or facts.shape is None or declared == facts.shape:
                continue
            is_doubted = any(doubt.kind != DoubtKind.ASSUMED for doubt in facts.doubts)
            if not is_doubted and not _is_exempt(claim) and (conflict := self._compare(claim)):
                yield conflict

    def _compare(self, claim: Claim) -> Conflict | None:
        declared, shape = claim.info.shape or (), claim.facts.shape or ()
        guard = claim.step.scope.guard if claim.step else True
        given = all_of(guard, *sorted((doubt.subject for doubt in claim.facts.doubts), key=str))
        if len(declared) != len(shape):
            # Where the rank depends on a size, the file records it for the example; another rule tells of that.
            witness = None if claim.facts.doubts else self._witness(claim, given)
            return witness and Conflict(claim, (), witness, is_loose=False)
        found = []
        for axis, (said, size) in enumerate(zip(declared, shape, strict=True)):
            meant = self._meaning(claim, said, size) if depends_on_inputs_only(size) else None
            if meant is None or meant == size or self._is_meant_to_agree(claim, meant, size):
                continue
            if witness := self._witness(claim, all_of(given, unequal(meant, size))):
                found.append((axis, witness, isinstance(said, str) and self._is_loose(meant, size)))
        if not found:
            return None
        return Conflict(claim, tuple(entry[0] for entry in found), found[0][1], all(e[2] for e in found))

    def _is_meant_to_agree(self, claim: Claim, meant: Dim, size: Dim) -> bool:
        """Whether a name stands for a size of other inputs that the caller is expected to match."""
        own, others = ({symbol.text for symbol in symbols_of(dim)} for dim in (meant, size))
        if not own or not others or own == others:
            return False
        # A mask's `total` for `past + sequence`, or two axes that differ only by broadcasting.
        is_sum = (
            claim.role == Role.OUTPUT and own.isdisjoint(others) and len(others) > 1 and not is_batch(meant)
        )
        return is_sum or any(own <= axes and not axes.isdisjoint(others - own) for axes in self._related)

    def _is_loose(self, meant: Dim, size: Dim) -> bool:
        if is_batch(meant):
            return False
        if isinstance(size, int):
            return str(meant) in self._pinned
        return str(size) not in self._contract.axes

    def _meaning(self, claim: Claim, said: int | str | None, size: Dim) -> Dim | None:
        """The size that a declared dimension stands for, if it commits to one."""
        if not isinstance(said, str):
            return said
        # A name such as `past + 1` describes a typical call; it does not promise an equality.
        if not said.isidentifier() or claim.facts.stored is not None:
            return None
        # Each branch of a merged model is called with sizes of its own, and ignores some inputs.
        if claim.graph.owner is not None or (claim.step and claim.step.operator == "If"):
            return None
        if said not in self._sizes:
            self._sizes[said] = self._inference.inputs.size_named(said)
        if self._sizes[said] is None and claim.role == Role.INNER:
            # The runtime takes tensors with the same names for equally large, whoever made up the names.
            return None if claim.facts.doubts else self._inner_sizes.setdefault(said, size)
        return self._sizes[said]

    def _witness(self, claim: Claim, condition: Condition) -> Witness | None:
        choices = claim.step.scope.choices if claim.step else ()
        axes = set() if isinstance(condition, bool) else {symbol.text for symbol in condition.symbols}
        # The search does not know what holds in a branch alone.
        if condition is False or not axes.isdisjoint(self._branch_axes):
            return None
        if condition not in self._witnesses:
            if len(self._witnesses) >= _MOST_SEARCHES:
                self.is_cut_short = True
                return None
            point = self._contract.find(condition)
            self._witnesses[condition] = None if point is None else self._contract.witness_at(point)
        witness = self._witnesses[condition]
        return witness and witness._replace(values=dict(c.switch for c in choices if c.switch))


def mistaken_twins(context: Context, conflict: Conflict) -> tuple[Facts, Facts] | None:
    """An inner tensor that inherits an output's wrong axis names, and a smaller, freed one that has those sizes."""
    inference, facts = context.shared(as_declared), conflict.claim.facts
    inner = (
        out for step in inference.consumers(facts) for out in step.outputs if not inference.is_output(out)
    )
    heir = next((item for item in inner if item.shape == facts.shape), None)
    if heir is None or not conflict.is_loose:
        return None
    meant = tuple(
        inference.inputs.size_named(str(said)) if axis in conflict.axes else size
        for axis, (said, size) in enumerate(
            zip(conflict.claim.info.shape or (), facts.shape or (), strict=True)
        )
    )
    pairs = zip(facts.shape or (), meant, strict=True)
    if all(room is None or inference.bounds.holds(at_most(size, room)) for size, room in pairs):
        return None
    earlier = dict.fromkeys(takewhile(lambda step: step is not heir.step, inference.steps))
    freed = (
        item
        for step in earlier
        for item in step.outputs
        if not inference.is_output(item) and all(reader in earlier for reader in inference.consumers(item))
    )
    twin = next((item for item in freed if (item.shape, item.dtype) == (meant, heir.dtype)), None)
    return None if twin is None else (heir, twin)


def by_cause(conflicts: list[Conflict]) -> list[list[Conflict]]:
    """Conflicts go together if they concern the same input axis or size, or one tensor feeds the other."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(item: Hashable) -> Hashable:
        while (above := leaders.setdefault(item, item)) != item:
            leaders[item] = leaders[above]
            item = above
        return item

    wrong = {conflict.claim.facts for conflict in conflicts}
    for conflict in conflicts:
        step = conflict.claim.step
        feeders = [facts for facts in step.inputs if facts in wrong] if step else []
        for link in (*feeders, *_subjects(conflict)):
            leaders[leader(conflict.claim.facts)] = leader(link)
    return grouped(conflicts, lambda conflict: leader(conflict.claim.facts))


def _subjects(conflict: Conflict) -> Iterator[Hashable]:
    declared, shape = conflict.claim.info.shape or (), conflict.claim.facts.shape or ()
    if not conflict.axes:
        yield "rank", len(declared), len(shape)
    for axis in conflict.axes:
        yield "size", declared[axis], shape[axis]
        yield from (symbol.text for symbol in symbols_of(shape[axis]))
        if (origin := origin_of(shape[axis])) and origin.input_axis:
            yield origin.input_axis


def _is_exempt(claim: Claim) -> bool:
    step = claim.step
    in_control_flow = claim.graph.owner is not None or bool(step and step.node.subgraphs)
    # A merged decoder returns empty placeholders from the branch that has nothing new to say.
    if in_control_flow and 0 in (claim.facts.shape or ()):
        return True
    # The subgraphs of a function serve callers of many shapes.
    return claim.graph.owner is not None and claim.graph.root.role == GraphRole.FUNCTION
