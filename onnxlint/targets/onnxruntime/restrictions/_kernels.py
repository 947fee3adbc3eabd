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
    is_recent: bool = False,
    escape: str | None = None,
    **operands: Any,
) -> None:
    """`feature` is a template that completes "cannot run Resize ...". `unless` holds the sizes that do work.

    Where the target leaves no other provider, it is a requirement like any other. Else it is only advisory, since
    placement decides whether it bites, and the rule `kernel-limit` asks that. A limit `is_recent` if an older
    release may lack it. `escape` says how the node may come to run all the same, which makes it a warning.
    """
    own = [provider for provider in op.providers if provider in providers]
    if not own or unless is True:
        return
    template = f"{_SUBJECTS[providers]} cannot {'load' if at_load else 'run'} {{op}} {feature}"
    operands |= {"remedy": remedy, "refused_at_load": at_load, "is_recent": is_recent, "escape": escape}
    kind, advisory = "kernel-limit", escape is not None
    if len(own) < len(op.providers):
        kind, advisory, operands["provider"] = f"{own[0]}-kernel-limit", True, own[0]
    if op.bounds.simplify(unless) is False:
        # The node's shapes are sound, so what follows it is still checked.
        op.record(False, kind, template, operands, at_load=at_load, advisory=advisory)
    else:
        op.require(unless, kind, template, advisory=advisory, **operands)


def refused_by_loader(op: Call, kind: str, template: str, **operands: Any) -> None:
    """Report a breach that the kernel overlooks, if the loader knows enough of the node to see it."""
    if op.ledger.loader.refuses(op.node):
        op.fail(kind, template, at_load=True, **operands)


def require_flag(op: Call, providers: tuple[str, ...], name: str, *, is_recent: bool = False) -> None:
    """Most kernels take any number for true. This one does not."""
    if (value := op.int_attribute(name, 0)) not in (0, 1):
        feature, remedy = "with `{name}` = {value}", "set it to 0 or 1"
        unsupported(op, providers, feature, remedy, at_load=True, is_recent=is_recent, name=name, value=value)


def rank_of(op: Call, index: int) -> int | None:
    shape = op.input(index).shape
    return None if shape is None else len(shape)
