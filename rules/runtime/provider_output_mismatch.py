from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, quoted

from ._failures import place


class ProviderOutputMismatch(Rule):
    """CUDA and the CPU give different results for the same inputs.

    With `--run cuda`, every run is repeated on the CPU, and a difference is followed back to the first
    node that diverges. TF32 is off, the tolerance follows the narrowest type that the model computes in,
    and it is widened by the model's own noise; `--atol` and `--rtol` replace both. The usual causes are
    overflow in float16, which the CPU hides by computing in float32, and an index out of range.

    It is an error if it breaks your own tolerance or exceeds a quarter of the output's scale, and
    otherwise a warning. Where rounding merely tips a discrete choice, as in ArgMax, it is an `info`.
    Outputs that are random or unstable are listed as skipped.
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
        if mismatch.flipped:
            severity = Severity.INFO
            notes.append("its inputs agree up to rounding, which can tip a close call either way")
        yield self.finding(
            f"CUDA and the CPU disagree on {quoted(mismatch.outputs)}",
            place(context, mismatch.node),
            key=quoted(mismatch.outputs),
            tensor=None if mismatch.node else output,
            notes=notes,
            help="keep this layer in float32 and its indices in range; if the difference is acceptable, "
            "set `--atol` and `--rtol`",
            severity=severity,
        )
