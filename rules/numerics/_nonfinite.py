"""Finds the stored tensors that hold NaN or infinity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Context, Facts, Step, Summary, dtypes, format_shape, summarise

# `negative-variance` speaks for Sqrt, and `division-by-zero` for a divisor of 0.
_MAY_LEAVE_THE_FINITE = ("Add", "Div", "Exp", "Log", "Mul", "Pow", "Reciprocal", "Sub")
_LARGEST = {"float16": 65504.0, "float32": 3.4e38, "float64": 1.7e308}

FOLDED_HELP = (
    "mend the expression that computes this constant in the source model, or compute it in a wider type"
)


class Source(NamedTuple):
    facts: Facts
    summary: Summary

    @property
    def tensor(self) -> str | None:
        """Its name in the graph; None for an attribute."""
        return self.facts.name if self.facts.step or self.facts.stored else None

    @property
    def computed_by(self) -> Step | None:
        """The step that makes it of finite constants, unless it is stored."""
        return self.facts.step if self.facts.made_by(*_MAY_LEAVE_THE_FINITE) else None

    def origin(self) -> list[str]:
        step = self.computed_by
        return (
            [f"`{step.node.label}` ({step.node.op_type}) computes it from finite constants"] if step else []
        )

    def key(self, count: int) -> str:
        name = f"`{self.facts.name}`"
        return name if self.summary.size == 1 else f"{name} {format_shape(self.facts.shape)} {count}"

    def describe(self, count: int, what: str) -> str:
        """`w [4, 4] holds 2 NaN among 16 values, the first at [0, 3]`."""
        name, shape, summary = self.facts.name, self.facts.static_shape, self.summary
        if summary.size == 1:
            return f"`{name}` is {what}"
        start = f"`{name}` {format_shape(self.facts.shape)} holds {what} in"
        if count == summary.size:
            return f"{start} all of its {summary.size:,} values"
        text = f"{start} {count:,} of its {summary.size:,} values"
        is_first = count == summary.nans + summary.infinities and self.facts.static_size == summary.size
        if shape is None or summary.first_nonfinite is None or not is_first:
            return text
        return f"{text}, first at {format_shape(np.unravel_index(summary.first_nonfinite, shape))}"


def nonfinite_sources(context: Context) -> Iterator[Source]:
    for facts in context.shared(_stored_floats):
        constant = context.constant(facts)
        if constant is not None and (constant.stored.nans or constant.stored.infinities):
            yield Source(facts, constant.stored)
    yield from context.shared(_folded)


def nonfinite_attributes(context: Context) -> list[tuple[Step, Source]]:
    """Each source stands for an attribute, and bears its name."""
    found = []
    for step in context.steps():
        for name in step.roles.learned_attributes:
            if (
                step.node.attribute_types.get(name) != "FLOATS"
                or name not in step.attributes
                or not step.runs
            ):
                continue
            summary = summarise([np.array(step.attributes[name], np.float32)])
            if summary is not None and (summary.nans or summary.infinities):
                facts = Facts((summary.size,), "float32")
                facts.name = name
                found.append((step, Source(facts, summary)))
    return found


def _folded(context: Context) -> list[Source]:
    found = []
    for step in context.running(*_MAY_LEAVE_THE_FINITE):
        result = step.output()
        if (
            result.dtype not in _LARGEST
            or context.depends_on_data(result)
            or _is_surely_finite(context, step)
        ):
            continue
        operands = [context.constant(facts) for facts in step.value_inputs]
        held = [operand.values for operand in operands if operand is not None]
        if len(held) < len(operands) or any(item.nans or item.infinities for item in held):
            continue
        if not (step.is_a("Div", "Reciprocal") and held[-1].nearest_zero == 0):
            constant = context.constant(result)
            if constant is not None and (constant.stored.nans or constant.stored.infinities):
                found.append(Source(result, constant.stored))
    return found


def _is_surely_finite(context: Context, step: Step) -> bool:
    """Bounds spare most constants from being worked out."""
    is_defined = not step.is_a("Log") or context.interval(step.input(0)).lowest > 0
    return is_defined and context.interval(step.output()).magnitude <= _LARGEST[str(step.output().dtype)]


def _stored_floats(context: Context) -> list[Facts]:
    """The initializers, constants and fills that a step reads or the model returns, in the order of use."""
    used = [facts for step in context.steps() for facts in step.inputs if facts is not None]
    return [
        facts
        for facts in dict.fromkeys((*used, *context.inference.main.results))
        if facts.dtype in dtypes.FLOATS
        and (
            facts.step.operator in ("Constant", "ConstantOfShape") if facts.step else facts.stored is not None
        )
    ]
