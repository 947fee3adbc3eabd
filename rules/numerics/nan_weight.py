from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Repeats,
    Rule,
    Severity,
    Step,
    Trait,
    counted,
    quoted,
)

from ._nonfinite import FOLDED_HELP, Source, nonfinite_attributes, nonfinite_sources

_MIXES = (Trait.LAYER, Trait.REDUCES, "LogSoftmax", "Softmax")
# Runtimes differ in what Max and Min make of a NaN.
_MAY_DROP_NAN = (Trait.COMPARES, "IsInf", "Max", "Min", "Shrink", "Where")


class _Mark(NamedTuple):
    source: Source
    first_use: Step | None = None
    """The first step that computes with it."""
    is_certain: bool = True
    mixings: int = 0
    """The layers that it went through. One spoils a column or a channel; two spoil them all."""


def _weight(values: list[float], body: str, severity: str | None = None) -> Example:
    text = f"g (float[N, 2] x) => (float[A, B] y) {{ {body} }}"
    return Example(
        text, at="w", severity=severity, weights={"w": np.array(values, np.float32).reshape(-1, 2)}
    )


class NanWeight(Rule):
    """A weight holds NaN, and it reaches an output.

    NaN spreads to everything computed from it. It gets into weights when training diverges, or when the
    exporter folds a broken BatchNormalization into the convolution before it. The coefficients of
    classical models, which are attributes, are checked too, and so are constants that fold to NaN, such as the
    logarithm of a negative one.

    Find it in the source model (`[n for n, t in model.state_dict().items() if t.isnan().any()]`) and go
    back to a checkpoint without it.

    It is a warning where the model may skip or replace the affected values. Left alone are a NaN that marks
    missing values (as a fill, in a comparison, or before `nan_to_num`), and weights that nothing uses.
    """

    name = "nan-weight"
    category = "numerics"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        _weight([1, 2, np.nan, 4], "y = MatMul(x, w)"),
        _weight([np.nan, np.nan], "h = Add(x, w) y = Relu(h)"),
        _weight(
            [1, 2, np.nan, 4],
            "first = Constant <value_ints = [0]> () row = Gather(w, first) y = Add(x, row)",
            severity="warning",
        ),
        Example(
            "g (int64[N] ids) => (float16[N, 2] y) { rows = Gather(table, ids) y = Tanh(rows) }",
            at="table",
            weights={"table": np.array([[1, 2]] * 8 + [[3, np.nan]], np.float16)},
        ),
        Example(
            """
            g (float[N, 2] x, bool c) => (float[N, 2] y) {
                y = If(c) <
                    then_branch = a () => (float[N, 2] p) { p = MatMul(x, w) },
                    else_branch = b () => (float[N, 2] q) { q = Identity(x) }>
            }""",
            at="w",
            severity="warning",
            weights={"w": np.array([[1, 2], [3, np.nan]], np.float32)},
        ),
        Example(
            "g (float[N, 2] x) => (float[N, 1] y) { y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, nan]> (x) }",
            at="y",
        ),
        Example(
            "g (float[N, 2] x) => (float[N, 2] y) <float[2] c = {1, -2}> { w = Log(c) y = Mul(x, w) }", at="w"
        ),
    )
    passing = (
        _weight([1, 2, 3, 4], "y = MatMul(x, w)"),
        _weight([1, 2, np.nan, 4], "unused = MatMul(x, w) y = Relu(x)"),
        _weight([np.nan, np.nan], "bad = IsInf(x) y = Where(bad, w, x)"),
        _weight([1, np.nan], "missing = IsNaN(w) filled = Where(missing, x, w) y = Mul(x, filled)"),
        _weight([1, np.nan], "s = Shape(w) y = Expand(x, s)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        sources = [source for source in nonfinite_sources(context) if source.summary.nans]
        starts = {source.facts: _Mark(source) for source in sources}
        for step, source in context.shared(nonfinite_attributes):
            if source.summary.nans:
                sources.append(source)
                # A tree may never reach the leaf.
                is_certain = step.always_runs and "Tree" not in step.operator
                starts |= dict.fromkeys(
                    step.outputs, _Mark(source, step, is_certain, step.node.op_type != "Scaler")
                )
        order = {source.facts: -position for position, source in enumerate(sources)}

        def weight(mark: _Mark) -> tuple[bool, bool, int]:
            return mark.first_use is not None, mark.is_certain, order[mark.source.facts]

        marks = context.propagate(starts, partial(_through, context), weight)
        outputs = zip(context.model.graph.outputs, context.inference.main.results, strict=True)
        reached = {info.name: marks[facts] for info, facts in outputs if facts in marks}
        # A list that is only looked up and returned may hold NaN for "no answer".
        reached = {
            name: mark if mark.first_use else mark._replace(is_certain=False)
            for name, mark in reached.items()
            if mark.first_use or _is_embedding(mark.source)
        }
        if not reached:
            return
        worst = max(reached.values(), key=weight)
        source = worst.source
        reach = f"it reaches the {'output' if len(reached) == 1 else 'outputs'} {quoted(reached)}"
        if not worst.is_certain:
            reach += ", unless the model skips or replaces those values on the way"
        notes: list[str | Repeats] = [*source.origin(), reach]
        others = list(
            dict.fromkeys(item.facts.name for item in sources if item is not source and item.summary.size > 1)
        )
        if others:
            notes.append(
                Repeats(
                    f"NaN is also in {counted(len(others), 'other tensor')}: {quoted(others)}", len(others)
                )
            )
        yield self.finding(
            source.describe(source.summary.nans, "NaN"),
            worst.first_use,
            key=source.key(source.summary.nans),
            tensor=source.tensor,
            notes=notes,
            help=FOLDED_HELP
            if source.computed_by
            else "look for NaN in the source model's parameters and BatchNorm statistics, "
            "and export a checkpoint from before training diverged",
            severity=Severity.ERROR if worst.is_certain else Severity.WARNING,
        )


def _through(context: Context, step: Step, facts: Facts, mark: _Mark) -> _Mark | None:
    summary = mark.source.summary
    places_values = step.is_a(Trait.PLACES) or bool(step.node.subgraphs)
    is_everywhere = summary.nans == summary.size
    is_fill = summary.size == 1 or (is_everywhere and mark.first_use is None)
    if _ignores(step, facts) or (is_fill and (places_values or step.is_a(Trait.COMPARES))):
        return None
    doubted = mark._replace(is_certain=False)
    if facts in context.shared(_tested_for_nan):
        # A table may mark its gaps with NaN. A layer whose results are wiped is broken all the same.
        return doubted if mark.mixings else None
    if step.is_a(Trait.MOVES):
        return mark
    if step.is_a("Concat"):
        return None if summary.size == 1 and not mark.mixings else doubted if is_fill else mark
    if step.is_a(Trait.PICKS):
        return mark if is_everywhere or mark.mixings > 1 or _picks_any(context, step) else doubted
    if places_values:
        return mark if mark.mixings and not step.node.subgraphs else doubted
    is_fused_layer = bool(step.node.domain) and summary.size > 1
    is_arithmetic = step.is_a(*_MIXES, Trait.ELEMENTWISE, "PRelu") and not step.is_a(*_MAY_DROP_NAN)
    computes = is_arithmetic or is_fused_layer or mark.mixings > 0
    return _Mark(
        mark.source,
        mark.first_use or step,
        mark.is_certain and computes and step.always_runs,
        mark.mixings + (step.is_a(*_MIXES) or is_fused_layer),
    )


def _ignores(step: Step, facts: Facts) -> bool:
    """Whether the step's results do not depend on this input, or another rule speaks for it."""
    if step.operator == "Gemm":
        return step.attributes.get("beta") == 0 and facts not in step.inputs[:2]
    if step.operator == "BatchNormalization":
        return any(step.node.outputs[1:]) and facts not in step.inputs[:3]
    return any(step.input(scale.position) is facts for scale in step.scales)


def _picks_any(context: Context, step: Step) -> bool:
    """Any row of an embedding can be asked for, but fixed indices may avoid the NaN for good."""
    if step.operator == "Split":
        return step.node.graph.live.issuperset(step.node.outputs)
    return step.node.op_type.startswith("Gather") and context.depends_on_data(step.input(1))


def _is_embedding(source: Source) -> bool:
    return source.facts.stored is not None and len(source.facts.shape or ()) > 1 and source.summary.is_varied


def _tested_for_nan(context: Context) -> set[Facts]:
    tests = context.steps("IsNaN", "Equal")
    return {step.input(0) for step in tests if step.is_a("IsNaN") or step.input(0) is step.input(1)}
