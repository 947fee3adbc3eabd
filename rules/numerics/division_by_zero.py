from collections.abc import Iterator

import numpy as np

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Requirement,
    RequirementRule,
    Severity,
    Step,
    Trait,
    Wording,
    dtypes,
    fold_identical,
)

from .._trails import cause_of, trail

_HELP = (
    "add a small epsilon to the divisor, or replace its zeros with 1, as scalers do for a constant feature"
)


def _divided(body: str, divisor: object, dtype: str = "float", severity: str = "warning") -> Example:
    text = f"g ({dtype}[N, 2] x) => ({dtype}[N, 2] y) {{ {body} }}"
    return Example(text, at="d", weights={"d": divisor}, severity=severity)


class DivisionByZero(RequirementRule):
    """A divisor is a constant that holds 0.

    With integers the run fails, which is an error. With floats it quietly gives infinity or NaN, which
    is a warning. Typical causes are the standard deviation of a feature that never varied in the
    training data, a small constant that became 0 in float16, and an integer division such as `1 // 2`
    that was meant to give a fraction.

    Add an epsilon to the divisor or replace its zeros with 1, then export again.

    Left alone is a quotient that only feeds a `where` or an `isinf`, which is how code steps round the
    zeros, and `1 / 0` as a way to spell infinity.
    """

    name = "division-by-zero"
    category = "numerics"
    kinds = ("integer-division-by-zero",)
    failing = (
        _divided("y = Div(x, d)", np.array([0.5, 0], np.float32)),
        _divided("r = Reciprocal(d) y = Mul(x, r)", np.array([0.5, -0.0], np.float32)),
        _divided("h = Cast <to = 10> (d) y = Div(x, h)", np.float32(1e-10), "float16"),
        _divided("y = Div(x, d)", np.int64(0), "int64", "error"),
        _divided("y = Mod(x, d)", np.array([3, 0], np.int32), "int32", "error"),
        _divided("y = Div(x, d)", np.uint8(0), "uint8"),
    )
    passing = (
        _divided("y = Div(x, d)", np.array([0.5, 1e-12], np.float32)),
        _divided("y = Div(d, x)", np.float32(0)),
        _divided("y = Div(x, d)", np.int64(2), "int64"),
        _divided("q = Div(x, d) ok = Cast <to = 9> (d) y = Where(ok, q, x)", np.array([2, 0], np.float32)),
    )

    def word(self, context: Context, requirement: Requirement) -> Wording:
        step, divisor = requirement.step, requirement.operands["divisor"]
        return Wording(
            f"{step.node.op_type} divides integers by 0",
            key="integers",
            notes=filter(None, [trail(context, divisor, "the divisor")]),
            help="check how the divisor is computed in the source model; `//` rounds a fraction down to 0",
            tensor=step.node.inputs[1],
            cause=cause_of(divisor),
        )

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        yield from fold_identical(self._stored_zeros(context))

    def _stored_zeros(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Div", "Mod", "Reciprocal"):
            divisor = step.input(0 if step.operator == "Reciprocal" else 1)
            is_inferred = divisor.dtype in ("int32", "int64") and divisor.values is not None
            if is_inferred or context.depends_on_data(divisor):
                continue
            constant = context.constant(divisor)
            if constant is None or constant.values.nearest_zero != 0 or _is_meant(context, step):
                continue
            notes = [
                f"`{constant.name}` {'is 0' if constant.values.is_all_zero else 'holds 0 among other values'}"
            ]
            if smallest := constant.stored.nearest_zero:
                notes = [f"{smallest:.3g} in `{constant.name}` becomes 0 when it is cast to float16"]
            effect = "gives infinity or NaN" if divisor.dtype in dtypes.FLOATS else "integers do not allow"
            yield self.finding(
                f"{step.node.op_type} divides by a constant 0, which {effect}",
                step,
                key="constant",
                tensor=constant.name,
                notes=notes,
                help=_HELP,
                severity=Severity.WARNING,
            )


def _is_meant(context: Context, step: Step) -> bool:
    if step.operator == "Div" and step.output().shape == () and context.constant(step.input(0)):
        return True
    uses = {
        reader.operator
        for _, reader in context.downstream(step.output(), Trait.MOVES)
        if not reader.is_a(Trait.MOVES)
    }
    return uses == {"Where"} or not uses.isdisjoint({"IsInf", "IsNaN"})
