"""What the rules on CUDA's own limits share."""

from onnxlint.plugin import Context, Severity, Step


def is_on_cuda(context: Context, step: Step) -> bool:
    """Whether CUDA will take a step; never under `--target cpu`."""
    if not context.deployment.may_use_cuda:
        return False
    return context.placement.provider_of(step) == "cuda" and not context.placement.is_gone(step)


def severity_on_cuda(context: Context, is_proven: bool) -> Severity:
    """The model still works on the CPU, so it is an error only for those who asked for CUDA."""
    runtime = context.placement.runtime
    is_sure = is_proven and runtime.is_known
    return Severity.ERROR if is_sure and context.deployment.needs_cuda else Severity.WARNING
