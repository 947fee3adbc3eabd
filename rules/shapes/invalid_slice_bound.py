from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Facts, Finding, Requirement, Step, Wording, quoted

from .._trails import evidence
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
    remedy = "give starts, ends, axes and steps as integer vectors of one length, with no step of 0"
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

    def check(self, context: Context) -> Iterator[Finding]:
        # Slices that share one faulty bound have one cause.
        seen = set()
        for finding in super().check(context):
            if finding.tensor is None or finding.tensor not in seen:
                seen.add(finding.tensor)
                yield finding

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step = requirement.step
        if not _is_about_types(requirement):
            bound = step.input(requirement.operands.get("index", len(step.inputs)))
            made_by = (
                [f"`{bound.name}` comes from `{bound.step.node.label}` ({bound.step.operator})"]
                if bound.step
                else []
            )
            wording = evidence(context, requirement, self.remedy)
            return wording._replace(
                notes=[*wording.notes, *made_by], cause=bound.step.node if bound.step else None
            )
        given = [index for index in range(1, len(step.inputs)) if step.input(index).dtype]
        index = next(
            (i for i in given if step.input(i).dtype not in ("int32", "int64")), requirement.operands["index"]
        )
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
