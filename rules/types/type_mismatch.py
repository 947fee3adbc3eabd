from collections.abc import Hashable

from onnxlint.plugin import Context, Example, Requirement, Wording

from .._frames import in_branch, in_function
from .._signatures import _SignatureRule
from .._type_repairs import repair_mismatch
from .._type_sources import (
    declared_dtype,
    describe_source,
    is_slice_bound,
    producer,
    remedy,
    sides,
    type_source,
)

_HALF = """
    g (float16[2] x) => (float16[2] y) <float16[2] w = {1, 1}> {
        up = Cast<to = 1>(x)
        root = Sqrt(up)
        y = Mul(root, w)
    }"""
_TARGET = """
    g (float[n, 4] x) => (float[n, 2, 2] y) <{}[2] rest = {{2, 2}}> {{
        batch = Shape<end = 1>(x)
        target = Concat<axis = 0>(batch, rest)
        y = Reshape(x, target)
    }}"""


class TypeMismatch(_SignatureRule):
    """Two inputs of a node must have one element type, and do not.

    Unlike PyTorch and NumPy, ONNX never promotes types. The usual causes are a float16 conversion that left
    a `Cast` or a constant at float32, a NumPy value that is float64, and int32 joined with the int64 of a
    shape. The finding names the Cast, constant or input that set the odd type. In the source model, convert
    explicitly, as in `scale.to(x.dtype)`; for float16, export a model that is already half precision.
    `onnxlint fix` mends a mismatch between float types.

    Inputs with types of their own, such as the exponent of `Pow` or the indices of `Gather`, may differ.
    """

    name = "type-mismatch"
    category = "types"
    failing = (
        Example(_HALF, at="up"),
        Example("g (float[2] x) => (float[2] y) <double scale = {0.5}> { y = Mul(scale, x) }", at="scale"),
        Example(_TARGET.format("int32"), at="rest"),
        Example(in_branch("k = Constant<value_int = 1>() a = Add(x, k)"), at="k"),
        Example(in_function("k = Constant<value = double {1}>() b = Add(a, k)"), at="k"),
    )
    passing = (
        Example(_TARGET.format("int64")),
        Example("g (float[2] x) => (float[2] y) <int64 two = {2}> { y = Pow(x, two) }"),
    )

    def accepts(self, context: Context, requirement: Requirement) -> bool:
        return requirement.kind == self.name and not is_slice_bound(requirement)

    def cause(self, context: Context, requirement: Requirement) -> Hashable:
        source = type_source(context, sides(context, requirement)[0])
        return producer(source) or source

    def word(self, context: Context, requirement: Requirement) -> Wording:
        odd, other = sides(context, requirement)
        source = type_source(context, odd)
        notes = [describe_source(context, odd), describe_source(context, other)]
        if (declared := declared_dtype(context, source)) not in (None, source.dtype):
            notes.append(f"the file declares `{source.name}` as {declared}, which does not convert it")
        wanted = other.element.type_name if other.element and not odd.element else other.type_name
        return Wording(
            notes=notes,
            help=remedy(source, wanted),
            tensor=source.name,
            cause=producer(source),
            fix=repair_mismatch(context, requirement.step, odd, other),
        )
