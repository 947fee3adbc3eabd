from collections.abc import Iterator

from onnxlint.plugin import (
    Certainty,
    Context,
    CountFault,
    Example,
    Finding,
    Requirement,
    Rule,
    Severity,
    Step,
    Trait,
    Witness,
    counted,
    dtypes,
    quoted,
)

from .._trails import clipping, describe_inputs
from ._clauses import escape_from

_THINGS = {"NonMaxSuppression": "detection", "Unique": "distinct value"}
_UNBAKE = "take sizes from the result, as `x.shape[0]` or -1; tracing makes `len()` and `int()` constants"
_SPELL_OUT = "spell out every size in place of -1, and set `allowzero = 1` (opset 14)"
_FILTER = """
    g (float[100] scores) => (float[K] y) <float least = {0.5}, int64[1] k = {5}, int64[2] rows = {-1, 1}> {
        is_high = Greater(scores, least)
        [filter] kept = Compress(scores, is_high)
        REST
    }
"""


class DataSizeConstraint(Rule):
    """The model fails when its data gives some number of detections, or of matches of a mask.

    NonMaxSuppression, NonZero, Compress and Unique give as many results as the data calls for. A model that was
    traced on one example often fails when there are none (a Reshape to `[0, -1]`, an index `[0]`), when there is
    exactly one (`squeeze()` without an axis), or when there are not as many as it was traced with (a constant
    shape, `topk(k)`). No input shape shows this, so it first fails in production, on an empty scene.

    It is an info where the count is that of some tokens or of a maximum, since callers control the first and the
    second is never 0. It is an error where no count works.
    """

    name = "data-size-constraint"
    category = "sizes"
    severity = Severity.WARNING
    failing = (
        Example(_FILTER.replace("REST", "[best] y, at = TopK(kept, k)"), at="best"),
        Example(_FILTER.replace("REST", "[traced] y = Reshape(kept, k)"), at="traced"),
        Example(
            _FILTER.replace("REST", "flat = Squeeze(kept)\n        [sort] y = Softmax<axis = 0>(flat)"),
            at="sort",
        ),
    )
    passing = (
        Example(
            _FILTER.replace(
                "REST", "n = Shape(kept)\n        most = Min(n, k)\n        y, at = TopK(kept, most)"
            )
        ),
        Example(_FILTER.replace("REST", "column = Reshape(kept, rows)\n        y = Softmax<axis = 0>(kept)")),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        counts = context.counts
        if counts.unchecked:
            first = counts.unchecked[0].step.node.label
            context.skip(
                self.name, f"{counted(len(counts.unchecked), 'count')} went unchecked, from `{first}` on"
            )
        if context.inference.inputs.user_named_sizes and (
            undecided := [*counts.undecided, *_left_to_the_data(context)]
        ):
            nodes = quoted(dict.fromkeys(item.step.node.label for item in undecided))
            context.skip(self.name, f"whether the named sizes get past {nodes} depends on the data")
        is_rank_open = any(item.changes_rank for item in context.inference.assumptions)
        # Where no count works but by clipping a window, the error is the pool's, and has a rule of its own.
        clipped = {f.source.step for f in counts.faults if f.violation.may_be_clipped}
        for fault in counts.faults:
            if fault.violation.may_be_clipped and counts.always_fails(fault.source):
                continue
            source, failing = fault.source.step, fault.violation.step
            thing = _THINGS.get(source.operator, "true element")
            when, help = _when(fault, f"`{source.node.label}` finds", thing, is_rank_open)
            notes = [
                f"with {counted(fault.found, thing)}, {fault.violation.message}",
                describe_inputs(failing),
                *clipping(fault.violation),
            ]
            if fault.sizes:
                notes.append(
                    "this is at " + " and ".join(f"{name} = {size}" for name, size in fault.sizes.items())
                )
            severity = Severity.INFO if _is_under_control(context, fault) else Severity.WARNING
            if counts.always_fails(fault.source) and source not in clipped:
                severity = Severity.ERROR
                notes.append("every other count fails too, here or at another node")
            yield self.finding(
                f"the model fails {when}",
                failing,
                key=f"`{source.node.label}` {fault.working.describe('count')}",
                notes=filter(None, notes),
                help=help,
                severity=severity,
                witness=_witness(context, failing),
                cause=source.node,
            )


def _left_to_the_data(context: Context) -> list[Requirement]:
    """What fails at the named sizes, unless the data passes over its branch or leaves its tensor empty."""
    likely = (f.requirement for f in context.faults if f.certainty == Certainty.LIKELY and f.turns_on_data)
    named = (
        clause.requirement
        for clause in context.contract.clauses
        if clause.breaks_intent
        and (any(choice.switch is None for choice in clause.choices) or escape_from(context, clause))
    )
    return [*likely, *(item for item in named if not item.advisory)]


def _when(fault: CountFault, finds: str, thing: str, is_rank_open: bool) -> tuple[str, str]:
    """The counts that fail, in words, and the remedy."""
    working, failing = fault.working.values.tolist(), fault.working.tried[~fault.working.mask].tolist()
    if failing == [0]:
        guard = "guard the empty case with an If, or pad the result to a fixed length"
        is_reshape = fault.violation.step.is_a("Reshape")
        return f"when {finds} no {thing}", f"{_SPELL_OUT}; or {guard}" if is_reshape else guard
    if working == [0]:
        return f"whenever {finds} any {thing}", _UNBAKE
    if failing == [1]:
        help = "name the axes to remove, as in `squeeze(1)`" if is_rank_open else _UNBAKE
        return f"when {finds} exactly one {thing}", help
    if not working:
        return f"whatever {finds}", _UNBAKE
    if len(working) <= 2 < len(failing):
        counts = " or ".join([*map(str, working[:-1]), counted(working[-1], thing)])
        return f"unless {finds} exactly {counts}", _UNBAKE
    if failing[-1] < working[0]:
        return (
            f"when {finds} fewer than {counted(working[0], thing)}",
            "ask for `min(k, count)`, or pad the result first",
        )
    if failing[0] > working[-1]:
        return f"when {finds} more than {counted(working[-1], thing)}", "cut the result to that length first"
    return f"unless {finds} a count of {thing}s with {fault.working.describe('count')}", _UNBAKE


def _witness(context: Context, step: Step) -> Witness | None:
    """Inputs so small that no data can give enough."""
    clauses = (clause for clause in context.contract.clauses if clause.requirement.step.node is step.node)
    return next((proof.witness for proof in map(context.contract.proof, clauses) if proof), None)


def _is_under_control(context: Context, fault: CountFault) -> bool:
    """Whether the mask picks tokens, or the places of a maximum; a count that was traced is a fault even so."""
    if len(fault.working.values) <= 2 and not fault.sizes:
        return False
    mask = context.source_of(fault.source.searched).step
    if mask is None or not mask.is_a(Trait.COMPARES):
        return False
    is_search = mask.is_a("Equal") and mask.input(0).dtype in dtypes.INTEGERS
    sides = (context.source_of(side, Trait.MOVES, Trait.PICKS) for side in mask.value_inputs)
    return is_search or (
        not mask.is_a("Greater", "Less") and any(s.made_by("ReduceMax", "ReduceMin", "TopK") for s in sides)
    )
