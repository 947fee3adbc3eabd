"""What the shape rules share."""

from typing import ClassVar

from onnxlint.plugin import Context, Requirement, RequirementRule, Wording, is_batch, origin_of

from .._layout import channels_last_advice
from .._trails import cause_of, evidence, trail, working_sizes

_AXIS_NAMES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}


class ShapeRule(RequirementRule):
    """Shows the inputs' shapes and where the sizes came from, then gives its `remedy`."""

    category = "shapes"
    remedy: ClassVar[str]

    def word(self, context: Context, requirement: Requirement) -> Wording:
        return evidence(context, requirement, self.help(context, requirement))

    def help(self, context: Context, requirement: Requirement) -> str:
        return self.remedy


class WindowRule(ShapeRule):
    """For a window that does not fit: shows how its axis shrank, layer by layer."""

    def word(self, context: Context, requirement: Requirement) -> Wording:
        size = requirement.operands["size"]
        notes = [trail(context, size, axis_name(requirement)), *working_sizes(context, requirement)]
        help = channels_last_advice(context, requirement) or self.remedy
        return Wording(notes=filter(None, notes), help=help, cause=cause_of(size))


def axis_name(requirement: Requirement) -> str:
    """`height` or `width` for the spatial axis that a window's requirement is about."""
    names = _AXIS_NAMES.get(len(requirement.step.input(0).shape or ()), ())
    position = requirement.operands.get("axis", -1) - 2
    return str(names[position]) if 0 <= position < len(names) else "size"


def is_between_batches(requirement: Requirement) -> bool:
    """Whether a broadcast fails because two batch sizes differ."""
    sides = [requirement.operands.get(side, 0) for side in ("left", "right")]
    if requirement.kind != "broadcast-mismatch" and not requirement.step.operator.endswith("Loss"):
        return False
    # A lone vector has no batch axis to tell by, but two inputs that differ on their first axis do.
    places = [origin and origin.input_axis for origin in map(origin_of, sides)]
    if all(map(is_batch, sides)) or (all(p and p.axis == 0 for p in places) and _has_one_rank(requirement)):
        return True
    return (
        any(map(is_batch, sides)) and _has_one_rank(requirement) and requirement.operands.get("axis", 0) == 0
    )


def _has_one_rank(requirement: Requirement) -> bool:
    return len({len(requirement.operands.get(shape, ())) for shape in ("left_shape", "right_shape")}) == 1
