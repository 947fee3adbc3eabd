"""Operators that make a tensor from nothing but attributes, sizes and shapes."""

import math

from onnxlint import limits
from onnxlint.graph import Tensor
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import at_least, unequal
from onnxlint.inference.constants import INDEX_TYPES, is_foldable, stored_facts, traced_contents
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Expr, Shape, ceil_div, product
from onnxlint.inference.facts import Facts, Scaled, Value, ValueRange
from onnxlint.inference.formulas import Formula, truncated
from onnxlint.inference.ops._parameters import positive_attribute
from onnxlint.inference.ops.elementwise import dtype_attribute
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Trait

_LITERAL_TYPES = {"value_int": "int64", "value_float": "float32", "value_string": "string"}


@operator("Constant", traits=Trait.GROWS | Trait.TYPED_BY_ATTRIBUTE)
def constant(op: Call) -> Facts:
    given = [item for item in op.step.attributes.items() if item[0].startswith(("value", "sparse_value"))]
    if len(given) != 1:
        op.fail(
            "invalid-attribute",
            "{op} has {count} values, but needs exactly one",
            at_load=True,
            count=len(given),
        )
    (attribute, value), name = given[0], op.node.outputs[0]
    if isinstance(value, Tensor):
        return stored_facts(value, name, op.node)
    items = value if type(value) is tuple else (value,)
    if not all(isinstance(item, str if "string" in attribute else int | float) for item in items):
        raise Unknown
    facts = Facts((len(items),) if items is value else (), _LITERAL_TYPES.get(attribute.removesuffix("s")))
    if is_foldable(facts.dtype, len(items)):
        facts.values = traced_contents(items, name, op.node)
    return facts


@operator("Shape", traits=Trait.READS_ONLY_SHAPE | Trait.GIVES_INDICES)
def shape(op: Call) -> Facts:
    dims = op.input(0).shape
    if dims is None:
        return Facts(op.unknown_shape(1))
    values = dims[op.int_attribute("start", 0) : op.int_attribute("end", len(dims))]
    return Facts((len(values),), values=values)


@operator("Size", traits=Trait.READS_ONLY_SHAPE | Trait.GIVES_INDICES)
def size(op: Call) -> Facts:
    dims = op.input(0).shape
    return Facts((), values=(op.unknown_size() if dims is None else op.derived(product(dims), *dims),))


@operator("ConstantOfShape", traits=Trait.GROWS | Trait.TYPED_BY_ATTRIBUTE)
def constant_of_shape(op: Call) -> Facts:
    fill = op.attribute("value")
    value: Value | None = 0.0
    op.dtypes[0] = "float32"
    if isinstance(fill, Tensor):
        op.dtypes[0] = fill.dtype
        if fill.size != 1:
            template = "the value of {op} has {count} elements, but needs exactly one"
            op.fail("invalid-attribute", template, at_load=True, count=fill.size)
        value = next(iter(stored_facts(fill, op.node.outputs[0], op.node).values or ()), None)
    facts = Facts(shape_input(op, 0))
    count = facts.static_size
    if value is not None and count is not None and is_foldable(op.dtypes[0], count):
        facts.values = (value,) * count
    elif isinstance(value, int) and op.dtypes[0] in INDEX_TYPES:
        facts.ranges = (ValueRange(value, value),)
    return facts


@operator("Range", traits=Trait.GROWS | Trait.STEERED)
def range_(op: Call) -> Facts:
    # A loader that can work the range out insists on scalars.
    most_axes = int(op.departs(Departure.VECTOR_AS_SCALAR) and not all(map(op.loader_knows_value, range(3))))
    for index in range(3):
        dims = op.input(index).shape
        if dims is not None and (len(dims) > most_axes or op.input(index).static_size not in (1, None)):
            op.fail(
                "rank-mismatch",
                "input {index} of {op} is {shape}, but must be a scalar",
                index=index,
                shape=dims,
            )
    ends = [values[0] if (values := op.values(index)) else None for index in range(3)]
    if ends[2] == 0:
        op.fail("invalid-argument", "the step of {op} is 0")
    numbers = [end for end in ends if isinstance(end, float) and math.isfinite(end)]
    if len(numbers) == 3:
        return Facts((max(0, math.ceil((numbers[1] - numbers[0]) / numbers[2])),))
    whole = [size for size in map(_whole, ends) if size is not None]
    if len(whole) < 3:
        return Facts((op.data_size(),))
    start, limit, step = whole
    op.require(unequal(step, 0), "invalid-argument", "the step of {op} is 0")
    rising = op.bounds.is_at_least(step, 1)
    if not rising and not op.bounds.is_at_least(-step, 1):
        return Facts((op.data_size(),))
    count = op.bounds.maximum(ceil_div(limit - start, step) if rising else ceil_div(start - limit, -step), 0)
    count = op.resized(limit, count, start) if count == limit else op.derived(count, start, limit)
    if op.input(0).dtype not in INDEX_TYPES:
        return Facts((count,))
    last = op.derived(start + (count - 1) * step, count)
    facts = Facts((count,), ranges=(ValueRange(start, last) if rising else ValueRange(last, start),))
    if isinstance(count, int) and count <= limits.FOLDED_ELEMENTS:
        facts.values = tuple(start + index * step for index in range(count))
    return facts


@operator("RandomNormal", "RandomUniform", traits=Trait.RANDOM | Trait.TYPED_BY_ATTRIBUTE)
def random(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "dtype", "float32")
    return nonnegative(op, op.ints_attribute("shape"))


@operator(
    "RandomNormalLike",
    "RandomUniformLike",
    traits=Trait.RANDOM | Trait.READS_ONLY_SHAPE | Trait.TYPED_BY_ATTRIBUTE,
)
@operator("Bernoulli", traits=Trait.RANDOM | Trait.TYPED_BY_ATTRIBUTE)
@operator("EyeLike", traits=Trait.READS_ONLY_SHAPE | Trait.TYPED_BY_ATTRIBUTE)
def like(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "dtype", op.input(0).dtype)
    return op.shape(0, rank=2 if op.node.op_type == "EyeLike" else None)


@operator("Multinomial", traits=Trait.RANDOM | Trait.TYPED_BY_ATTRIBUTE)
def multinomial(op: Call) -> Shape:
    op.dtypes[0] = dtype_attribute(op, "dtype", "int32")
    return op.shape(0, rank=2)[0], positive_attribute(op, "sample_size", 1)


def shape_input(op: Call, index: int, kind: str = "negative-size") -> Shape:
    """An input that holds the sizes of a shape."""
    return nonnegative(op, op.sizes(index), kind)


def nonnegative(op: Call, sizes: Shape, kind: str = "negative-size") -> Shape:
    for dim in sizes:
        if not op.bounds.is_at_least(dim, 0):
            template = "the shape {shape} given to {op} holds the negative size {size}"
            op.require(at_least(dim, 0), kind, template, shape=sizes, size=dim)
    return sizes


def _whole(value: Value | None) -> Dim | None:
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    if isinstance(value, Scaled):
        return value.size * value.factor.numerator if value.factor.denominator == 1 else None
    if isinstance(value, Formula):
        return truncated(value) if value.function in ("Floor", "Ceil", "Round") else None
    return value if isinstance(value, int | Expr) else None
