from collections.abc import Hashable, Iterator, Mapping, Sequence

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Node,
    ObstacleKind,
    Placement,
    Rule,
    Severity,
    Step,
    counted,
    grouped,
    listed,
    runtime_for,
)

from ._obstacles import Blocked, evidence, lacking, others, type_remedy, version_remedies

_POOL = """
    g (float[N, 3, 8, 8] x) => (float[N, 3, 4, 4] y) {
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    }"""
_TAN = "g (float[N] x) => (float[N] y) { y = Tan(x) }"


def _gru(attributes: str = "") -> Example:
    text = (
        f"g (float[T, N, 4] x) => (float[T, 1, N, 2] y) {{ y = GRU <hidden_size = 2{attributes}> (x, w, r) }}"
    )
    return Example(text, at="y", weights={"w": (1, 6, 4), "r": (1, 6, 2)})


class CudaCpuFallback(Rule):
    """Some nodes will run on the CPU in a CUDA session.

    onnxruntime silently leaves to the CPU each node that its CUDA provider has no kernel for. Each one
    in the middle of a model costs a copy to the host, a wait for the GPU and a copy back, and rules out
    CUDA graphs. The finding names the cause: the operator, its opset (MaxPool from opset 22), a type, or
    an attribute (GRU without `linear_before_reset`).

    An older opset is often all it takes. Otherwise cast to a type that CUDA supports, spell the operation
    differently, or move it into the code around the model.

    It is `info` by default, a warning under `--target cuda`, and silent under `--target cpu`. With
    `--run cuda` it reports where the nodes really were. Arithmetic on shapes belongs on the CPU and is
    left out, as are nodes that loading folds into constants.
    """

    name = "cuda-cpu-fallback"
    category = "kernels"
    severity = Severity.INFO
    per_scenario = False
    failing = (
        Example(_POOL, at="y", opset=22),
        Example(_POOL, at="y", opset=22, severity="warning", lint={"target": "cuda"}),
        Example(_TAN, at="y"),
        Example("g (int8[N] x) => (int8[N] y) { y = Relu(x) }", at="y"),
        _gru(),
        Example(
            "g (float[N, 8] x, int64[4] pads) => (float[A, B] y) { y = Pad(x, pads) }",
            at="y",
            opset=19,
            lint={"runtime_version": "1.20"},
        ),
        Example(
            """
            g (bool flag, float[N] x) => (float[N] y) {
                y = If(flag) <
                    then_branch = a () => (float[N] angle) { angle = Atan(x) },
                    else_branch = b () => (float[N] same) { same = Relu(x) }
                >
            }""",
            at="angle",
        ),
    )
    passing = (
        Example(_POOL, opset=21),
        Example(_TAN, lint={"target": "cpu"}),
        _gru(", linear_before_reset = 1"),
        Example("g (float[N] x) => (float[N] y) { y = Mish(x) }"),
        Example(
            "g (float[N, 200] x) => (float[N, 200] y) { angles = Tan(w) y = Mul(x, angles) }",
            weights={"w": (200,)},
        ),
        Example(
            """
            g (float[N] x) => (float[N] y) {
                sizes = Shape(x) count = Cast <to = 1> (sizes) angle = Atan(count)
                h = Relu(x) y = Mul(h, angle)
            }"""
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        placement, observed = context.placement, None
        execution = context.execution
        if execution is not None and execution.provider == "cuda" and execution.placement is not None:
            observed = execution.placement
            placement = Placement(context.inference, runtime_for(execution.runtime_version))
        elif not context.deployment.may_use_cuda:
            return
        blocked, followers = [], {}
        for step in context.steps():
            if not _is_on_the_cpu(step, placement, observed) or placement.is_shape_arithmetic(step):
                continue
            support = placement.supports.get(step)
            if support is not None and support.cuda is not None:
                blocked.append(Blocked(step, support.cuda))
            else:
                followers[step] = placement.followers.get(step)
        verb = "will run" if observed is None else "ran"
        severity = Severity.WARNING if context.deployment.needs_cuda else Severity.INFO
        for group in grouped(blocked, _cause):
            group.sort(key=lambda item: item.obstacle.kind != ObstacleKind.OPERATOR)
            leaders = {item.step for item in group}
            trailing = [step for step, leader in followers.items() if leader in leaders]
            notes = list(evidence(group, placement.runtime.described_by))
            if trailing:
                notes.append(
                    f"{_count(trailing)} that read the results {verb} there too: {_operators(trailing)}"
                )
            for step in trailing:
                del followers[step]
            yield self.finding(
                f"{lacking(group)} {verb} on the CPU, for lack of a CUDA kernel",
                group[0].step,
                key=lacking(group),
                notes=notes,
                help=_remedy(group),
                severity=severity,
            )
        if followers:
            yield self._unforced(list(followers), placement, verb, severity)

    def _unforced(
        self, steps: Sequence[Step], placement: Placement, verb: str, severity: Severity
    ) -> Finding:
        explained = steps[0] in placement.followers
        why = "onnxruntime keeps a node on the CPU if it reads only sizes, model inputs and small constants"
        return self.finding(
            f"{_operators(steps)} {verb} on the CPU",
            steps[0],
            key=_operators(steps),
            notes=[*([why] if explained else []), *others(steps)],
            help="if the tensors are large, apply this step after the first layer, or outside the model"
            if explained
            else "set `log_severity_level = 1` in the session options to see why CUDA declined",
            # Its inputs are on the host already, so it costs no extra copy.
            severity=Severity.INFO if explained else severity,
        )


def _cause(item: Blocked) -> Hashable:
    """Nodes that merely move strings belong with the text operators around them."""
    return (ObstacleKind.OPERATOR, "") if item.obstacle.subject == "string" else item.cause


def _is_on_the_cpu(step: Step, placement: Placement, observed: Mapping[Node, str] | None) -> bool:
    support = placement.supports.get(step)
    # The runtime does not say which node a function body came from, so that much stays a prediction.
    if observed is not None and not (support is not None and support.is_inlined):
        return step.function is None and observed.get(step.node) == "cpu"
    if support is None or support.neither is not None:
        return False
    return placement.provider_of(step) == "cpu" and not placement.is_gone(step)


def _count(steps: Sequence[Step]) -> str:
    return counted(len({step.node for step in steps}), "node")


def _operators(steps: Sequence[Step]) -> str:
    return listed(list(dict.fromkeys(step.node.op_type for step in steps)))


def _remedy(group: Sequence[Blocked]) -> str:
    step, obstacle = group[0]
    op_type = obstacle.op_type
    if step.node.domain == "ai.onnx.ml" or obstacle.subject == "string" or step.input(0).dtype == "string":
        return (
            "classical models and text processing are made for the CPU; if that is meant, pass `--target cpu`"
        )
    if op_type.startswith(("QLinear", "DynamicQuantize", "QGemm")) or op_type.endswith("Integer"):
        return "this kind of quantization is made for the CPU; for CUDA, export in float16 instead"
    own = type_remedy(obstacle) if obstacle.kind == ObstacleKind.TYPE else obstacle.remedy
    if remedies := [*filter(None, [own]), *version_remedies(group)]:
        return "; or ".join(remedies)
    if op_type in ("STFT", "DFT"):
        return "if the copies show in a profile, spell the transform as a Conv or MatMul with a Fourier basis"
    return "if the copies show in a profile, build it from other operators, or move it out of the model"
