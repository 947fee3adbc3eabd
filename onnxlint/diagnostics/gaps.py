"""Says what inference and the contract could not see."""

from collections.abc import Iterator

from onnxlint.contract import Contract
from onnxlint.diagnostics.findings import Skipped
from onnxlint.inference import Inference
from onnxlint.inference.dims import SymbolKind, has_symbols
from onnxlint.inference.facts import Doubt, DoubtKind
from onnxlint.text import counted, quoted


def contract_gaps(contract: Contract) -> list[Skipped]:
    # A range is a gate, which must not pass on requirements that nobody looked at.
    blocking = contract.is_partial and any(axis.named_by_user for axis in contract.axes.values())
    return [Skipped("contract", reason, blocking) for reason in contract.limitations()]


def ungated_assumptions(inference: Inference, contract: Contract) -> Iterator[Skipped]:
    """An assumption reads like a gate, but it only narrows the ranges that were named."""
    mentioned = {symbol.text for item in inference.inputs.assumed for symbol in item.symbols}
    limited = (
        {name for clause in (*contract.clauses, *contract.position_clauses) for name in clause.axes}
        if mentioned
        else set()
    )
    if names := [
        n for n, axis in contract.axes.items() if n in mentioned & limited and not axis.named_by_user
    ]:
        reason = f"an assumption gives no range, so the model need not take every size of {quoted(names)}; add `--dim`"
        yield Skipped("contract", reason)


def inference_gaps(inference: Inference) -> Iterator[Skipped]:
    by_operator: dict[tuple[str, str], list[str]] = {}
    for gap in inference.gaps:
        by_operator.setdefault((gap.step.operator, gap.kind), []).append(gap.reason)
    if not by_operator:
        return
    tensors = [facts for step in inference.steps for facts in step.outputs]
    unknown = [
        facts
        for facts in tensors
        if facts.shape is None or any(has_symbols(dim, SymbolKind.UNKNOWN) for dim in facts.shape)
    ]
    for (operator, kind), reasons in list(by_operator.items())[:100]:
        hidden = sum(Doubt(DoubtKind.UNKNOWN_OPERATOR, operator) in facts.doubts for facts in unknown)
        reason = f"`{operator}` ({counted(len(reasons), 'node')}): {reasons[0]}"
        yield Skipped(
            "shape-inference",
            f"{reason}; it hides the shapes of {hidden:,} of {counted(len(tensors), 'tensor')}",
            blocking=kind != "unknown-operator",
        )
