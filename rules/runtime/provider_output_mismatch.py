from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, provider_name, quoted

from ._failures import place


class ProviderOutputMismatch(Rule):
    """A GPU provider and the CPU give different results for the same inputs.

    With `--run cuda` or `--run webgpu`, every run is repeated on the CPU in float32, and a difference is followed
    back to the first node that diverges. The provider runs as in a deployment. The tolerance follows the narrowest
    type that it computes in, TF32 included; `--atol` and `--rtol` replace it. The usual causes are overflow in
    float16, which the CPU hides, and an index out of range.

    It is an error if it breaks your own tolerance or exceeds a quarter of the output's scale. It is a warning if it
    is smaller, or if rounding alone explains it. Indices may differ where their scores are equal, and detections
    may come in any order. Outputs that are random or unstable are listed as skipped.
    """

    name = "provider-output-mismatch"
    category = "runtime"
    severity = Severity.ERROR

    def check(self, context: Context) -> Iterator[Finding]:
        mismatch = context.execution.provider_mismatch if context.execution else None
        if mismatch is None:
            return
        output, difference = next(iter(mismatch.outputs.items()))
        notes = [f"{mismatch.setting}, `{output}` {difference}"]
        if mismatch.at_node is None:
            notes.append("no single node was found to diverge once graph optimizations were turned off")
        elif mismatch.at_node != f"`{output}` {difference}":
            notes.append(f"this is the first node that diverges: {mismatch.at_node}")
        severity = Severity.ERROR if mismatch.is_certain else Severity.WARNING
        remedy = "keep this layer in float32 and its indices in range"
        if mismatch.is_rounding:
            notes.append("the CPU is about as far off if it rounds as coarsely")
        if mismatch.mended_by:
            notes.append(f"they agree with {mismatch.mended_by}, which are not the defaults")
            remedy = "deploy with those settings"
        yield self.finding(
            f"{provider_name(mismatch.provider)} and the CPU disagree on {quoted(mismatch.outputs)}",
            place(context, mismatch.node),
            key=quoted(mismatch.outputs),
            tensor=None if mismatch.node else output,
            notes=notes,
            help=f"{remedy}; if the difference is acceptable, set `--atol` and `--rtol`",
            severity=severity,
        )
