"""What the rules about input sizes share: a clause's severity, its witness, and its evidence."""

import re
from collections.abc import Iterable, Sequence

from onnxlint.plugin import Clause, ClauseKind, Context, Finding, Fix, Node, Rule, Severity, quoted

from .. import _trails

_LIMITS = (ClauseKind.MINIMUM, ClauseKind.MAXIMUM, ClauseKind.RELATION, ClauseKind.FOLLOWS)
_NARROW = "change the model so that it takes these sizes, or narrow the range and make callers keep to it"


class ClauseRule(Rule):
    category = "sizes"

    def report(
        self,
        context: Context,
        clause: Clause,
        message: str,
        *,
        key: str,
        severity: Severity,
        help: str,
        mending: str | None = None,
        notes: Iterable[str] = (),
        tensor: str | None = None,
        cause: Node | None = None,
        fix: Fix | None = None,
    ) -> Finding:
        """A finding at the clause's node. It is an error only with a confirmed witness that no branch takes.

        `mending` says what to change in the model, and replaces the general `help`.
        """
        proof = context.contract.proof(clause)
        notes = list(notes)
        if clause.breaks_intent:
            severity, help = Severity.ERROR, help if clause.kind not in _LIMITS else _NARROW
            notes.insert(0, f"it is meant to work for {_intent(context, clause)}")
        if proof is not None:
            notes.append(f"at the sizes below, {proof.violation.message}")
            notes += _trails.clipping(proof.violation)
        if clause.choices:
            when = " and ".join(map(str, clause.choices))
            message, key = f"{message} when {when}", f"{key} {when}"
        if severity == Severity.ERROR and not (proof and proof.is_certain):
            severity = Severity.WARNING
        if severity == Severity.ERROR and (escape := escape_from(context, clause)):
            severity = Severity.WARNING
            notes.append(escape)
        return self.finding(
            message,
            clause.requirement.step,
            key=key,
            tensor=tensor,
            notes=[*_axis_places(context, clause), *notes],
            help=mending or help,
            severity=severity,
            witness=proof.witness if proof else None,
            cause=cause or _trails.cause_of(*_trails.sizes_in(clause.requirement)),
            fix=fix,
        )


def reportable(context: Context) -> list[Clause]:
    """The clauses, less those on axes for which no size works at all: a shape rule reports that."""
    clauses = context.contract.clauses
    hopeless = {
        axis
        for clause in clauses
        if clause.kind == ClauseKind.IMPOSSIBLE and not clause.choices
        for axis in clause.axes
    }
    return [
        clause
        for clause in clauses
        if clause.kind != ClauseKind.IMPOSSIBLE and hopeless.isdisjoint(clause.axes)
    ]


def escape_from(context: Context, clause: Clause) -> str | None:
    """A note, if the model runs at the clause's witness when a search of the data finds nothing."""
    proof = context.contract.proof(clause)
    return proof and context.contract.escape_at(proof.witness)


def changes_rank(clause: Clause) -> bool:
    return clause.assumption is not None and clause.assumption.changes_rank


def pinned_axes(context: Context) -> dict[tuple[object, str], Clause]:
    """For each branch and axis, the first clause that pins it."""
    pins: dict[tuple[object, str], Clause] = {}
    for clause in reportable(context):
        if clause.kind == ClauseKind.PINNED and not changes_rank(clause):
            for axis in clause.axes:
                if ((), axis) not in pins:
                    pins.setdefault((clause.choices, axis), clause)
    return pins


def axes_of(clauses: Sequence[Clause]) -> list[str]:
    return list(dict.fromkeys(axis for clause in clauses for axis in clause.axes))


def trails(context: Context, clause: Clause) -> list[str]:
    """Where the two sizes that clash come from, as numbers if there is a witness."""
    proof = context.contract.proof(clause)
    return _trails.trails(context, proof.violation if proof else clause.requirement)


def _intent(context: Context, clause: Clause) -> str:
    axes = [context.contract.axes[name] for name in clause.axes]
    ranges = [
        f"{a.name} = {a.lowest}..{'' if a.highest is None else a.highest}" for a in axes if a.named_by_user
    ]
    premises = [premise.text for premise in context.inference.inputs.premises]
    return " and ".join(ranges) + (f", where {' and '.join(premises)}" if premises else "")


def _axis_places(context: Context, clause: Clause) -> list[str]:
    """Says which axis a name stands for, where the file has no name for it or a generated one."""
    axes = [context.contract.axes[name] for name in clause.axes]
    return [
        f"`{axis.name}` is axis {axis.places[0].axis} of {quoted(place.input for place in axis.places)}"
        for axis in axes
        if axis.declared_name != axis.name or re.fullmatch(r"unk__\d+|s\d+", axis.name)
    ]
