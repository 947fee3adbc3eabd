"""States a limit of one provider's kernel, or of both."""

from typing import Any

from onnxlint.inference.call import Call
from onnxlint.inference.conditions import Condition

CPU, CUDA, BOTH = ("cpu",), ("cuda",), ("cpu", "cuda")
_SUBJECTS: dict[tuple[str, ...], str] = {CPU: "the CPU provider", CUDA: "CUDA", BOTH: "onnxruntime"}


def unsupported(
    op: Call,
    providers: tuple[str, ...],
    feature: str,
    remedy: str,
    *,
    unless: Condition = False,
    at_load: bool = False,
    **operands: Any,
) -> None:
    """`feature` is a template that completes "cannot run Resize ...". `unless` holds the sizes that do work.

    Where the target leaves no other provider, it is a requirement like any other. Else it is only advisory, since
    placement decides whether it bites, and the rule `kernel-limit` asks that.
    """
    own = [provider for provider in op.providers if provider in providers]
    if not own:
        return
    template = f"{_SUBJECTS[providers]} cannot {'load' if at_load else 'run'} {{op}} {feature}"
    operands |= {"remedy": remedy, "refused_at_load": at_load}
    if len(own) < len(op.providers):
        op.require(unless, f"{own[0]}-kernel-limit", template, advisory=True, provider=own[0], **operands)
    elif at_load and unless is False:
        op.fail("kernel-limit", template, at_load=True, **operands)
    else:
        op.require(unless, "kernel-limit", template, **operands)
