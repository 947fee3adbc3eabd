"""Requirements on an operator's secondary inputs. One that is omitted or unknown meets them all."""

from collections.abc import Sequence
from typing import Any, NoReturn

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, divisible, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, product

MISMATCH = "parameter-shape-mismatch"


def require_shape(
    op: Call, index: int, expected: Sequence[Dim | None], what: str, kind: str = MISMATCH
) -> None:
    """Require an input to have a shape, in which None stands for any size."""
    found = op.input(index).shape
    if found is None:
        return
    template = "{what} of {op} is {found}, but must be {expected}"
    if len(found) != len(expected):
        op.fail(kind, template, what=what, index=index, found=found, expected=tuple(expected))
    for axis, (left, right) in enumerate(zip(found, expected, strict=True)):
        if right is not None:
            op.equal(
                left,
                right,
                kind,
                template,
                what=what,
                index=index,
                axis=axis,
                found=found,
                expected=tuple(expected),
            )


def require_count(
    op: Call, index: int, count: Dim, what: str, kind: str = MISMATCH, *, or_one: bool = False
) -> None:
    """Require an input to have this many elements, in whatever shape."""
    shape = op.input(index).shape
    if shape is not None:
        found = shape[0] if len(shape) == 1 else product(shape)
        template = "{what} of {op} has {left} elements, but needs {right}"
        fits = any_of(equal(found, count), or_one and equal(found, 1))
        op.require(fits, kind, template, what=what, index=index, left=found, right=count)


def require_scalar(op: Call, index: int, what: str, kind: str = MISMATCH) -> None:
    if op.input(index).shape:
        require_shape(op, index, (1,) if op.departs(Departure.VECTOR_AS_SCALAR) else (), what, kind)


def loader_overlooks(op: Call) -> bool:
    """Whether a node with a breach that its kernel takes gets past the loader too."""
    return op.departs(Departure.KERNEL_CHECKS_LESS) and not op.ledger.loader.refuses(op.node)


def fail_unless_overlooked(op: Call, kind: str, template: str, **operands: Any) -> NoReturn:
    """Report a breach that only the loader refuses. Where it runs, its result is anyone's guess."""
    op.require(False, kind, template, advisory=loader_overlooks(op), **operands)
    raise Unknown


def distinct_axes(
    op: Call, axes: Sequence[int], rank: int, *, kernel_takes_repeats: bool = False
) -> list[int]:
    positions = [op.axis(axis, rank) for axis in axes]
    if len(set(positions)) < len(positions):
        template = "the axes {axes} of {op} name one axis twice"
        if kernel_takes_repeats:
            fail_unless_overlooked(op, "invalid-argument", template, axes=tuple(axes))
        op.fail("invalid-argument", template, axes=tuple(axes))
    return positions


def positive_attribute(op: Call, name: str, default: int | None = None) -> int:
    value = op.int_attribute(name, default)
    if value < 1:
        op.fail(
            "invalid-attribute", "`{name}` of {op} is {value}, but must be positive", name=name, value=value
        )
    return value


def is_one(op: Call, name: str, default: int) -> bool:
    """A flag that a runtime may hold against 1, where the specification takes any number but 0."""
    value = op.int_attribute(name, default)
    return value == 1 if op.departs(Departure.FLAG_ONLY_ONE) else bool(value)


def require_choice(op: Call, name: str, *choices: str) -> None:
    """Require a text attribute, if it is set, to be one of these."""
    value = op.attribute(name)
    if value is not None and value not in choices:
        template = "`{name}` of {op} is `{value}`, but must be one of {choices} at opset {opset}"
        op.fail(
            "invalid-attribute",
            template,
            at_load=True,
            name=name,
            value=value,
            choices=choices,
            opset=op.opset,
        )


def share(op: Call, size: Dim, parts: Dim, what: str, kind: str) -> Dim:
    """One of the equal parts of a size, such as the width of an attention head."""
    template = "{op} cannot divide {left} into {right} {what}"
    op.require(divisible(size, parts), kind, template, left=size, right=parts, what=what)
    return op.unknown_size() if parts == 0 else op.derived(size // parts, size)
