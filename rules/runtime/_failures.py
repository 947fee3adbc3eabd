"""What the rules about failed loads and runs have in common."""

import re

from onnxlint.plugin import Context, Excuse, Failure, FailureKind, Finding, Node, Rule, Severity, Stage, Step

_DOUBTS = {
    Excuse.VALUES: "the input values were made up and may be the cause; check with real ones through `--feed`",
    Excuse.SIZES: "these inputs were chosen by onnxlint; name the sizes that must work with `--dim` or `--shape`",
    Excuse.PROVIDER: "this is the CPU's doing, and a GPU may behave otherwise",
}
_AVOIDED = "the input values were made up and are the likely cause: plainer ones ran at the same sizes"
_ONLY_OPTIMIZED = "it does not happen with graph optimizations turned off, so onnxruntime may be at fault"


def place(context: Context, node: Node | None) -> Step | Node | None:
    return (context.step_of(node) or node) if node else None


def failures(context: Context, *kinds: FailureKind) -> list[Failure]:
    return [item for item in context.execution.failures if item.kind in kinds] if context.execution else []


def report(rule: Rule, context: Context, failure: Failure, message: str, help: str | None) -> Finding:
    notes = [f"observed {failure.setting}"]
    severity = Severity.ERROR
    if failure.doubt:
        severity = Severity.INFO if failure.avoided else Severity.WARNING
        notes.append(_AVOIDED if failure.avoided else _DOUBTS[failure.doubt])
    if failure.only_optimized:
        notes.append(_ONLY_OPTIMIZED)
    if failure.runs_on_the_cpu:
        notes.append("the CPU provider runs it on the same inputs")
        help = "spell this operation in a way that the provider supports, or keep the node on the CPU"
    notes += _older_runtime(context)
    if _is_foreseen(context, failure):
        severity, help = Severity.INFO, None
        notes = [notes[0], "this confirms what was found without running the model"]
    if failure.kind == FailureKind.ERROR:
        notes.append(f"onnxruntime says: {' '.join(failure.text.split())[:1000]}")
    witness = failure.inputs if failure.doubt == Excuse.SIZES and failure.kind == FailureKind.ERROR else None
    at = place(context, failure.node)
    return rule.finding(
        message,
        at,
        key=failure.reason if failure.key is None else failure.key,
        notes=notes,
        help=help,
        severity=severity,
        witness=witness,
    )


def _older_runtime(context: Context) -> list[str]:
    installed, target = context.execution and context.execution.runtime_version, context.deployment.runtime
    if not installed or tuple(map(int, re.findall(r"\d+", installed)[:2])) >= target.release:
        return []
    return [
        f"this is the installed onnxruntime {installed}; the target, {target.version}, may behave otherwise"
    ]


def _is_foreseen(context: Context, failure: Failure) -> bool:
    """Whether an error that is reported already explains it. One that is ignored does not count."""
    errors = [item for item in context.reported if item.severity == Severity.ERROR]
    node = failure.node
    if any(item.step.node is node for item in context.contract.position_requirements):
        return any(
            item.rule == "positions-pass-table" and item.severity != Severity.INFO
            for item in context.reported
        )
    if not errors or node is None or failure.stage == Stage.LOAD:
        return failure.kind == FailureKind.ERROR and bool(errors)
    while node.graph.owner is not None:
        node = node.graph.owner
    # The runtime may get past the faulty node, and stumble only over what it leaves.
    upstream = node.graph.upstream(node.outputs)
    main = context.model.graph.nodes
    indices = [item.place.main_index for item in errors if item.place]
    return any(index is not None and not upstream.isdisjoint(main[index].outputs) for index in indices)
