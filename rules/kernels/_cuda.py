"""What the rules on CUDA's own limits share."""

from collections.abc import Iterator

from onnxlint.plugin import Context, Severity, Step

from ._obstacles import placement_of


def on_cuda(context: Context, *operators: str) -> Iterator[Step]:
    """The steps of these operators that CUDA will take; none under `--target cpu`."""
    if context.target != "cpu":
        placement = placement_of(context)
        for step in context.steps(*operators):
            if placement.provider_of(step) == "cuda" and not placement.is_gone(step):
                yield step


def severity_on_cuda(context: Context, is_proven: bool) -> Severity:
    """The model still works on the CPU, so it is an error only for those who asked for CUDA."""
    runtime = placement_of(context).runtime
    is_sure = is_proven and runtime.is_known
    return Severity.ERROR if is_sure and context.target == "cuda" else Severity.WARNING
