"""The kernels of fused and quantized products and convolutions."""

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import any_of, equal
from onnxlint.inference.ops._parameters import require_shape
from onnxlint.inference.ops.quantization import KIND
from onnxlint.targets.onnxruntime.restrictions._contrib import is_among, kernel_of, require_rank
from onnxlint.targets.onnxruntime.restrictions._kernels import CPU, CUDA, unsupported

_PARAMETER_COUNTS = {
    "Relu": 0,
    "Tanh": 0,
    "Sigmoid": 0,
    "HardSwish": 0,
    "LeakyRelu": 1,
    "Clip": 2,
    "HardSigmoid": 2,
}
_GEMM_PARAMETERS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "ParametricSoftplus", "ScaledTanh"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


@kernel_of("FusedConv")
def fused_activation(op: Call) -> None:
    name = op.attribute("activation")
    if name != "Relu":
        remedy = "keep the model from before it was optimized for the CPU, and let each provider fuse its own"
        unsupported(op, CUDA, "with any activation but Relu", remedy, at_load=True)
    if name is None:
        return
    count = _PARAMETER_COUNTS.get(name)
    if count is None:
        remedy = "apply it in a node of its own"
        unsupported(op, CPU, "with the activation `{name}`", remedy, at_load=True, name=name)
    elif count and len(op.attribute("activation_params", ())) != count:
        feature, remedy = "with `{name}` unless `activation_params` holds {count}", "set `activation_params`"
        unsupported(op, CPU, feature, remedy, at_load=True, name=name, count=count)


@kernel_of("FusedGemm")
def gemm_activation(op: Call) -> None:
    name = op.attribute("activation")
    if not name:
        unsupported(op, CPU, "without an activation", "use Gemm", at_load=True)
    elif name not in _GEMM_PARAMETERS:
        remedy = (
            f"apply it in a node of its own after Gemm; the kernel has {', '.join(sorted(_GEMM_PARAMETERS))}"
        )
        unsupported(op, CPU, "with the activation `{name}`", remedy, at_load=True, name=name)
    for parameter in _GEMM_PARAMETERS.get(name, ()):
        if op.attribute(missing := f"activation_{parameter}") is None:
            feature = "with `{name}` but no `{missing}`"
            remedy = f"set `{missing}`; a fused activation has no defaults"
            unsupported(op, CPU, feature, remedy, at_load=True, name=name, missing=missing)
            return


@kernel_of("FusedMatMul")
def transposed_batches(op: Call) -> None:
    if op.attribute("transBatchA") or op.attribute("transBatchB"):
        require_rank(op, 1, "the second operand", len(op.shape_of_rank_at_least(0, 3)))


@kernel_of("QGemm")
def quantized_gemm(op: Call) -> None:
    require_shape(op, 5, op.shape(4), "the weight's zero point", KIND)


@kernel_of("DynamicQuantizeMatMul", "MatMulIntegerToFloat")
def column_scales(op: Call) -> None:
    index = 2 if op.node.op_type == "DynamicQuantizeMatMul" else 3
    weight, scale = op.shape(1), op.shape(index)
    if len(weight) > 1 and len(scale) == 1:
        # Scales that are not one for each column are multiplied into the result, and so broadcast.
        fits = any_of(is_among(scale[0], 1, weight[-1]), equal(weight[-1], 1))
        template = "{what} of {op} has {left} elements, but needs {right}"
        op.require(
            fits, KIND, template, what="the weight's scale", index=index, left=scale[0], right=weight[-1]
        )
