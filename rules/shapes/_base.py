"""What the shape rules share."""

from collections.abc import Hashable, Iterator
from typing import ClassVar

from onnxlint.plugin import (
    Context,
    Fault,
    Finding,
    Requirement,
    RequirementRule,
    Wording,
    is_batch,
    origin_of,
    quoted,
)

from .._layout import channels_last_advice
from .._remedies import own_remedy
from .._trails import cause_of, changes_of, clipping, evidence, input_index, sizes_in, trail, working_sizes

_AXIS_NAMES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}


class ShapeRule(RequirementRule):
    """Shows the inputs' shapes and where the sizes came from, then gives its `remedy`."""

    category = "shapes"
    remedy: ClassVar[str] = "check the layers that produce these inputs in the source model"

    def word(self, context: Context, requirement: Requirement) -> Wording:
        help = own_remedy(context, requirement) or self.help(context, requirement)
        return evidence(context, requirement, help)

    def help(self, context: Context, requirement: Requirement) -> str:
        return self.remedy

    def causes(self, context: Context, requirement: Requirement) -> list[Hashable]:
        """Faults that share one of these are one finding. By default, the same size trips them in the same way."""
        way = requirement.kind, requirement.template
        if requirement.kind == "attention-shape-mismatch":
            # Whatever wrote these nodes gave every layer the same head counts and tables.
            return [(way, requirement.step.operator, requirement.key)]
        if sizes := sizes_in(requirement):
            return [(way, *sizes, changes_of(size)[-1]) for size in sizes]
        return [(way, requirement.key, requirement.step.input(input_index(requirement) or 0))]

    def check(self, context: Context) -> Iterator[Finding]:
        groups: list[list[Fault]] = []
        by_cause: dict[Hashable, list[Fault]] = {}
        for fault in context.faults:
            if self.accepts(context, fault.requirement):
                causes = [(fault.certainty, cause) for cause in self.causes(context, fault.requirement)]
                group = next((by_cause[cause] for cause in causes if cause in by_cause), [])
                if not group:
                    groups.append(group)
                group.append(fault)
                by_cause |= dict.fromkeys(causes, group)
        for first, *others in groups:
            finding = self.report(context, first)
            nodes = dict.fromkeys(fault.requirement.step.node for fault in others)
            labels = [node.label for node in nodes if node is not first.requirement.step.node]
            # No `Repeats`: to a baseline, one more reader of a known fault is nothing new.
            yield finding.noting(f"the same cause breaks {quoted(labels)}") if labels else finding


class WindowRule(ShapeRule):
    """For a window that does not fit: shows how its axis shrank, layer by layer."""

    def word(self, context: Context, requirement: Requirement) -> Wording:
        size = requirement.operands["size"]
        notes = [trail(context, size, axis_name(requirement)), *working_sizes(context, requirement)]
        notes += clipping(requirement)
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
