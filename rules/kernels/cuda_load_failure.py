from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, grouped

from ._cuda import is_on_cuda, severity_on_cuda
from ._obstacles import Blocked, lacking, others

_FIRST_WITH_TRAINING_MODE = 14


def _normalisation(node: str, severity: str | None = None, **arguments: str) -> Example:
    text = f"g (float[N, 4, 8] x) => (float[N, 4, 8] y) {{ {node} (x, scale, bias, mean, var) }}"
    weights = dict.fromkeys(("scale", "bias", "mean", "var"), (4,))
    return Example(text, at="y", severity=severity, weights=weights, lint=arguments)


_TRAINING = "y, new_mean, new_var = BatchNormalization <training_mode = 1>"


class CudaLoadFailure(Rule):
    """CUDA has a kernel for this node, and yet a CUDA session fails to load it.

    There are two ways. CUDA claims BatchNormalization in training mode and then refuses it, so it never
    falls back to the CPU. And onnxruntime moves a node that computes on sizes to the CPU without asking
    whether the CPU has a kernel for its type.

    For the first, call `model.eval()` before exporting. For the second, compute on sizes in float32 or
    int64, and cast afterwards.

    A refusal is an error under `--target cuda` and a warning by default. A moved node is always a warning,
    as graph optimizations may fold it away. Both are silent under `--target cpu`.
    """

    name = "cuda-load-failure"
    category = "kernels"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _normalisation(_TRAINING),
        _normalisation(_TRAINING, "error", target="cuda"),
        Example(
            "g (float[N] x) => (double[1] y) { sizes = Shape(x) wide = Cast <to = 11> (sizes) y = Erf(wide) }",
            at="y",
        ),
    )
    passing = (
        _normalisation("y = BatchNormalization"),
        _normalisation(_TRAINING, target="cpu"),
        Example("g (double[N] x) => (double[N] y) { y = Erf(x) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        if not context.deployment.may_use_cuda:
            return
        training = [
            step
            for step in context.steps("BatchNormalization")
            if step.opset >= _FIRST_WITH_TRAINING_MODE
            and step.attributes.get("training_mode") == 1
            and is_on_cuda(context, step)
        ]
        if training:
            yield self.finding(
                "CUDA refuses to load BatchNormalization in training mode",
                training[0],
                key="",
                notes=others(training),
                help="call `model.eval()` before exporting, and keep `track_running_stats=True`",
                severity=severity_on_cuda(context, is_proven=True),
            )
        placement = context.placement
        stranded = [
            Blocked(step, obstacle)
            for step in placement.followers
            if (obstacle := placement.supports[step].cpu)
        ]
        for group in grouped(stranded, lambda item: item.cause):
            yield self.finding(
                f"a CUDA session moves {lacking(group)} to the CPU, which has no kernel for it",
                group[0].step,
                key=lacking(group),
                notes=[
                    "it reads only tensors that are on the host, such as sizes and model inputs",
                    *others([item.step for item in group]),
                ],
                help="do this step in float32 or int64, and cast afterwards",
            )
