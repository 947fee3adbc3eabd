import re
from collections.abc import Iterator

from onnxlint.plugin import (
    Clause,
    ClauseKind,
    Context,
    Example,
    Finding,
    Repeats,
    Severity,
    SymbolKind,
    fold_identical,
    grouped,
    quoted,
)

from ._advice import limiting_table, mending
from ._clauses import ClauseRule, axes_of, changes_rank, pinned_axes, reportable, trails
from ._loops import LOOP_HELP, UnrolledLoop, longer_input, loop_behind, unrolled_loops
from ._wildcards import absorptions

_MOST_ALIKE = 3
_HELP = {
    ClauseKind.GAPS: "resize or pad to the size that is needed inside the model, or pad the input to a size that works",
    ClauseKind.MINIMUM: "make callers pad smaller inputs; state the range that you need with --dim to gate on it",
    ClauseKind.MAXIMUM: "make callers cut longer inputs{or_else}; "
    "state the range that you need with --dim to gate on it",
    ClauseKind.RELATION: "make callers keep to this{or_else}; "
    "state the ranges that you need with --dim to gate on it",
}
_AGREEMENT_HELP = (
    "if the axes are always equal, give them one name; if not, this node pairs the wrong tensors"
)
_UNROLLED = """
    g (float[N, T, 4] x) => (float[N, 4] y) <int64 i = {0}, int64 j = {1}, int64 k = {2}> {
        a = Gather<axis = 1>(x, i)
        b = Gather<axis = 1>(x, j)
        c = Gather<axis = 1>(x, k)
        y = Sum(a, b, c)
    }"""


class InputSizeConstraint(ClauseRule):
    """Only some sizes of a dynamic axis work.

    Skip connections line up only at multiples of the total stride, a position table has a last row, a
    stack of convolutions needs a smallest input, and two inputs may have to agree. `onnxlint contract`
    prints all of it. Resize to the skip's size or pad the input inside the model, or make callers keep to
    the sizes that work.

    Gaps among ordinary sizes are a warning, and so is failing at batch 1. A minimum, a maximum, and a
    relation between two inputs are infos. Any size that fails within a range given with `--dim` is an
    error.

    A Python loop over the axis, which tracing unrolls to the example's length, is a warning too: shorter
    inputs may fail, and longer ones are cut silently. It shows as evenly spaced positions that are all
    treated alike, so `x[:, 0]`, colour channels and box coordinates are not taken for one.
    """

    name = "input-size-constraint"
    severity = Severity.WARNING
    failing = (
        Example(
            """
            g (float[N, 4, L] x) => (float[N, 8, L] y) {
                small = MaxPool<kernel_shape = [2], strides = [2]>(x)
                up = ConvTranspose<strides = [2]>(small, w)
                y = Concat<axis = 1>(up, x)
            }
            """,
            weights={"w": (4, 4, 2)},
            at="y",
        ),
        Example(
            "g (float[N, 4, L] x) => (float[N, 4, M] y) { y = Conv(x, w) }",
            weights={"w": (4, 4, 5)},
            at="y",
            severity="info",
        ),
        Example(
            "g (float[N, 4, L] x) => (float[N, 4, M] y) { y = Conv(x, w) }",
            weights={"w": (4, 4, 5)},
            at="y",
            severity="error",
            lint={"dims": {"L": (1, 64)}},
        ),
        Example(
            "g (float[A, 4] a, float[B, 2] b) => (float[A, 6] y) { y = Concat<axis = 1>(a, b) }",
            at="y",
            severity="info",
        ),
        Example(
            "g (float[batch, 4] x) => (float[4] y) <int64 second = {1}> { y = Gather(x, second) }", at="y"
        ),
        Example(_UNROLLED, at="c"),
        Example(_UNROLLED, at="c", lint={"dims": {"T": (3, 64)}}),
    )
    passing = (
        Example(_UNROLLED, lint={"dims": {"T": 3}}),
        Example(
            "g (float[N, 4, L] x) => (float[N, 4, M] y) { y = Conv(x, w) }",
            weights={"w": (4, 4, 5)},
            lint={"dims": {"L": (5, 4096)}},
        ),
        Example(
            """
            g (float[N, 4, L] x) => (float[N, 8, L] y) {
                small = MaxPool<kernel_shape = [2], strides = [2]>(x)
                up = ConvTranspose<strides = [2]>(small, w)
                y = Concat<axis = 1>(up, x)
            }
            """,
            weights={"w": (4, 4, 2)},
            lint={"dims": {"L": 32}},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        clauses = _own_clauses(context)
        causes = _causes(context, [clause for clause in clauses if clause.sizes is not None])
        on_axes = {group[0].axes: group for group in grouped(clauses, lambda clause: clause.axes)}
        for leads in causes:
            yield self._on_axes(context, leads, on_axes[_lead(leads).axes])
        worded = {loop.name for leads in causes if (loop := loop_behind(context, _lead(leads)))}
        loops = [loop for loop in context.shared(unrolled_loops) if loop.name not in worded]
        yield from fold_identical(finding for loop in loops if (finding := self._cut(context, loop)))
        alike: dict[tuple[object, ...], list[list[Clause]]] = {}
        for related in _related([clause for clause in clauses if clause.sizes is None]):
            alike.setdefault(_form(related), []).append(related)
        for groups in alike.values():
            if len(groups) <= _MOST_ALIKE:
                yield from (self._relation(context, related) for related in groups)
            else:
                # Each layer of a decoder ties its own cache to the mask in the same way.
                finding = self._relation(context, groups[0])
                others = quoted(group[0].requirement.step.node.label for group in groups[1:])
                yield finding.noting(Repeats(f"the like holds for other axes at {others}", len(groups) - 1))

    def _cut(self, context: Context, loop: UnrolledLoop) -> Finding | None:
        """For a loop that no size in question makes fail."""
        witness = longer_input(context, loop)
        return witness and self.finding(
            f"a loop over `{loop.name}` stops after {loop.last.end} positions, so longer inputs are cut silently",
            loop.last.step,
            key=f"`{loop.name}` {loop.last.end}",
            help=f"{loop.evidence}; {LOOP_HELP}",
            witness=witness,
            witness_fails=False,
        )

    def _on_axes(self, context: Context, leads: list[Clause], clauses: list[Clause]) -> Finding:
        lead, axes = _lead(leads), axes_of(leads)
        sizes = [context.contract.sizes(name, lead.choices) for name in axes]
        kind = (
            ClauseKind.GAPS
            if any(item.has_gaps for item in sizes) and lead.kind != ClauseKind.MAXIMUM
            else lead.kind
        )
        edges = {item.values[-1] if kind == ClauseKind.MAXIMUM else item.values[0] for item in sizes}
        is_plain = all(item.pattern is None or not item.pattern.strays for item in sizes)
        notes = trails(context, lead)
        if lead.kind == ClauseKind.FOLLOWS:
            kind, key = ClauseKind.RELATION, " and ".join(item.text for item in leads)
            message = f"the given sizes call for {key}"
        elif kind != ClauseKind.GAPS and len(edges) == 1 and is_plain:
            limit = f"{'most' if kind == ClauseKind.MAXIMUM else 'least'} {edges.pop()}"
            message, key = f"{quoted(axes)} must be at {limit}", f"{quoted(axes)} {limit}"
        else:
            named = list(zip(axes, sizes, strict=True))
            key = "; ".join(item.describe(name) for name, item in named)
            conditions = "; ".join(item.spell_out(name) for name, item in named)
            message = f"only some sizes of {quoted(axes)} work: {conditions}"
            if sizes[0].pattern is not None:
                notes.insert(0, f"`{axes[0]}` may be {sizes[0].examples()}")
        steps = (item.requirement.step for item in clauses if item.kind == lead.kind)
        if others := dict.fromkeys(
            step.node.label for step in steps if step.node is not lead.requirement.step.node
        ):
            notes.append(f"it is also limited by {quoted(others)}")
        fails_single_sample = (
            any(context.contract.axes[name].is_batch for name in axes) and kind == ClauseKind.MINIMUM
        )
        severity = Severity.WARNING if kind == ClauseKind.GAPS or fails_single_sample else Severity.INFO
        if (loop := loop_behind(context, lead)) and longer_input(context, loop):
            severity, message = Severity.WARNING, f"{message}, and longer inputs are cut silently"
        help = _help(context, lead, kind)
        return self.report(
            context,
            lead,
            message,
            key=key,
            severity=severity,
            notes=notes,
            help=help,
            mending=mending(context, lead),
        )

    def _relation(self, context: Context, clauses: list[Clause]) -> Finding:
        lead, axes = _lead(clauses), axes_of(clauses)
        inputs = [{place.input for place in context.contract.axes[name].places} for name in axes]
        within_one_input = set.intersection(*inputs) and (
            lead.gaps or ("==" in lead.text and "<=" not in lead.text)
        )
        notes = trails(context, lead)
        key = quoted(axes) if _is_agreement(lead) else lead.gaps or lead.text
        if _is_agreement(lead):
            message, help = f"{quoted(axes)} must agree", _AGREEMENT_HELP
        elif lead.gaps:
            message, help = f"only some sizes of {quoted(axes)} work: {lead.gaps}", _HELP[ClauseKind.GAPS]
            notes.insert(0, f"in full, {lead.text}")
        else:
            message, help = (
                f"the sizes must satisfy {lead.text}",
                _help(context, lead, ClauseKind.RELATION),
            )
        if unsolved := lead in context.contract.unsolved:
            notes.append("no sizes were found that satisfy this and the nodes before it")
        severity = Severity.WARNING if (within_one_input or unsolved) else Severity.INFO
        return self.report(
            context,
            lead,
            message,
            key=key,
            severity=severity,
            notes=notes,
            help=help,
            mending=mending(context, lead),
        )


def _lead(clauses: list[Clause]) -> Clause:
    return max(clauses, key=lambda clause: clause.breaks_intent)


def _help(context: Context, clause: Clause, kind: ClauseKind) -> str:
    table = limiting_table(context, clause)
    return _HELP[kind].format(or_else=f", or enlarge `{table}`" if table else "")


def _own_clauses(context: Context) -> list[Clause]:
    """Those that no other rule about sizes explains better."""
    pins, absorbed = context.shared(pinned_axes), context.shared(absorptions)

    by_data = {fault.violation.step.node for fault in context.counts.faults}

    def follows_from_a_count(clause: Clause) -> bool:
        symbols = getattr(clause.requirement.condition, "symbols", ())
        return clause.requirement.step.node in by_data and any(s.kind == SymbolKind.DATA for s in symbols)

    def is_covered(clause: Clause) -> bool:
        found = [pins.get(((), axis)) or pins.get((clause.choices, axis)) for axis in clause.axes]
        return any(found) and (not clause.breaks_intent or any(pin and pin.breaks_intent for pin in found))

    return [
        clause
        for clause in reportable(context)
        if not (clause.kind == ClauseKind.PINNED or changes_rank(clause) or is_covered(clause))
        and (
            clause.breaks_intent
            or not (clause.requirement.step.node in absorbed or follows_from_a_count(clause))
        )
    ]


def _causes(context: Context, clauses: list[Clause]) -> list[list[Clause]]:
    """One clause for each cause on each axis, with the axes that one node limits together."""
    leads: dict[tuple[object, ...], Clause] = {}
    with_gaps = {(clause.choices, clause.axes) for clause in clauses if clause.kind == ClauseKind.GAPS}
    for clause in clauses:
        key = clause.choices, clause.axes
        if clause.kind == ClauseKind.GAPS:
            leads.setdefault((*key, ClauseKind.GAPS), clause)
        elif clause.kind in (ClauseKind.MAXIMUM, ClauseKind.FOLLOWS) or key not in with_gaps:
            # A later bound is a tighter one.
            leads[*key, clause.kind] = clause
    groups: list[list[Clause]] = []
    first_with: dict[object, int] = {}
    for clause in leads.values():
        # Height and width are limited by one node, or alike by two.
        assert clause.sizes is not None
        alike = context.contract.axes[clause.axes[0]].places[0].input, clause.sizes.pattern
        marks = [(clause.kind, clause.choices, mark) for mark in (alike, clause.requirement.step.node)]
        position = min(first_with.get(mark, len(groups)) for mark in marks)
        if position == len(groups):
            groups.append([])
            first_with |= dict.fromkeys(marks, position)
        groups[position].append(clause)
    return groups


def _related(clauses: list[Clause]) -> list[list[Clause]]:
    """Relations on the same axes are one finding, and so are chains of axes that must all agree."""
    groups: list[list[Clause]] = []
    led_by: dict[object, int] = {}
    chain_with: dict[object, int] = {}
    for clause in clauses:
        links = [(clause.choices, axis) for axis in clause.axes]
        chains = [chain_with[link] for link in links if link in chain_with] if _is_agreement(clause) else []
        position = min([led_by.get((clause.choices, clause.axes), len(groups)), *chains])
        if position == len(groups):
            groups.append([])
            led_by[clause.choices, clause.axes] = position
        groups[position].append(clause)
        if _is_agreement(groups[position][0]):
            chain_with |= {link: min(chain_with.get(link, position), position) for link in links}
    return groups


def _form(clauses: list[Clause]) -> tuple[object, ...]:
    """Equal for relations that differ only in which axes they tie."""
    lead = clauses[0]
    text = re.sub(r"[^\W\d]\w*", lambda name: "_" if name[0] in lead.axes else name[0], lead.text)
    return text, lead.choices, any(clause.breaks_intent for clause in clauses)


def _is_agreement(clause: Clause) -> bool:
    sides = {str(clause.requirement.operands.get(side)) for side in ("left", "right")}
    return sides == set(clause.axes) and "==" in clause.text
