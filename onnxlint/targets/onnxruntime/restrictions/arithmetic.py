"""Casts, elementwise operators, reductions, Einsum and losses."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import all_of, equal
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import (
    BOTH,
    CPU,
    CUDA,
    rank_of,
    refused_by_loader,
    require_flag,
    unsupported,
)

_SMALL_FLOATS = ("float8", "float6", "float4")
_CANCELLED = "the CPU provider drops the cast if it computes the nodes beside it in float32"


@operator("Cast", "CastLike", since=19)
def cast(op: Call) -> None:
    source, to = op.input(0).dtype, op.dtypes.get(0)
    if op.attribute("saturate") == 0 and to is not None:
        feature = "from {source} to {to} with `saturate` = 0"
        if not to.startswith(_SMALL_FLOATS):
            remedy = "leave `saturate` out; it is only for casts to float8"
            has_neighbours = op.input(0).step or op.node.outputs[0] in op.node.graph.consumers
            escape = _CANCELLED if "float16" in (source, to) and has_neighbours else None
            unsupported(op, BOTH, feature, remedy, at_load=True, escape=escape, source=source or "?", to=to)
        elif to == "float8_e4m3fn" and source in ("float64", "int32", "int64"):
            unsupported(op, CUDA, feature, "cast to float32 first", source=source, to=to)
    if (mode := op.attribute("round_mode", "up")) != "up" and to not in (None, "float8_e8m0fnu"):
        feature, remedy = "to {to} with `round_mode` `{mode}`", "leave it out; it is only for float8_e8m0fnu"
        unsupported(op, CPU, feature, remedy, at_load=True, is_recent=True, to=to, mode=mode)


@operator("Max", "Mean", "Min", "Sum")
def variadic(op: Call) -> None:
    if op.opset >= 8:
        return
    first, *others = (op.shape(index) for index in range(len(op.inputs)))
    for other in others:
        feature, remedy = (
            "on {first} and {other} before opset 8",
            "export at opset 8 or later, where it broadcasts",
        )
        agree = len(first) == len(other) and all_of(*map(equal, first, other))
        unsupported(op, CPU, feature, remedy, unless=agree, first=first, other=other)


@operator("Mod")
def mod(op: Call) -> None:
    require_flag(op, CPU, "fmod")


@operator("CumSum", "CumProd")
def cumulative(op: Call) -> None:
    require_flag(op, CPU, "exclusive", is_recent=True)
    require_flag(op, CPU, "reverse", is_recent=True)


@operator("Gelu")
def gelu(op: Call) -> None:
    if op.input(0).shape == ():
        unsupported(op, CUDA, "on a scalar", "give the input an axis of size 1")


@operator("Dropout", since=12)
def dropout(op: Call) -> None:
    ratio = next(iter(op.values(1) or ()), None)
    if isinstance(ratio, float) and not 0 <= ratio < 1:
        feature, remedy = (
            "with a ratio of {ratio:g}",
            "give a ratio below 1, or call `model.eval()` before exporting",
        )
        unsupported(op, BOTH, feature, remedy, ratio=ratio)


@operator(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare"""
)
def empty_reduction(op: Call) -> None:
    if 0 not in (source := op.shape(0)):
        return
    axes = op.optional_ints("axes", 1) or (() if op.attribute("noop_with_empty_axes") else range(len(source)))
    if all(source[axis] != 0 for axis in axes):
        return
    if op.input(0).dtype == "bool":
        unsupported(op, BOTH, "over an empty axis of bool", "cast to int32 first", is_recent=True)
    elif op.attribute("keepdims", 1) != 1:
        unsupported(
            op, CUDA, "over an empty axis without `keepdims`", "keep the axis, and squeeze it afterwards"
        )


@operator("Einsum")
def einsum(op: Call) -> None:
    equation = op.attribute("equation", "")
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    counts = sorted(
        {
            rank - len(term.replace("...", ""))
            for index, term in enumerate(inputs.split(","))
            if "..." in term and (rank := rank_of(op, index)) is not None
        }
    )
    template = "the ellipses of {op} `{equation}` stand for different numbers of axes: {counts}"
    remedy = "unsqueeze the shorter operand, so that every `...` stands for as many axes"
    if len(counts) > 1:
        refused_by_loader(op, "einsum-mismatch", template, equation=equation, counts=counts, remedy=remedy)
    if sum(map(bool, counts)) > 1:
        op.fail("einsum-mismatch", template, equation=equation, counts=counts, remedy=remedy)
    if any(counts) and arrow and "..." not in output:
        remedy = "keep `...` in the output, and sum over those axes afterwards"
        unsupported(op, BOTH, "`{equation}`, which sums over an ellipsis", remedy, equation=equation)


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(op: Call) -> None:
    """The loader sees these faults only in the inlined body, so it cannot be asked about the node."""
    scores, target, weight = op.shape(0), op.shape(1), op.input(2).shape
    if weight is not None and len(weight) != 1 and all(map(op.loader_knows_rank, range(3))):
        template = "{what} of {op} is {found}, but must be {expected}"
        operands = {"what": "the weight", "index": 2, "found": weight, "expected": scores[1:2]}
        op.fail("parameter-shape-mismatch", template, at_load=True, **operands)
    for axis, (left, right) in enumerate(zip(target, expected := (scores[0], *scores[2:]), strict=True)):
        if left != right and _loader_knows_size(op, 1, axis) and _loader_knows_size(op, 0, axis + bool(axis)):
            template = "the target of {op} is {found}, but its scores call for {expected}"
            op.fail(
                "shape-mismatch",
                template,
                at_load=True,
                found=target,
                expected=expected,
                left=left,
                right=right,
            )


def _loader_knows_size(op: Call, index: int, axis: int) -> bool:
    size = op.shape(index)[axis]
    known = op.ledger.loader.sizes(op.node.graph, op.node.inputs[index]) or ()
    return known[axis : axis + 1] == (size,)
