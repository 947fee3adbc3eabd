"""Shared by the restrictions on onnxruntime's own operators, whose kernels change from release to release."""

from collections.abc import Callable, Iterable
from functools import wraps

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition, all_of, any_of, at_least, equal
from onnxlint.inference.dims import Dim, Shape
from onnxlint.inference.ops._parameters import MISMATCH
from onnxlint.inference.ops.attention import KIND
from onnxlint.inference.registry import Operator, operator


def kernel_of(*names: str) -> Callable[[Callable[[Call], None]], Operator]:
    """Mark a restriction on operators of `com.microsoft`. It lapses in a release whose schema is unknown."""

    def declare(function: Callable[[Call], None]) -> Operator:
        @wraps(function)
        def restriction(op: Call) -> None:
            if op.step.schema is not None:
                function(op)

        return operator(*names, domain="com.microsoft")(restriction)

    return declare


def since(op: Call, minor: int) -> bool:
    """Whether the target is release 1.`minor` or later."""
    return op.ledger.release >= (1, minor)


def returns(op: Call, index: int) -> bool:
    return any(op.node.outputs[index : index + 1])


def is_among(size: Dim, *choices: Dim) -> Condition:
    return any_of(*(equal(size, choice) for choice in choices))


def has_shape(found: Shape, *forms: Shape) -> Condition:
    return any_of(*(all_of(*map(equal, found, form)) for form in forms if len(form) == len(found)))


def require_one_of(
    op: Call, index: int, what: str, *forms: Shape, kind: str = MISMATCH, remedy: str | None = None
) -> None:
    """Require an input, if it is given, to have one of these shapes."""
    found = op.input(index).shape
    if found is not None:
        shown = {f"form{position}": form for position, form in enumerate(forms)}
        template = "{what} of {op} is {found}, but must be " + " or ".join(f"{{{name}}}" for name in shown)
        operands = {"what": what, "index": index, "found": found, "remedy": remedy, **shown}
        op.require(has_shape(found, *forms), kind, template, advisory=False, **operands)


def require_rank(op: Call, index: int, what: str, *ranks: int) -> None:
    found = op.input(index).shape
    if found is not None and len(found) not in ranks:
        template = "{what} of {op} has rank {found}, but must have rank {expected}"
        op.fail("rank-mismatch", template, what=what, index=index, found=len(found), expected=_either(ranks))


def require_together(op: Call, first: int, second: int) -> None:
    """Require two optional inputs to be both given or both left out."""
    if op.has(first) != op.has(second) and (schema := op.step.schema):
        given, missing = (
            schema.inputs[i].name for i in ((first, second) if op.has(first) else (second, first))
        )
        template = "{op} gets `{given}` without `{missing}`"
        op.fail("wrong-arity", template, side="input", given=given, missing=missing)


def require_input(op: Call, index: int, reason: str) -> None:
    """Require an optional input. `reason` is fixed text that completes "since ..."."""
    if not op.has(index) and (schema := op.step.schema):
        template = "{op} needs `{missing}`, since " + reason
        op.fail("wrong-arity", template, side="input", missing=schema.inputs[index].name)


def refuse_input(op: Call, index: int, reason: str) -> None:
    """Require an optional input to be left out. `reason` is as for `require_input`."""
    if op.has(index) and (schema := op.step.schema):
        template = "{op} takes no `{given}`, since " + reason
        op.fail("wrong-arity", template, side="input", given=schema.inputs[index].name)


def require_sequences(op: Call, index: int) -> Dim:
    """The batch size, from the input that holds the offsets of sequences packed end to end."""
    offsets = op.shape(index, rank=1)[0]
    template = "the sequence offsets of {op} have {left} elements, but need at least {right}"
    remedy = "list where each sequence starts, and then where the last one ends"
    # A dynamic axis here is named for the batch plus one, so 1 is no size that anyone would try.
    if op.bounds.constant(offsets) is not None:
        op.require(at_least(offsets, 2), KIND, template, index=index, left=offsets, right=2, remedy=remedy)
    return op.derived(offsets - 1, offsets)


def require_word_among(op: Call, name: str, *choices: str) -> None:
    """For a text that the kernel checks when it is built."""
    value = op.attribute(name)
    if value is not None and value not in choices:
        template = "`{name}` of {op} is `{value}`, but must be {choices}"
        words = _either([f"`{choice}`" for choice in choices])
        op.fail("invalid-attribute", template, at_load=True, name=name, value=value, choices=words)


def require_attribute_among(op: Call, name: str, *choices: int) -> None:
    """For a value that the kernel checks when it is built."""
    value = op.attribute(name)
    if value is not None and value not in choices:
        template = "`{name}` of {op} is {value}, but must be {choices}"
        op.fail("invalid-attribute", template, at_load=True, name=name, value=value, choices=_either(choices))


def _either(choices: Iterable[object]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last
