from collections.abc import Iterator, Sequence

from onnxlint.plugin import (
    Context,
    DoubtKind,
    Example,
    Finding,
    ObstacleKind,
    Placement,
    Rule,
    Severity,
    Step,
    counted,
    grouped,
    runtime_for,
)

from ._obstacles import Blocked, evidence, lacking, type_remedy, version_remedies

_DOUBLE_CONV = "g (double[N, 1, 8, 8] x, double[4, 1, 3, 3] w) => (double[N, 4, 6, 6] y) { y = Conv(x, w) }"
_BRANCHES = """
    g (bool flag, bool[N] mask) => (bool[N] y) <bool always = {1}> {
        y = If(%s) <
            then_branch = a () => (bool[N] kept) { kept = Not(mask) },
            else_branch = b () => (bool[N] picked) { picked = Where(mask, mask, mask) }
        >
    }"""


def _unary(operator: str, dtype: str) -> str:
    return f"g ({dtype}[N] x) => ({dtype}[N] y) {{ y = {operator}(x) }}"


class MissingKernel(Rule):
    """onnxruntime has no kernel for this operator at this type and opset, so the model does not load.

    ONNX allows far more types than onnxruntime implements. The usual causes are float64 from NumPy,
    bfloat16, masked assignment into a boolean tensor, small integers, and an opset before 7 or one
    that the release has only begun to support. One such node stops the whole model, even if it is dead
    or in a branch that never runs.

    Cast to float32 or int64 around the operation, or export at the opset that the finding names.

    By default it is an error if neither CUDA nor the CPU has a kernel, and `info` if only CUDA has one;
    `--target cpu` makes that an error too. A node that graph optimizations may remove or fuse gets a
    warning, since the model may then load. Nodes that onnxruntime runs by widening float16 or by
    inlining the operator's function body are left alone, as are nodes whose types are unknown.
    """

    name = "missing-kernel"
    category = "kernels"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (bool[N] mask, bool[N] a, bool[N] b) => (bool[N] y) { y = Where(mask, a, b) }", at="y"),
        Example(_unary("Relu", "float"), at="y", opset=5),
        Example(_unary("Relu", "int16"), at="y", opset=14),
        Example(_unary("Swish", "float"), at="y", opset=26, lint={"runtime_version": "1.26"}),
        Example(_unary("Mish", "bfloat16"), at="y", opset=22, lint={"target": "cpu"}),
        Example(_DOUBLE_CONV, at="y", severity="info"),
        Example(_DOUBLE_CONV, at="y", lint={"target": "cpu"}),
        Example(_BRANCHES % "flag", at="picked"),
        Example(_BRANCHES % "always", at="picked", severity="warning"),
        Example(
            """
            g (float[N, T, 4] x) => (float[N, T, 1, 2] y) {
                y = LSTM <hidden_size = 2, layout = 1> (x, w, r)
            }""",
            at="y",
            weights={"w": (1, 8, 4), "r": (1, 8, 2)},
        ),
        Example(
            "g (float[N, 2] x) => (float[N, 2] y) { m = MatMul(x, w) y = Add <broadcast = 1> (m, b) }",
            at="y",
            opset=6,
            weights={"w": (2, 2), "b": (2,)},
        ),
    )
    passing = (
        Example("g (bool[N] mask, float[N] a, float[N] b) => (float[N] y) { y = Where(mask, a, b) }"),
        Example(_unary("Relu", "float"), opset=7),
        Example(_unary("Tan", "float16"), lint={"target": "cpu"}),
        Example(_unary("Swish", "float"), opset=24, lint={"runtime_version": "1.26"}),
        Example(_unary("Mish", "float"), lint={"target": "cpu"}),
        Example(_unary("Relu", "string")),
        Example("g (float[N] x) => (y) { h = com.microsoft.Mystery(x) y = Where(h, h, h) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        if not context.deployment.is_onnxruntime:
            return
        placement = context.placement
        self._admit_gaps(context, placement)
        unloadable, cuda_only = [], []
        for step, support in placement.supports.items():
            if obstacle := support.neither if context.deployment.may_use_cuda else support.cpu:
                unloadable.append(Blocked(step, obstacle))
            elif support.cpu is not None and not placement.is_gone(step):
                cuda_only.append(Blocked(step, support.cpu))
        for group in grouped(unloadable, lambda item: item.cause):
            yield self._unloadable(context, placement, group)
        for group in grouped(cuda_only, lambda item: item.cause):
            yield self.finding(
                f"the model needs CUDA: the CPU provider has no kernel for {lacking(group)}",
                group[0].step,
                key=lacking(group),
                notes=evidence(group, placement.runtime.described_by),
                help=f"if it must also load without a GPU, {_remedy(group)}",
                severity=Severity.INFO,
            )

    def _unloadable(self, context: Context, placement: Placement, group: Sequence[Blocked]) -> Finding:
        providers = context.deployment.providers
        # A node that is sure to stay leads the group, and decides its severity.
        stays = next((item for item in group if not _may_vanish(placement, item.step, providers)), None)
        if stays is not None:
            group = [stays, *(item for item in group if item is not stays)]
        runtime = placement.runtime
        notes = list(evidence(group, runtime.described_by))
        if stays is None:
            notes.append("graph optimizations may remove the node; with them off, the model does not load")
        if not runtime.is_known:
            notes.append(f"onnxruntime {runtime.version} may have gained the kernel")
        who = "onnxruntime" if context.deployment.may_use_cuda else "the CPU provider"
        return self.finding(
            f"{who} has no kernel for {lacking(group)}",
            group[0].step,
            key=lacking(group),
            notes=notes,
            help=_remedy(group),
            severity=Severity.ERROR if stays is not None and runtime.is_known else Severity.WARNING,
        )

    def _admit_gaps(self, context: Context, placement: Placement) -> None:
        runtime = placement.runtime
        if runtime.described_by != runtime.version:
            reason = f"the kernels of onnxruntime {runtime.version} are not known"
            if context.model.opsets.get("", 0) > runtime_for(runtime.described_by).max_opset:
                context.skip(self.name, f"{reason}, nor any for opset {context.model.opsets['']}")
            else:
                context.skip(self.name, f"{reason}; those of {runtime.described_by} were used")
        unsure = {
            step.node
            for step, support in placement.supports.items()
            if not support.is_certain
            and not any(doubt.kind == DoubtKind.FAILED for doubt in step.output().doubts)
        }
        if unsure:
            context.skip(
                self.name, f"the types or function bodies of {counted(len(unsure), 'node')} are unknown"
            )


def _may_vanish(placement: Placement, step: Step, providers: tuple[str, ...]) -> bool:
    return placement.is_gone(step) or placement.optimiser.may_rewrite(step, providers)


def _remedy(group: Sequence[Blocked]) -> str:
    obstacle = group[0].obstacle
    own = type_remedy(obstacle) if obstacle.kind == ObstacleKind.TYPE else obstacle.remedy
    remedies = [*filter(None, [own]), *version_remedies(group)]
    return "; or ".join(remedies) or "build the operation from other operators, or move it out of the model"
