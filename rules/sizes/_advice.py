"""What to change in the model, where a clause's node shows why only some sizes work."""

from onnxlint.plugin import Clause, ClauseKind, Context, OriginKind, Requirement, Step, Trait

from .._remedies import own_remedy
from .._trails import changes_of, sizes_in
from ._loops import LOOP_HELP, loop_behind


def mending(context: Context, clause: Clause) -> str | None:
    requirement = clause.requirement
    if loop := loop_behind(context, clause):
        return f"{loop.evidence}; {LOOP_HELP}"
    if remedy := own_remedy(context, requirement):
        return remedy
    if clause.kind == ClauseKind.GAPS:
        return _round_alike(context, requirement)
    if clause.kind == ClauseKind.MINIMUM and (position := _fixed_position(requirement.step)) is not None:
        return f"position {position} is read whatever the size; declare the axis fixed, or make callers send that much"
    return None


def limiting_table(context: Context, clause: Clause) -> str | None:
    """The stored tensor that a larger input outgrows."""
    proof = context.contract.proof(clause)
    sizes = [size for size in sizes_in(proof.violation) if isinstance(size, int)] if proof else []
    if len(sizes) != 2:
        return None
    # An index that is one too large equals the size, which comes first.
    start = changes_of(min(sizes))[0]
    return start.tensor if start.kind == OriginKind.WEIGHT else None


def _round_alike(context: Context, requirement: Requirement) -> str | None:
    """For two paths that each end in a downsampling step of their own."""
    ends = [changes[-1].node for size in sizes_in(requirement) if (changes := changes_of(size)[1:])]
    steps = [step for node in ends if node and (step := context.step_of(node))]
    shrinking = [
        step.node.label
        for step in steps
        if step.is_a(Trait.CONVOLVES, Trait.POOLS)
        and not step.is_a("ConvTranspose")
        and max(step.attributes.get("strides") or (1,)) > 1
    ]
    if len(set(shrinking)) != 2:
        return None
    return (
        f"`{shrinking[0]}` and `{shrinking[1]}` round differently; make them alike (padding, `ceil_mode`), "
        "or pad the input to a size that works"
    )


def _fixed_position(step: Step) -> int | None:
    values = step.input(1).values if step.is_a("Gather") else None
    return values[0] if values and len(values) == 1 and isinstance(values[0], int) else None
