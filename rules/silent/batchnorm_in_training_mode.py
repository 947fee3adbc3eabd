from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, Step, Trait, fold_identical

from ._training import is_for_training


def _normalisation(node: str, opset: int = 18, before: str = "h = Relu(x)") -> Example:
    text = f"""
        g (float[N, 4, 8, 8] x) => (float[A, B, C, D] y) {{
            {before}
            {node} (h, scale, bias, mean, var)
        }}"""
    return Example(text, at="y", opset=opset, weights=dict.fromkeys(("scale", "bias", "mean", "var"), (4,)))


class BatchnormInTrainingMode(Rule):
    """BatchNormalization uses the statistics of the current batch instead of the learned ones.

    A sample's result then depends on whatever else is in the batch, and accuracy drops most at batch
    size 1. The model was exported in training mode, or the layer keeps no running statistics.

    Call `model.eval()` before exporting and leave `training=` at its default. A layer made with
    `track_running_stats=False` has nothing to fall back on, and needs training with them.

    Instance and group normalisation that an exporter spells as a batch of one are left alone, as is a
    model that carries its own training step.
    """

    name = "batchnorm-in-training-mode"
    category = "silent"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _normalisation("y, new_mean, new_var = BatchNormalization <training_mode = 1>"),
        _normalisation("y, new_mean, new_var, batch_mean, batch_var = BatchNormalization", opset=11),
        Example(
            """
            g (float[N, 4] x) => (float[N, 4] y) <int64[1] batch = {0}> {
                mean = ReduceMean <keepdims = 0> (x, batch)
                centred = Sub(x, mean)
                squares = Mul(centred, centred)
                var = ReduceMean <keepdims = 0> (squares, batch)
                y = BatchNormalization(x, scale, bias, mean, var)
            }""",
            at="y",
            weights={"scale": (4,), "bias": (4,)},
        ),
    )
    passing = (
        _normalisation("y = BatchNormalization"),
        _normalisation("y = BatchNormalization", opset=11),
        _normalisation(
            "y, new_mean, new_var = BatchNormalization <training_mode = 1>",
            before="one = Constant <value_ints = [1, -1, 8, 8]> () h = Reshape(x, one)",
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("BatchNormalization"):
            fix = None
            if _is_training(step):
                note = f"under opset {step.opset}, its extra outputs select training mode"
                note = "its `training_mode` is 1" if step.opset >= 14 else note
                arguments = {"output": step.node.outputs[0]}
                fix = Fix(
                    "inference-mode", "switch it to its stored statistics", safe=False, arguments=arguments
                )
            elif _is_given_batch_mean(context, step):
                note = f"its mean `{step.node.inputs[3]}` is computed from its own input"
            else:
                continue
            if not _is_instance_norm(step) and not context.shared(is_for_training):
                yield self.finding(
                    "BatchNormalization is in training mode, so it uses the statistics of each batch",
                    step,
                    key="",
                    notes=[note],
                    help="call `model.eval()` before exporting, and keep `track_running_stats=True`",
                    fix=fix,
                )


def _is_given_batch_mean(context: Context, step: Step) -> bool:
    """PyTorch's newer exporter spells the statistics out, and leaves the node in inference mode."""
    mean = context.source_of(step.input(3)).step
    if mean is None or mean.operator != "ReduceMean":
        return False
    return context.source_of(mean.input(0), Trait.COPIES) is context.source_of(step.input(0), Trait.COPIES)


def _is_training(step: Step) -> bool:
    return bool(step.attributes.get("training_mode")) if step.opset >= 14 else any(step.node.outputs[1:])


def _is_instance_norm(step: Step) -> bool:
    """Whether the samples were folded into the channels, which gives each its own statistics."""
    source = step.input(0)
    if source.step is None or not source.made_by("Reshape") or not source.shape or source.shape[0] != 1:
        return False
    # Flattening the features of a fixed batch of one looks the same, but leaves no positions.
    return len(source.shape) > 2
