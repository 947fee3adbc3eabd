import math
from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Evaluator,
    Example,
    Facts,
    Finding,
    Rule,
    Severity,
    Step,
    Trait,
    fold_many,
)

_FIRST_INFINITE = 65520
_OFFSETS = """
    g (float16[N, 4] boxes, float16[N, CLASSES] scores) => (float16[N, 4] y) <float offset = {7680}> {
        label = ArgMax<axis = 1>(scores)
        index = Cast<to = 10>(label)
        step = Cast<to = 10>(offset)
        [shift] shifts = Mul(index, step)
        y = Add(boxes, shifts)
    }
"""
_AREA = """
    g (float16[H, W] x) => (float16[H, W] y) {
        count = Size(x)
        [narrow] area = Cast<to = 10>(count)
        y = Div(x, area)
    }
"""


class Float16ArithmeticOverflow(Rule):
    """Float16 arithmetic overflows on values that really occur.

    A class index times an offset, as in batched non-maximum suppression, the number of pixels in an image, or a
    position times a large constant soon passes 65,504. The CPU provider hides that, and a GPU gives infinity.
    Compute it in float32 or in integers.

    Only values that are known to occur count: indices, sizes that are fixed or that you name, positions and pixels.
    `--run cpu` finds the overflows that depend on activations.
    """

    name = "float16-arithmetic-overflow"
    category = "numerics"
    severity = Severity.WARNING
    failing = (
        Example(_OFFSETS.replace("CLASSES", "80"), at="shift"),
        Example(_AREA, at="narrow", lint={"dims": {"H": (1, 256), "W": (1, 256)}}),
    )
    passing = (
        Example(_OFFSETS.replace("CLASSES", "9")),
        Example(_AREA),
        Example(_AREA, lint={"dims": {"H": (1, 255), "W": (1, 256)}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context), few=1)

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.steps(
            "Add", "Cast", "CastLike", "CumSum", "Div", "Mul", "Pow", "ReduceSum", "Sub"
        ):
            result = step.output()
            if result.dtype != "float16" or abs(value := _extreme(context, result)) < _FIRST_INFINITE:
                continue
            narrow = (facts for facts in step.value_inputs if facts.dtype == "float16")
            is_first = all(abs(_extreme(context, facts)) < _FIRST_INFINITE for facts in narrow)
            # The rules on constants follow those to the place where they do harm.
            if (
                is_first
                and step.runs
                and not _is_stored(context, step)
                and not (value < 0 and _masks(context, result))
            ):
                yield self.finding(
                    f"{step.node.op_type} overflows float16: `{result.name}` reaches {value:,.6g}, beyond 65,504",
                    step,
                    key=f"`{result.name}`",
                    notes=[
                        *_operand_notes(context, step),
                        "the CPU provider hides this, and a GPU gives infinity",
                    ],
                    help="compute this in float32 or in integers, and cast only the result",
                )


def _extreme(context: Context, facts: Facts) -> float:
    """The occurring value that lies furthest from 0; 0 if none is known."""
    span = context.occurring(facts)
    values = [_reached(context, end) for end in (span.lowest, span.highest)] if span else []
    return max(filter(math.isfinite, values), key=abs, default=0)


def _reached(context: Context, end: Dim | float) -> float:
    if isinstance(end, int | float):
        return end
    axes = [context.contract.axes[symbol.text] for symbol in end.symbols]
    if not all(axis.highest for axis in axes):
        return 0
    top = context.contract.nearest_asked({axis.name: axis.highest or 0 for axis in axes})
    return float(Evaluator(top).dim(end))


def _is_stored(context: Context, step: Step) -> bool:
    """Whether it is made of stored constants alone, and of no size or data."""
    sources = context.upstream(step.output(), Trait.MOVES, Trait.ELEMENTWISE)
    return all(
        f.stored is not None or f.made_by("Constant", "ConstantOfShape", Trait.MOVES, Trait.ELEMENTWISE)
        for f in sources
    )


def _masks(context: Context, facts: Facts) -> bool:
    return any(step.is_a(Trait.SOFTMAX) for _, step in context.downstream(facts, Trait.MOVES, "Add", "Where"))


def _operand_notes(context: Context, step: Step) -> Iterator[str]:
    for facts in step.value_inputs:
        span = context.occurring(facts)
        if span is not None and not span.is_uniform:
            source = context.source_of(facts).step
            origin = f", as `{source.node.label}` ({source.node.op_type}) gives" if source else ""
            yield f"`{facts.name}` takes the values {span.lowest} to {span.highest}{origin}"
