"""Sequences and optionals."""

from collections.abc import Sequence
from functools import reduce

from onnxlint import limits
from onnxlint.graph import ValueKind, ValueType
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import all_of, any_of, at_least, at_most, equal
from onnxlint.inference.declared import facts_of_type
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import (
    Dim,
    Expr,
    Shape,
    SymbolKind,
    ceil_div,
    depends_on_inputs_only,
    product,
    symbols_of,
    total,
)
from onnxlint.inference.facts import Facts, Scope
from onnxlint.inference.ops._merging import merged
from onnxlint.inference.ops.branches import choice_of, subgraph
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.ops.slicing import concatenated
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait


@operator("SequenceEmpty")
def empty(op: Call) -> Facts:
    element = Facts(None, dtype_attribute(op, "dtype", "float32"))
    return Facts(kind=ValueKind.SEQUENCE, element=element, items=(), length=0)


@operator("SequenceConstruct", traits=Trait.JOINS)
def construct(op: Call) -> Facts:
    return _of_items(op, [op.input(index) for index in range(len(op.inputs))])


@operator("SequenceInsert", traits=Trait.PLACES)
def insert(op: Call) -> Facts:
    sequence, item = op.input(0), op.input(1)
    held = sequence.element.dtype if sequence.element else None
    if held and item.dtype and held != item.dtype:
        template = "{op} puts a tensor of {found} into a sequence of {other}"
        op.fail("type-mismatch", template, at_load=True, index=1, found=item.dtype, other_index=0, other=held)
    length = _length(op, sequence)
    position = _position(op, 2, length, length) if op.has(2) else length
    if sequence.items is not None and isinstance(position, int):
        return _of_items(op, [*sequence.items[:position], item, *sequence.items[position:]])
    earlier = [] if length == 0 else [sequence.element or Facts()]
    return Facts(kind=ValueKind.SEQUENCE, element=_common(op, [*earlier, item]), length=length + 1)


@operator("SequenceErase")
def erase(op: Call) -> Facts:
    sequence = op.input(0)
    length = _length(op, sequence)
    position = _position(op, 1, length, length - 1)
    if sequence.items is not None and isinstance(position, int) and len(sequence.items) > 1:
        items = list(sequence.items)
        del items[position]
        return _of_items(op, items)
    return Facts(kind=ValueKind.SEQUENCE, element=sequence.element, length=length - 1)


@operator("SequenceAt")
def at(op: Call) -> Facts:
    sequence = op.input(0)
    op.dtypes[0] = sequence.element.dtype if sequence.element else None
    length = _length(op, sequence)
    position = _position(op, 1, length, length - 1)
    if sequence.items is not None and isinstance(position, int):
        return sequence.items[position].copy()
    return _any_item(op, sequence)


@operator("SequenceLength")
def length_of(op: Call) -> Facts:
    return Facts((), values=(_length(op, op.input(0)),))


@operator("ConcatFromSequence")
def concat_from_sequence(op: Call) -> Shape:
    sequence = op.input(0)
    op.dtypes[0] = sequence.element.dtype if sequence.element else None
    length, axis, stacks = _length(op, sequence), op.int_attribute("axis"), op.attribute("new_axis")
    op.require(at_least(length, 1), "empty-input", "{op} has no tensor to join", axis=axis)

    def piece(facts: Facts | None) -> Shape:
        if facts is None or facts.shape is None:
            raise Unknown
        position = op.axis(axis, len(facts.shape) + bool(stacks))
        return (*facts.shape[:position], 1, *facts.shape[position:]) if stacks else facts.shape

    if sequence.items:
        return concatenated(op, [piece(item) for item in sequence.items], axis, stacks=bool(stacks))[0]
    shape = piece(sequence.element)
    axis %= len(shape)
    if sequence.made_by("SplitToSequence") and (joined := _rejoined(op, sequence, shape, axis, bool(stacks))):
        return joined
    for index, dim in enumerate(shape):
        if index != axis and _varies(op, dim):
            template = "{op} cannot join tensors of sizes {left} and {right} on axis {axis}"
            op.equal(dim, op.data_size(), "concat-mismatch", template, axis=index)
    size = (
        op.data_size() if _varies(op, shape[axis]) else op.resized(shape[axis], shape[axis] * length, length)
    )
    return tuple(size if i == axis else op.data_size() if _varies(op, d) else d for i, d in enumerate(shape))


def _rejoined(op: Call, sequence: Facts, piece: Shape, axis: int, stacks: bool) -> Shape | None:
    """Pieces of one length, of which the last may be shorter, as `torch.stack(x.split(3))` has them."""
    split, count = sequence.step, sequence.length
    assert split is not None and count is not None
    source, lengths = split.input(0).shape, split.input(1)
    if source is None or lengths.shape != () or not lengths.values or len(source) + stacks != len(piece):
        return None
    cut = split.attributes.get("axis", 0) % len(source)
    size, chunk = source[cut], lengths.values[0]
    if not isinstance(chunk, int | Expr) or not depends_on_inputs_only(size):
        return None
    cut += stacks and axis <= cut
    if cut == axis:
        return (*piece[:cut], size, *piece[cut + 1 :])
    last, shape = op.derived(size - chunk * (count - 1), size), list(piece)
    # Empty pieces pass whatever their other sizes are.
    fits = any_of(equal(last, chunk), at_most(size, chunk), *(equal(dim, 0) for dim in source))
    template = "{op} cannot join pieces of size {left} with the last one, of size {right}, on axis {axis}"
    op.require(fits, "concat-mismatch", template, left=chunk, right=last, axis=cut)
    shape[cut] = op.derived(op.bounds.minimum(size, chunk), size)
    shape[axis] = op.resized(piece[axis], piece[axis] * count, count)
    return tuple(shape)


@operator("SplitToSequence", traits=Trait.PICKS)
def split_to_sequence(op: Call) -> Facts:
    source, split = op.input(0).shape, op.input(1).shape
    if source is None or (op.has(1) and split is None):
        return Facts(kind=ValueKind.SEQUENCE, element=Facts(None, op.input(0).dtype))
    axis = op.axis(op.int_attribute("axis", 0), len(source))
    size = source[axis]

    def piece(*length: Dim) -> Facts:
        kept = (op.resized(size, dim, dim) for dim in length)
        return Facts((*source[:axis], *kept, *source[axis + 1 :]), op.input(0).dtype)

    if split:
        count = product(split if op.departs(Departure.SPLIT_LENGTHS_OF_ANY_RANK) else op.shape(1, rank=1))
        if not isinstance(count, int) or not 0 < count <= limits.FOLDED_ELEMENTS:
            return Facts(kind=ValueKind.SEQUENCE, element=piece(op.data_size(size)), length=count)
        return _of_items(op, [piece(length) for length in _given_lengths(op, size)])
    chunk = op.scalar(1) if op.has(1) else 1
    op.require(at_least(chunk, 1), "split-mismatch", "{op} cuts pieces of size {size}", size=chunk)
    count = op.derived(ceil_div(size, chunk), size)
    heeds_keepdims = not op.has(1) or op.departs(Departure.SCALAR_SPLIT_HEEDS_KEEPDIMS)
    drops_axis = heeds_keepdims and not op.int_attribute("keepdims", 1)
    if drops_axis:
        fits = any_of(equal(chunk, 1), at_most(size, 1), *(equal(dim, 0) for dim in source))
        template = "{op} has keepdims = 0, so it cannot cut pieces of size {size}"
        op.require(fits, "split-mismatch", template, size=chunk)
    whole = piece() if drops_axis else piece(chunk)
    if isinstance(count, int) and 0 < count <= limits.SEQUENCE_ITEMS:
        last = whole if drops_axis or chunk == 1 else piece(size - chunk * (count - 1))
        return _of_items(op, [whole] * (count - 1) + [last])
    is_even = drops_axis or op.holds(equal(count * chunk, size))
    return Facts(
        kind=ValueKind.SEQUENCE, element=whole if is_even else piece(op.data_size(chunk)), length=count
    )


def _given_lengths(op: Call, size: Dim) -> Shape:
    sizes = op.sizes(1)
    template = "the sizes {sizes} of {op} hold a negative one"
    op.require(all_of(*(at_least(length, 0) for length in sizes)), "split-mismatch", template, sizes=sizes)
    template = "{op} cuts an axis of size {left} into {sizes}, which add up to {right}"
    op.equal(size, op.derived(total(sizes), *sizes), "split-mismatch", template, sizes=sizes)
    return sizes


@operator("SequenceMap")
def sequence_map(op: Call) -> list[Facts]:
    body = subgraph(op, "body", len(op.inputs), len(op.node.outputs))
    inputs = [op.input(index) for index in range(len(op.inputs))]
    length = _length(op, inputs[0])
    entered = op.bounds.simplify(at_least(length, 1))
    fed = [_any_item(op, facts) if facts.kind == ValueKind.SEQUENCE else facts for facts in inputs]
    outputs = []
    for result in op.run(body, fed, when=entered, choice=choice_of(op, entered, True)):
        outputs.append(
            Facts(kind=ValueKind.SEQUENCE, element=Facts(result.shape, result.dtype), length=length)
        )
        outputs[-1].doubts = result.doubts
    return outputs


@operator("Optional")
def optional(op: Call) -> Facts:
    if op.has(0):
        return Facts(kind=ValueKind.OPTIONAL, element=op.input(0), length=1)
    declared = op.attribute("type")
    if not isinstance(declared, ValueType):
        op.fail(
            "missing-attribute",
            "{op} has neither an input nor a `{name}`",
            at_load=True,
            name="type",
            opset=op.opset,
        )
    element = facts_of_type(
        declared, lambda dim: dim if isinstance(dim, int) else op.unknown_size(), op.data_size
    )
    return Facts(kind=ValueKind.OPTIONAL, element=element, length=0)


@operator("OptionalHasElement")
def has_element(op: Call) -> Facts:
    source = op.input(0)
    present = (
        source.length if source.kind == ValueKind.OPTIONAL else 1 if source.kind else None if op.has(0) else 0
    )
    return Facts((), values=None if present is None else (present,))


@operator("OptionalGetElement")
def get_element(op: Call) -> Facts:
    source = op.input(0)
    if source.kind != ValueKind.OPTIONAL:
        return source
    op.require(source.length != 0, "empty-input", "{op} reads an optional that is always empty")
    return source.element.copy() if source.element else Facts(kind=None)


def _of_items(op: Call, items: Sequence[Facts]) -> Facts:
    followed = tuple(items) if len(items) <= limits.SEQUENCE_ITEMS else None
    return Facts(kind=ValueKind.SEQUENCE, element=_common(op, items), items=followed, length=len(items))


def _common(op: Call, items: Sequence[Facts]) -> Facts:
    distinct = {(item.shape, item.dtype): Facts(item.shape, item.dtype) for item in reversed(items)}
    return reduce(lambda a, b: merged(a, b, lambda _, __: op.data_size()), distinct.values())


def _length(op: Call, sequence: Facts) -> Dim:
    return op.unknown_size() if sequence.length is None else sequence.length


def _position(op: Call, index: int, length: Dim, last: Dim) -> Dim:
    position = op.scalar(index) if op.has(index) else -1
    fits = all_of(at_least(position, -length), at_most(position, last))
    template = "position {index} of {op} is out of range for a sequence of {size} tensors"
    op.require(fits, "index-out-of-range", template, index=position, axis=0, size=length)
    return position


def _any_item(op: Call, sequence: Facts) -> Facts:
    element = sequence.element or Facts()
    if element.shape is None:
        return Facts(None, element.dtype)
    return Facts(tuple(op.data_size() if _varies(op, dim) else dim for dim in element.shape), element.dtype)


def _varies(op: Call, dim: Dim) -> bool:
    """Whether a size of a sequence's element may differ from item to item.

    It may if it stands for several items' sizes, or arose in a body that has run several times.
    """
    for symbol in symbols_of(dim):
        if symbol.kind != SymbolKind.INPUT:
            source = op.ledger.symbol_sources.get(symbol.text)
            if source is None or source.node.subgraphs or "Sequence" in source.operator:
                return True
            scope: Scope | None = op.step.scope
            while scope is not None and scope is not source.scope:
                scope = scope.outer
            if scope is None:
                return True
    return False
