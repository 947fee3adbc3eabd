from collections.abc import Iterator
from itertools import chain

import numpy as np

from onnxlint.plugin import Context, Example, Facts, Finding, Rule, Severity, Step, Trait, fold_identical

_HELP = "raise the epsilon to 1e-6 or more, or keep this layer in float32"
_NORM = "sum = Add(x, eps) root = Sqrt(sum) y = Div(x, root)"


def _guarded(body: str, **weights: object) -> Example:
    text = f"g (float16[N, 4] x) => (float16[N, 4] y) {{ {body} }}"
    return Example(text, at=next(iter(weights)), weights=weights)


class EpsilonUnderflow(Rule):
    """An epsilon that should guard a division or a logarithm is 0 in float16.

    The smallest float16 is 6e-8, so the usual 1e-8 and 1e-12 become 0 when a model is converted. The
    model works until a row is constant or all zeros, as padding is, and then gives NaN. Some exporters
    drop the addition of 0 altogether; a float16 normalisation without an epsilon is reported too.

    Raise the epsilon to 1e-6 or more (`F.normalize(x, eps=1e-6)`, `layer_norm_eps`), or keep the
    normalisation in float32.

    The `epsilon` attribute of the fused normalisation operators stays float32 and is left alone, as is a
    clamp at 0 before a square root.
    """

    name = "epsilon-underflow"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _guarded(_NORM, eps=np.float16(1e-12)),
        _guarded("eps = Cast <to = 10> (tiny) " + _NORM, tiny=np.float32(1e-12)),
        _guarded("norm = ReduceL2(x) safe = Clip(norm, eps) y = Div(x, safe)", eps=np.float16(0)),
        _guarded("safe = Max(eps, x) y = Log(safe)", eps=np.float16(0)),
        _guarded("sum = Add(eps, x) y = Pow(sum, power)", eps=np.float16(0), power=np.float16(-0.5)),
        Example(
            """
            g (float16[N, 4] x) => (float16[N, 4] y) <int64[1] last = {-1}> {
                squares = Mul(x, x)
                mean = ReduceMean(squares, last)
                root = Sqrt(mean)
                y = Div(x, root)
            }""",
            at="root",
        ),
    )
    passing = (
        _guarded(_NORM, eps=np.float16(1e-5)),
        _guarded("safe = Clip(x, zero) y = Sqrt(safe)", zero=np.float16(0)),
        _guarded("full = Add(zero, two) y = Div(x, full)", zero=np.float16(0), two=np.float16(2)),
        _guarded("sum = Add(x, zero) y = Div(sum, x)", zero=np.float16(0)),
        _guarded("y = LayerNormalization <epsilon = 1e-12> (x, scale)", scale=np.ones(4, np.float16)),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(chain(self._zeros(context), self._dropped(context)))

    def _dropped(self, context: Context) -> Iterator[Finding]:
        """Exporters that remove an addition of 0 leave a normalisation with no epsilon at all."""
        for step in context.running("Sqrt"):
            mean = step.input(0).step
            if step.input(0).dtype != "float16" or mean is None or mean.operator != "ReduceMean":
                continue
            square = mean.input(0).step
            if square is None or not (
                (square.operator == "Mul" and square.input(0) is square.input(1))
                or (square.operator == "Pow" and context.scalar(square.input(1)) == 2)
            ):
                continue
            if (guarded := self._guarded_step(context, step.output())) is not None:
                yield self.finding(
                    "a float16 normalisation has no epsilon to guard its division",
                    step,
                    key="normalisation",
                    notes=[
                        "an epsilon below 6e-08 is 0 in float16, and exporters then drop the addition",
                        f"`{guarded.node.label}` ({guarded.node.op_type}) gives NaN or infinity "
                        f"wherever `{step.node.inputs[0]}` is 0",
                    ],
                    help=_HELP,
                )

    def _zeros(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Add", "Max", "Clip"):
            if len(step.inputs) < 2:
                continue
            for index in (1,) if step.operator == "Clip" else (0, 1):
                epsilon = step.input(index)
                if context.depends_on_data(epsilon) or context.source_of(epsilon).static_size != 1:
                    continue
                is_narrow = "float16" in (epsilon.dtype, context.source_of(epsilon).dtype)
                if not is_narrow or not context.depends_on_data(step.input(1 - index)):
                    continue
                constant = context.constant(epsilon)
                if constant is None or not constant.values.is_all_zero:
                    continue
                if (guarded := self._guarded_step(context, step.output())) is None:
                    continue
                before = constant.stored.highest
                yield self.finding(
                    f"the epsilon that guards a {'logarithm' if guarded.operator == 'Log' else 'division'} "
                    "is 0 in float16",
                    step,
                    key="",
                    tensor=constant.name,
                    notes=[
                        f"`{constant.name}` is {f'{before:.3g}' if before else 'stored as 0'}; "
                        "float16 holds nothing between 0 and 6e-08",
                        f"`{guarded.node.label}` ({guarded.node.op_type}) gives NaN or infinity "
                        f"wherever `{step.node.inputs[1 - index]}` is 0",
                    ],
                    help=_HELP,
                )

    def _guarded_step(self, context: Context, guarded: Facts) -> Step | None:
        """The step that cannot take a 0 in this tensor."""
        for facts, step in context.downstream(guarded, Trait.MOVES, "Sqrt"):
            if step.operator in ("Log", "Reciprocal") or (step.operator == "Div" and step.input(1) is facts):
                return step
            if step.operator == "Pow" and (context.scalar(step.input(1)) or 0) < 0:
                return step
        return None
