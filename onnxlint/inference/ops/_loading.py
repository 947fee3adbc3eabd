"""What onnxruntime surely knows while it loads a model. It checks more then than its kernels do later."""

from onnxlint.inference.call import Call
from onnxlint.inference.facts import Facts

_TENSORS_TRACED = 2000
# Given the ranks of their inputs, onnx's own inference always finds the rank of their output.
_TELL_RANK = frozenset(
    {
        "Add",
        "AveragePool",
        "BatchNormalization",
        "Cast",
        "Clip",
        "Concat",
        "Conv",
        "ConvTranspose",
        "Div",
        "Flatten",
        "Gather",
        "Gemm",
        "GlobalAveragePool",
        "HardSigmoid",
        "Identity",
        "InstanceNormalization",
        "LeakyRelu",
        "MatMul",
        "MaxPool",
        "Mul",
        "PRelu",
        "Relu",
        "Sigmoid",
        "Softmax",
        "Sub",
        "Tanh",
        "Transpose",
    }
)


def is_constant(facts: Facts) -> bool:
    """Whether it is an initializer or the output of a Constant, and not merely equal to one."""
    return facts.stored is not None if facts.step is None else facts.step.operator == "Constant"


def rank_is_evident(op: Call, index: int) -> bool:
    if op.step.scope.path:
        return False
    graph = op.step.scope.graph
    inputs = {info.name: info for info in graph.inputs}
    queue, seen = [op.input(index)], set()
    for facts in queue:
        info = inputs.get(facts.name) or graph.declared.get(facts.name)
        if facts in seen or is_constant(facts) or (info is not None and info.shape is not None):
            continue
        seen.add(facts)
        if facts.step is None or facts.step.operator not in _TELL_RANK or len(seen) > _TENSORS_TRACED:
            return False
        queue += [source for source in facts.step.inputs if source is not None]
    return True
