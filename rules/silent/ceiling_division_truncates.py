from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    Trait,
    Witness,
    all_of,
    at_most,
    dtypes,
    fold_identical,
    sizes_held,
    unequal,
)

_SIZE = "n = Shape<start = 1>(x)"
_FLOORED = """
    m = Neg(n) q = Div(m, four)
    below = Less(m, zero) rest = Mod(m, four) inexact = Cast<to = 9>(rest)
    is_off = And(below, inexact) off = Cast<to = 7>(is_off) floored = Sub(q, off)
    y = Neg(floored)"""


def _divided(body: str, takes: str = "int64[N] n") -> Example:
    numbers = "int64 zero = {0}, int64 three = {3}, int64 four = {4}, int64 minus_four = {-4}"
    return Example(f"g ({takes}) => (int64[M] y) <{numbers}> {{ {body} }}", at="q")


class CeilingDivisionTruncates(Rule):
    """Ceiling division written as `-(-a // b)` rounds down, since ONNX's integer Div truncates.

    Python's `//` rounds towards minus infinity, and the idiom rests on that. Both of PyTorch's exporters
    turn `//` on sizes into a plain Div, which rounds towards zero; the TorchScript exporter does so for
    integer tensors too. The negations then cancel, and lengths, paddings and block counts come out one too
    small wherever the division leaves a remainder. Write `(a + b - 1) // b`.

    Left alone are a Div that the exporter follows with a correction to floor, and one that is exact.
    """

    name = "ceiling-division-truncates"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _divided("m = Neg(n) q = Div(m, four) y = Neg(q)"),
        _divided("q = Div(n, minus_four) c = Cast<to = 7>(q) y = Sub(zero, c)"),
        _divided(f"{_SIZE} m = Sub(zero, n) q = Div(m, four) y = Mul(q, minus_four)", "float[N, T] x"),
        _divided(f"{_SIZE} m = Sub(three, n) q = Div(m, four) y = Sub(three, q)", "float[N, T] x"),
    )
    passing = (
        _divided("m = Add(n, three) y = Div(m, four)"),
        _divided(_FLOORED),
        _divided("m = Neg(n) y = Div(m, four)"),
        _divided(f"{_SIZE} m = Mul(n, minus_four) q = Div(m, four) y = Neg(q)", "float[N, T] x"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Div"):
            quotient = _truncated_quotient(context, step)
            negation = quotient and _negation_of(context, quotient, step.input(0))
            if not negation or not _has_negative_quotient(context, step):
                continue
            witness, example = None, "7 divided by 2 gives 3, where Python's `-(-7 // 2)` is 4"
            tops, bottoms = sizes_held(step.input(0)), sizes_held(step.input(1))
            if tops and bottoms and 0 not in bottoms:
                pairs = _paired(tops, bottoms)
                inexact = [(top, bottom) for top, bottom in pairs if top % bottom != 0]
                if not inexact:
                    continue
                witness = _witness(context, *inexact[0])
            elif context.scalar(step.input(1)) in (1, -1):
                continue
            yield self.finding(
                "a ceiling division by negation rounds down, since Div truncates towards zero",
                step,
                key="",
                notes=[f"`{negation.node.label}` ({negation.node.op_type}) turns the sign back", example],
                help="write `(a + b - 1) // b` in place of `-(-a // b)`, and export again",
                witness=witness,
                witness_fails=False,
            )


def _truncated_quotient(context: Context, division: Step) -> Facts | None:
    """Older exporters divide integers as floats, and cast the result back."""
    result = division.output()
    if result.dtype in dtypes.INTEGERS:
        return result
    readers = context.consumers(result)
    is_cast_back = len(readers) == 1 and readers[0].is_a("Cast") and not context.is_output(result)
    return readers[0].output() if is_cast_back and readers[0].output().dtype in dtypes.INTEGERS else None


def _negation_of(context: Context, quotient: Facts, dividend: Facts) -> Step | None:
    """The step that negates a quotient or its multiple, if all do that use it. A correction to floor does not."""
    carried, negation = {quotient}, None
    for facts, step in context.downstream(quotient, Trait.MOVES, "Mul"):
        if facts not in carried:
            continue
        if step.is_a("Abs") or _negates(context, step, facts) or _subtracts(step, facts):
            if _takes_remainder(context, step, dividend):
                return None
            negation = negation or step
        elif step.is_a(Trait.MOVES, "Mul"):
            carried.add(step.output())
        else:
            return None
    return negation


def _takes_remainder(context: Context, negation: Step, dividend: Facts) -> bool:
    """`a - a / b * b` is meant to truncate, or is corrected later."""
    steps = context.consumers(negation.output()) if negation.is_a("Mul") else [negation]
    source = context.source_of(dividend)
    return any(step.is_a("Sub") and context.source_of(step.input(0)) is source for step in steps)


def _subtracts(step: Step, facts: Facts) -> bool:
    return step.is_a("Sub") and step.input(1) is facts


def _negates(context: Context, step: Step, facts: Facts) -> bool:
    if step.is_a("Mul"):
        return any(
            other is not facts and _is_negative_constant(context, other) for other in step.value_inputs
        )
    return step.is_a("Neg") or (_subtracts(step, facts) and context.scalar(step.input(0)) == 0)


def _is_negative_constant(context: Context, facts: Facts) -> bool:
    constant = context.constant(facts)
    return constant is not None and constant.values.highest < 0


def _has_negative_quotient(context: Context, division: Step) -> bool:
    return _is_negated(context, division.input(0)) != _is_negated(context, division.input(1))


def _is_negated(context: Context, facts: Facts) -> bool:
    """Whether it is negative for the lengths and counts that such a division is given."""
    lowest, highest = context.interval(facts)
    # A size such as `3 - length` is negative at all but the smallest lengths.
    if lowest >= 0 or highest <= 0 or sizes_held(facts):
        return -lowest > highest
    step = context.source_of(facts).step
    return step is not None and any(
        _negates(context, step, operand) and context.interval(operand).highest > 0
        for operand in step.value_inputs
    )


def _paired(tops: tuple[Dim, ...], bottoms: tuple[Dim, ...]) -> list[tuple[Dim, Dim]]:
    if len(tops) == len(bottoms):
        return list(zip(tops, bottoms, strict=True))
    return [(top, bottom) for top in tops for bottom in bottoms]


def _witness(context: Context, top: Dim, bottom: Dim) -> Witness | None:
    if isinstance(top, int) and isinstance(bottom, int):
        return None
    point = context.contract.find(all_of(unequal(top % bottom, 0), at_most(top * bottom, -1)))
    return None if point is None else context.contract.witness_at(point)
