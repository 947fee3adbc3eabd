"""What to change in the model, where a clause's node shows why only some sizes work."""

from onnxlint.plugin import Clause, ClauseKind, Context, OriginKind, Requirement, Step, Trait

from .._remedies import own_remedy
from .._trails import changes_of, sizes_in

_FEWEST_UNROLLED_STEPS = 3


def mending(context: Context, clause: Clause) -> str | None:
    requirement = clause.requirement
    if remedy := own_remedy(context, requirement):
        return remedy
    if clause.kind == ClauseKind.GAPS:
        return _round_alike(context, requirement)
    if clause.kind == ClauseKind.MINIMUM and (position := _fixed_position(requirement.step)) is not None:
        if _is_unrolled(context, requirement.step, position):
            return (
                f"positions 0 to {position} are read one by one, as by a Python loop that tracing unrolled; "
                "work on the whole axis, or script the loop"
            )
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


def _is_unrolled(context: Context, last: Step, position: int) -> bool:
    axis, shape = last.attributes.get("axis", 0), last.input(0).shape or ()
    readers = [step for step in context.consumers(last.input(0)) if step.attributes.get("axis", 0) == axis]
    read = set(map(_fixed_position, readers)) - {None}
    # Coordinates are picked one by one too, but from the last axis.
    is_last_axis = axis in (-1, len(shape) - 1)
    return not is_last_axis and len(read) == position + 1 >= _FEWEST_UNROLLED_STEPS
