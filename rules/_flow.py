"""Follows values through a graph, for the rules that judge what a model computes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from onnxlint.plugin import Context, Facts, Finding, Repeats, Step, counted, quoted

from ._repeats import grouped


def operators(names: str) -> frozenset[str]:
    return frozenset(names.split())


COPIES = operators("Identity Cast CastLike Dropout")
"""Each element stays where it is, and keeps its value."""
RESHAPES = operators("Reshape Flatten Squeeze Unsqueeze")
MOVES = COPIES | RESHAPES | operators("Transpose Expand Tile")
"""Every element of the first input is in the output, and nothing else is."""
UNARY = COPIES | operators(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
)
COMPARISONS = operators("Equal Greater GreaterOrEqual Less LessOrEqual")
BROADCASTS = COMPARISONS | operators("Add And Div Max Mean Min Mod Mul Or Pow Sub Sum Where Xor")
ELEMENTWISE = UNARY | BROADCASTS
REDUCTIONS = operators(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare"""
)
PRODUCTS = operators("MatMul Gemm Einsum com.microsoft.FusedMatMul")
LAYERS = operators(
    """AveragePool BatchNormalization Conv ConvTranspose Einsum GRU Gemm GlobalAveragePool GroupNormalization
    InstanceNormalization LSTM LayerNormalization MatMul RMSNormalization RNN SimplifiedLayerNormalization
    com.microsoft.FusedConv com.microsoft.FusedGemm com.microsoft.FusedMatMul
    com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization"""
)
"""They combine many values of their input into each result, mostly through weights."""
LOSSES = operators("SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss")

_READ_NO_VALUES = operators("Shape Size EyeLike RandomNormalLike RandomUniformLike")
# A search around one node stops here, so that many such nodes cannot make a rule quadratic.
_NEARBY_STEPS = 64


def running(context: Context, *names: str) -> Iterator[Step]:
    """The visits to these operators that can run at inference, and whose result is used."""
    return (step for step in context.steps(*names) if runs(step))


def runs(step: Step) -> bool:
    scope = step.scope
    if scope.guard is False or scope.in_training or step.function is not None or not step.outputs:
        return False
    return all(not node.graph.live.isdisjoint(node.outputs) for node in (step.node, *scope.path))


def always_runs(step: Step) -> bool:
    return step.scope.guard is True and not step.scope.choices


def operands(step: Step) -> list[Facts]:
    """The inputs whose values the result is computed from."""
    if step.operator in _READ_NO_VALUES:
        return []
    inputs = step.inputs[:1] if step.operator in MOVES or step.operator in UNARY else step.inputs
    return [facts for facts in inputs if facts is not None]


def readers(context: Context, facts: Facts) -> list[Step]:
    """The running steps that read a tensor's values, and not only its shape or type."""
    return [step for step in context.consumers(facts) if facts in operands(step) and runs(step)]


def made_by(facts: Facts) -> str:
    """The operator that computes a tensor; empty for inputs and initializers."""
    return facts.step.operator if facts.step else ""


def source_of_values(facts: Facts, through: Collection[str] = MOVES) -> Facts:
    """The tensor that this one was made from by these operators alone, each acting on its first input."""
    for _ in range(_NEARBY_STEPS):
        if facts.step is None or facts.step.operator not in through:
            break
        facts = facts.step.input(0)
    return facts


def downstream(context: Context, facts: Facts, through: Collection[str]) -> Iterator[tuple[Facts, Step]]:
    """The nearby steps that read a tensor or what these operators make of it, each with what it reads."""
    queue, seen = [facts], {facts}
    for current in queue:
        for step in context.consumers(current)[:_NEARBY_STEPS]:
            if current not in operands(step) or not runs(step):
                continue
            yield current, step
            if step.operator in through and step.output() not in seen and len(queue) < _NEARBY_STEPS:
                seen.add(step.output())
                queue.append(step.output())


def upstream(facts: Facts, through: Collection[str]) -> Iterator[Facts]:
    """A tensor, and the nearby ones that these operators make it from."""
    queue = [facts]
    for current in queue:
        yield current
        if current.step is not None and current.step.operator in through and len(queue) < _NEARBY_STEPS:
            queue += [item for item in dict.fromkeys(operands(current.step)) if item not in queue]


def is_data(context: Context, facts: Facts) -> bool:
    """Whether a tensor depends on the values fed to the model, unlike weights, sizes and positions."""
    return facts.stored is None if facts.step is None else facts in context.shared(_computed_from_data)


def _computed_from_data(context: Context) -> set[Facts]:
    found: set[Facts] = set()
    for step in context.steps():
        if step.function is None and (
            step.node.subgraphs
            or any(item.stored is None if item.step is None else item in found for item in operands(step))
        ):
            found.update(step.outputs)
    return found


def folded(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One finding for all that say the same, with a note that names the other nodes."""
    for first, *others in grouped(findings, lambda finding: (finding.severity, finding.message)):
        labels = dict.fromkeys(item.place.label for item in (first, *others) if item.place)
        rest = list(labels)[1:]
        note = Repeats(f"the same holds at {counted(len(rest), 'more node')}: {quoted(rest)}", len(rest))
        yield replace(first, notes=(*first.notes, note)) if rest else first
