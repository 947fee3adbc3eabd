from collections.abc import Iterator
from dataclasses import replace

from onnxlint.plugin import (
    Context,
    Example,
    Fault,
    Finding,
    Requirement,
    RequirementRule,
    Severity,
    Wording,
    fold_identical,
    runtime_for,
)

from .._breaches import error_if
from .._trails import describe_inputs
from ._cuda import is_on_cuda, severity_on_cuda

_SCATTER = """
    g (int64[N, 4] x, int64[2, 1] rows, int64[2, 4] more) => (int64[N, 4] y) {
        y = ScatterND <reduction = "add"> (x, rows, more)
    }"""
_RESIZE = """
    g (float[N, 4, 8, 8] x) => (float[N, C, H, W] y) <float[4] scales = {%s}> {
        y = Resize <mode = "linear"> (x, , scales)
    }"""
_SAME_POOL = """
    g (float[N, 3, 6] x) => (float[N, 3, 2] y) {
        y = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [2], strides = [3]> (x)
    }"""


class KernelLimit(RequirementRule):
    """A provider has a kernel for this node, but not for these attributes, modes or shapes.

    The node is valid ONNX. The provider claims it all the same, so nothing falls back to the other one, and the
    model fails when it loads or runs. The help names a form that the kernel takes.

    It is an error where the target leaves no way round. By default a limit of CUDA alone is a warning, since the
    model works on the CPU, and one of the CPU alone is an `info` if CUDA takes the node. A node that graph
    optimizations may remove gets a warning, as does a limit that the release in use may not have.
    """

    name = "kernel-limit"
    category = "kernels"
    kinds = ("kernel-limit", "cpu-kernel-limit", "cuda-kernel-limit")
    failing = (
        Example(_SCATTER, at="y", lint={"target": "cuda"}),
        Example(_SCATTER, at="y", severity="warning"),
        Example(_RESIZE % "1, 2, 2, 2", at="y"),
        Example(_SAME_POOL, at="y", lint={"target": "cpu"}),
        Example(_SAME_POOL, at="y", severity="info"),
        Example(_SAME_POOL, at="y", severity="warning", lint={"target": "cpu", "runtime_version": "1.18"}),
    )
    passing = (Example(_SCATTER, lint={"target": "cpu"}), Example(_RESIZE % "1, 1, 2, 2"))

    def word(self, context: Context, requirement: Requirement) -> Wording:
        return Wording(notes=[describe_inputs(requirement.step)], help=requirement.operands["remedy"])

    def check(self, context: Context) -> Iterator[Finding]:
        faults = [(fault, True) for fault in context.faults if self.accepts(context, fault.requirement)]
        # The contract holds only what every provider needs.
        faults += context.advice_broken("cpu-kernel-limit", "cuda-kernel-limit")
        return fold_identical(filter(None, (self._weighed(context, *pair) for pair in faults)))

    def _weighed(self, context: Context, fault: Fault, is_asked: bool) -> Finding | None:
        requirement = fault.requirement
        finding, step, operands = self.report(context, fault), requirement.step, requirement.operands
        if provider := operands.get("provider"):
            if provider == "cpu" and is_on_cuda(context, step):
                note = "CUDA takes the node, so the model needs a GPU"
                return replace(finding, severity=Severity.INFO).noting(note)
            if provider == "cuda" and not is_on_cuda(context, step):
                return None
            severity = _severity_where_placed(context, requirement) if is_asked else Severity.WARNING
            finding = replace(finding, severity=severity)
        if escape := _escape(context, requirement):
            lowered = Severity.WARNING if finding.severity is Severity.ERROR else finding.severity
            return replace(finding, severity=lowered).noting(escape)
        return finding


def _severity_where_placed(context: Context, requirement: Requirement) -> Severity:
    """For a limit of one provider, where the target has two."""
    step, operands = requirement.step, requirement.operands
    is_proven = (operands["refused_at_load"] or step.always_runs) and not requirement.rests_on_declared
    if operands["provider"] == "cuda":
        return severity_on_cuda(context, is_proven)
    return error_if(is_proven and context.placement.provider_of(step) == "cpu")


def _escape(context: Context, requirement: Requirement) -> str | None:
    """How the model may come to run all the same."""
    step, operands = requirement.step, requirement.operands
    optimiser, runtime, newest = context.placement.optimiser, context.deployment.runtime, runtime_for()
    if not operands["escape"] and (
        step in optimiser.dropped or optimiser.may_rewrite(step, context.deployment.providers)
    ):
        return "graph optimizations may remove the node; with them off, the model fails"
    if not runtime.is_known or (operands["is_recent"] and runtime.version != newest.version):
        return f"this was seen in onnxruntime {newest.version}; {runtime.version} may differ"
    return operands["escape"] or None
