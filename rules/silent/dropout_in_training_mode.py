from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Finding, Fix, Rule, Severity, Step, Trait, fold_identical

from ._training import is_for_training

_HELP = "call `model.eval()` before exporting, and pass `training=self.training` to `F.dropout`"
_MASK_MAKERS = (Trait.MOVES, Trait.COMPARES, "Add", "Floor", "Div", "Not")


def _dropout(ratio: float, training: int) -> Example:
    text = f"""
        g (float[N, 8] x) => (float[N, 8] y) <float ratio = {{{ratio}}}, bool training = {{{training}}}> {{
            y = Dropout(x, ratio, training)
        }}"""
    return Example(text, at="y")


class DropoutInTrainingMode(Rule):
    """Dropout is still switched on, so every run zeroes other activations.

    The model gives noisy results that differ from run to run. It was exported in training mode, or it
    calls `F.dropout`, whose `training` argument is true unless you pass it. Channel dropout and
    stochastic depth, which export as a random mask, are found too.

    Call `model.eval()` before exporting and write `F.dropout(x, p, training=self.training)`; in Keras, do
    not call the layer with `training=True`. If the noise is wanted, as for Monte Carlo dropout, ignore
    this rule.

    A ratio of 0, a mode that the caller feeds, and a model that carries its own training step are left
    alone.
    """

    name = "dropout-in-training-mode"
    category = "silent"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _dropout(0.5, 1),
        Example(
            """
            g (float[N, 8] x, bool c) => (float[N, 8] y) {
                on = Constant <value = bool {1}> ()
                y = If(c) <
                    then_branch = a () => (float[N, 8] d) { d = Dropout(x, "", on) },
                    else_branch = b () => (float[N, 8] e) { e = Identity(x) }>
            }""",
            at="d",
            opset=12,
        ),
        Example(
            """
            g (float[N, 8] x) => (float[N, 8] y) <float keep = {0.9}> {
                noise = RandomUniformLike(x)
                kept = Less(noise, keep)
                mask = Cast <to = 1> (kept)
                y = Mul(x, mask)
            }""",
            at="noise",
        ),
    )
    passing = (
        _dropout(0.5, 0),
        _dropout(0.0, 1),
        Example("g (float[N, 8] x) => (float[N, 8] y) { y = Dropout <ratio = 0.5> (x) }", opset=10),
        Example('g (float[N, 8] x, bool training) => (float[N, 8] y) { y = Dropout(x, "", training) }'),
        Example("g (float[N, 8] x) => (float[N, 8] y) { noise = RandomUniformLike(x) y = Mul(x, noise) }"),
        Example("g (float[N, 8] p, float[N, 8] x) => (float[N, 8] y) { s = Bernoulli(p) y = Mul(x, s) }"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        findings = list(self._findings(context))
        if findings and not context.shared(is_for_training):
            yield from fold_identical(findings)

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Dropout"):
            ratio, mode = (context.source_of(step.input(index)) for index in (1, 2))
            if mode.values == (1,) and ratio.values != (0,) and not context.depends_on_data(mode):
                share = ratio.values[0] if ratio.values else None
                yield self.finding(
                    "Dropout is in training mode, so it drops activations at random on every run",
                    step,
                    key="",
                    notes=[
                        f"its `training_mode` input `{step.node.inputs[2]}` is the constant true"
                        + (f", and its ratio is {share:.3g}" if isinstance(share, float) else "")
                    ],
                    help=_HELP,
                    fix=Fix(
                        "inference-mode",
                        "switch it to inference mode",
                        safe=False,
                        arguments={"output": step.node.outputs[0]},
                    ),
                )
        for step in context.running("Bernoulli", "RandomUniform", "RandomUniformLike"):
            if (masking := _masking(context, step)) is not None:
                yield self.finding(
                    "a random mask drops activations on every run, as dropout does in training mode",
                    step,
                    key="",
                    notes=[f"`{masking.node.label}` applies the mask that {step.node.op_type} draws"],
                    help=_HELP,
                )


def _masking(context: Context, draw: Step) -> Step | None:
    """The step that multiplies activations by a coin toss with fixed odds."""
    is_coin = draw.operator == "Bernoulli"
    if is_coin and context.depends_on_data(draw.input(0)):
        return None
    for facts, step in context.downstream(draw.output(), *_MASK_MAKERS):
        meets_data = any(context.depends_on_data(other) for other in step.value_inputs if other is not facts)
        if (
            step.operator in ("Mul", "Where")
            and meets_data
            and is_coin
            and not context.depends_on_data(facts)
        ):
            return step
        if step.is_a(Trait.COMPARES) or step.operator == "Floor":
            is_coin = is_coin or not meets_data
    return None
