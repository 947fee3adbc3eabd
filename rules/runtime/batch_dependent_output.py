from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity

from ._failures import place

_BY_DESIGN = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


class BatchDependentOutput(Rule):
    """A sample's result changes with the other samples in its batch.

    A server that batches requests then gives answers that depend on who else is asking. With `--run`, the
    first sample is kept and the others are replaced; the finding names the first node through which they
    reach it. Typical causes are BatchNormalization in training mode, a mean or a softmax over the wrong
    axis, and a recurrent layer without `batch_first`.

    Dynamic quantization takes its scale from the whole batch by design, so there it is an `info`. Outputs
    without a batch axis, such as a loss, are left alone, and so is a first axis with another name.
    """

    name = "batch-dependent-output"
    category = "runtime"
    severity = Severity.WARNING

    def check(self, context: Context) -> Iterator[Finding]:
        item = context.execution.batch_dependence if context.execution else None
        if item is None:
            return
        by_design = item.node is not None and item.node.op_type in _BY_DESIGN
        yield self.finding(
            f"a sample's `{item.output}` depends on the other samples in its batch",
            place(context, item.node),
            key=f"`{item.output}`",
            tensor=None if item.node else item.output,
            notes=[
                f"when the others along axis {item.axis} of `{item.input}` change, the first {item.difference}",
                f"observed {item.setting}",
            ],
            help="dynamic quantization takes one scale from the whole batch; quantize statically to avoid that"
            if by_design
            else "export in evaluation mode, and check which axis this node works along",
            severity=Severity.INFO if by_design else None,
        )
