"""The element types that TensorRT has, and where it takes them."""

from collections.abc import Iterator

from onnxlint.graph import ValueKind
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Trait
from onnxlint.targets.tensorrt.parsing import Parsing, is_stored
from onnxlint.targets.unsupported import Unsupported

QUANTIZED_TYPES = frozenset({"int8", "int4", "float8_e4m3fn", "float4_e2m1fn"})
TYPES = QUANTIZED_TYPES | set(
    "bool uint8 int32 int64 float16 bfloat16 float32 float64 float8_e8m0fnu".split()
)
_INTEGERS = ("int32", "int64")
_REFUSED_FIRST_INPUTS = {
    "Gemm MatMul PRelu Erf": _INTEGERS,
    "Relu": ("int32",),
    "DepthToSpace SpaceToDepth GridSample Resize Upsample ReduceMax ReduceMin": ("bool",),
    "DeformConv GlobalLpPool LpNormalization LpPool": ("bfloat16",),
}
_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_WINDOWS = ("BlackmanWindow", "HammingWindow", "HannWindow")
# Where the parser's own check of its inputs comes before that of its outputs.
_NEVER_ON_UINT8 = frozenset(
    "Clip Concat DepthToSpace Einsum Expand Gather GatherElements GatherND GridSample Mod OneHot Pad ReduceMax "
    "ReduceMin Resize ReverseSequence Slice SpaceToDepth Split Tile TopK Trilu Upsample".split()
)
_CAST_FIRST = (
    "cast a uint8 input to float32 or float16 before anything else, and to uint8 only as the last step"
)


def unsupported_types(parsing: Parsing) -> Iterator[Unsupported]:
    yield from _in_interface(parsing)
    yield from _in_weights(parsing)
    for step in parsing.imported(Trait.TYPED_BY_ATTRIBUTE, *_WINDOWS):
        yield from _made_by(step)
    for names, refused in _REFUSED_FIRST_INPUTS.items():
        for step in parsing.imported(*names.split()):
            if (dtype := step.input(0).dtype) in refused:
                message = f"TensorRT has no {step.operator} on {dtype}"
                yield Unsupported(
                    step, message, f"`{step.operator}` {dtype}", "cast to float32 around this node"
                )
    yield from _uint8_inside(parsing)
    yield from _int8_arithmetic(parsing)


def _instead_of(dtype: str) -> str:
    if dtype == "string":
        return "turn text into numbers outside the model"
    if "complex" in dtype:
        return "keep the real and imaginary parts along an axis"
    if "int" in dtype:
        return f"use {'int64' if dtype in ('uint32', 'uint64') else 'int32'}, or int8 for quantized values"
    return "use float16, or float8_e4m3fn for quantized values"


def _lacking(step: Step | None, what: str, name: str, dtype: str) -> Unsupported:
    message = f"{what} `{name}` is {dtype}, which TensorRT does not have"
    return Unsupported(step, message, f"`{name}` {dtype}", _instead_of(dtype), tensor=name)


def _in_interface(parsing: Parsing) -> Iterator[Unsupported]:
    graph = parsing.inference.model.graph
    for info in graph.required_inputs:
        name, dtype = info.name, info.dtype
        if info.type is not None and info.type.kind not in (ValueKind.TENSOR, None):
            message = f"input `{name}` is of the kind {info.type.kind}, but TensorRT takes only tensors"
            yield Unsupported(None, message, f"`{name}` {info.type.kind}", "feed plain tensors", tensor=name)
        elif dtype is not None and dtype not in TYPES:
            yield _lacking(None, "input", name, dtype)
        elif dtype == "float64":
            message, doubt = (
                f"input `{name}` is float64",
                "TensorRT makes it float32, and callers must send that",
            )
            yield Unsupported(None, message, f"`{name}` {dtype}", "export in float32", doubt, name)
    for info in graph.outputs:
        if info.type is None or (info.type.kind in (ValueKind.TENSOR, None) and info.dtype is None):
            message = f"output `{info.name}` declares no element type, which TensorRT needs"
            yield Unsupported(None, message, f"`{info.name}` untyped", "declare its type", tensor=info.name)


def _in_weights(parsing: Parsing) -> Iterator[Unsupported]:
    scopes = {scope.graph: scope for scope in parsing.inference.scopes if parsing.reaches(scope)}
    for graph, scope in scopes.items():
        doubt = "TensorRT passes over it if it folds its branch away" if scope.guard is False else None
        for tensor in graph.tensors:
            if tensor.dtype is not None and tensor.dtype not in TYPES:
                yield _lacking(None, "initializer", tensor.name, tensor.dtype)._replace(doubt=doubt)


def _made_by(step: Step) -> Iterator[Unsupported]:
    result, name = step.output(), step.operator
    if result.dtype is None:
        return
    if result.dtype not in TYPES:
        if all(facts is None or facts.dtype != result.dtype for facts in step.inputs):
            yield _lacking(step, "tensor", result.name, result.dtype)
    elif (
        step.is_a(*_RANDOM) and "dtype" in step.attributes and result.dtype not in ("float32", "float16")
    ) or (step.is_a(*_WINDOWS) and result.dtype != "float32"):
        message = f"TensorRT's {name} cannot give {result.dtype}"
        yield Unsupported(step, message, f"`{name}` {result.dtype}", "produce float32, and cast it")


def _uint8_inside(parsing: Parsing) -> Iterator[Unsupported]:
    """Stored uint8 becomes int32, and a quantizer's int8, so only inputs and casts bring about real uint8."""
    inference = parsing.inference
    real = {f for f in inference.main.parameters if f.dtype == "uint8" and not is_stored(f)}
    for step in parsing.imported("Cast", "ConstantOfShape"):
        result = step.output()
        if result.dtype != "uint8" or step.input(0) in real:
            continue
        if step.is_a("Cast") and inference.is_output(result):
            real.add(result)
        else:
            yield _uint8_result(step, result)
    readers = {step: facts for facts in real for step in inference.consumers(facts)}
    for step in parsing.imported() if readers else ():
        if step not in readers or step.is_a("DequantizeLinear", Trait.READS_ONLY_SHAPE):
            continue
        name, result = step.operator, step.output()
        message, key = f"TensorRT has no {name} on uint8", f"`{name}` uint8"
        if result.dtype == "uint8" and not inference.is_output(result):
            yield _uint8_result(step, result)
        elif name in _NEVER_ON_UINT8 and step.input(0) in real:
            yield Unsupported(step, message, key, _CAST_FIRST)
        elif not step.is_a("Cast", "CastLike", "Identity"):
            doubt = "its documentation allows nothing but casts on uint8"
            yield Unsupported(step, f"TensorRT may refuse {name} on uint8", key, _CAST_FIRST, doubt)


def _uint8_result(step: Step, result: Facts) -> Unsupported:
    message = f"`{result.name}` is uint8, which TensorRT allows only for the model's inputs and outputs"
    remedy = "use int32 or bool inside the model; cast from uint8 first, and to it last"
    return Unsupported(step, message, f"`{result.name}` uint8", remedy)


def _int8_arithmetic(parsing: Parsing) -> Iterator[Unsupported]:
    for step in parsing.imported(Trait.BROADCASTS, Trait.REDUCES):
        if step.input(0).dtype == "int8" and step.runs:
            message, doubt = (
                f"TensorRT may refuse {step.operator} on int8",
                "it has int8 only as a quantized type",
            )
            yield Unsupported(step, message, f"`{step.operator}` int8", "compute in int32", doubt)
