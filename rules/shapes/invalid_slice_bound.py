from collections.abc import Hashable

from onnxlint.plugin import Context, Example, Facts, Requirement, Step, Trait, Wording, format_shape, quoted

from .._trails import describe_inputs, evidence, input_index
from ._base import ShapeRule

_NAMES = ("data", "starts", "ends", "axes", "steps")


class InvalidSliceBound(ShapeRule):
    """A Slice's starts, ends, axes or steps have the wrong type, rank or length, or a step is 0.

    They must be integer vectors of one length. A bound such as `min(steps, limit)` becomes a float as
    soon as one operand is: keep it in integers, or cast it back with `.long()`. A bound that is
    unsqueezed once too often has rank 2.

    Bounds beyond the end of the axis are fine, since Slice clamps them.
    """

    name = "invalid-slice-bound"
    remedy = "give one start and one end for each sliced axis, and name each axis once"
    failing = (
        Example(
            """
            g (float[30, N] x) => (float[T, N] y)
            <int64[1] zero = {0}, float[1] limit = {20}> {
                steps = Shape<end = 1>(x)
                real = Cast<to = 1>(steps)
                end = Min(real, limit)
                y = Slice(x, zero, end)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[30, N] x, int64[1, 1] end) => (float[T, N] y)
            <int64[1] zero = {0}> {
                y = Slice(x, zero, end)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[30, N] x, int64 end) => (float[T, N] y) <int64[1] zero = {0}> {
                y = Slice(x, zero, end)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[30, N] x, int64[2] end) => (float[T, N] y)
            <int64[1] zero = {0}> {
                y = Slice(x, zero, end)
            }
            """,
            at="y",
            opset=11,
        ),
        Example(
            """
            g (float[30, N] x, int32[1] end) => (float[T, N] y)
            <int64[1] zero = {0}> {
                y = Slice(x, zero, end)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[30] x, int64[1] end) => (float[T] y) <int64[1] zero = {0}> {
                y = Slice(x, zero, end, zero, zero)
            }
            """,
            at="y",
        ),
    )
    passing = (
        Example("""
            g (float[30, N] x, int64[1] end) => (float[T, N] y)
            <int64[1] zero = {0}> {
                y = Slice(x, zero, end)
            }
            """),
    )

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return super().accepts(context, requirement) or _is_about_types(requirement)

    def causes(self, context: Context, requirement: Requirement) -> list[Hashable]:
        if _is_about_types(requirement):
            return [requirement.step.input(_mistyped(requirement))]
        bound = _misshapen(requirement)
        return [_shape_source(context, bound)] if bound else super().causes(context, requirement)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step = requirement.step
        if not _is_about_types(requirement):
            return self._word_shapes(context, requirement)
        index = _mistyped(requirement)
        bound = step.input(index)
        chain = _same_type_producers(context, bound)
        notes = (
            [f"`{bound.name}` is computed in {bound.dtype} by {quoted(s.node.label for s in chain)}"]
            if chain
            else []
        )
        wanted = "of the same type as the other bounds" if bound.dtype in ("int32", "int64") else "an integer"
        return Wording(
            f"`{_NAMES[index]}` of Slice is {bound.dtype}, but must be {wanted}",
            notes,
            "compute the bound in int64, or cast it to int64 before slicing",
            key=f"`{_NAMES[index]}` {bound.dtype}",
            tensor=bound.name,
            cause=chain[0].node if chain else None,
        )

    def _word_shapes(self, context: Context, requirement: Requirement) -> Wording:
        bound = _misshapen(requirement)
        if bound is None:
            is_step = "axis" in requirement.operands
            return evidence(
                context, requirement, "use a step of 1 to keep every element" if is_step else self.remedy
            )
        source = _shape_source(context, bound)
        notes = [describe_inputs(requirement.step, limit=len(_NAMES))]
        if source.step is not None:
            made_by = f"`{source.step.node.label}` ({source.step.operator})"
            notes.append(f"`{bound.name}` gets its shape {format_shape(bound.shape)} from {made_by}")
        cause, message = source.step.node if source.step else None, None
        if bound.shape == (0,):
            role = _NAMES[requirement.step.inputs.index(bound)]
            message = f"`{role}` of Slice is empty" + (
                f", because `{cause.label}` gives nothing" if cause else ""
            )
        return Wording(message, notes, _reshaping(source), cause=cause, key=requirement.key)


def _misshapen(requirement: Requirement) -> Facts | None:
    """The bound that is no vector, or whose length is the odd one."""
    step = requirement.step
    if (index := input_index(requirement)) is not None:
        return step.input(index)
    bounds = [facts for facts in step.inputs[1:] if facts]
    if "counts" not in requirement.operands or not bounds:
        return None
    lengths = [facts.static_size for facts in bounds]
    return min(bounds, key=lambda f: (f.static_size != 0, lengths.count(f.static_size), f.stored is not None))


def _shape_source(context: Context, bound: Facts) -> Facts:
    """The tensor from which a bound has its shape, through arithmetic and casts."""

    def earlier(step: Step, result: Facts) -> Facts | None:
        alike = (facts for facts in step.value_inputs if facts.shape == result.shape)
        return next(alike, None) if step.is_a(Trait.ELEMENTWISE) else None

    return context.trace(bound, _shape_source, earlier)


def _reshaping(source: Facts) -> str:
    step, shape = source.step, source.shape or ()
    if not shape:
        return f"make `{source.name}` a vector of one element (`unsqueeze(0)`)"
    if len(shape) > 1 and step and step.is_a("Unsqueeze") and len(step.input(0).shape or ()) == 1:
        return f"remove `{step.node.label}`: `{step.input(0).name}` is a vector already"
    if len(shape) > 1:
        return f"flatten `{source.name}` to a vector"
    if shape == (0,) and step and step.is_a("Shape", "Slice"):
        return f"`{step.node.label}` selects nothing: correct its start and end; an end of 0 does not mean the last"
    return f"give `{source.name}` one entry for each axis that is sliced, as the other bounds have"


def _mistyped(requirement: Requirement) -> int:
    step = requirement.step
    wrong = (i for i in range(1, len(step.inputs)) if step.input(i).dtype not in (None, "int32", "int64"))
    return next(wrong, int(requirement.operands["index"]))


def _is_about_types(requirement: Requirement) -> bool:
    is_type_fault = requirement.kind in ("type-mismatch", "type-not-allowed")
    return is_type_fault and requirement.step.operator == "Slice" and requirement.operands["index"] > 0


def _same_type_producers(context: Context, bound: Facts) -> list[Step]:
    """The steps that carried the bound in its type, the earliest first."""
    chain: list[Step] = []
    step = bound.step
    while step is not None:
        context.spend()
        chain.append(step)
        earlier = (
            facts.step for facts in step.inputs if facts and facts.dtype == bound.dtype and not facts.stored
        )
        step = next(filter(None, earlier), None)
    return chain[::-1]
