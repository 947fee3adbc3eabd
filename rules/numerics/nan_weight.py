from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.plugin import Context, Example, Facts, Finding, Rule, Severity, Step, counted, quoted
from onnxlint_rules.numerics._nonfinite import Source, nonfinite_sources
from onnxlint_rules.numerics._quantization import scales_of
from onnxlint_rules.numerics._spreading import spread
from onnxlint_rules.silent._flow import COMPARISONS, MOVES, always_runs, is_data, operators, readers

_PLACES_VALUES = operators(
    "Concat Pad ScatterElements ScatterND SequenceConstruct SequenceInsert Where If Loop Scan"
)
_PICKS_VALUES = operators("Compress Gather GatherElements GatherND Slice Split SplitToSequence Trilu")
# What these make of a NaN differs between runtimes, or they hand it to code that is not followed.
_MAY_DROP = operators("Clip Max Min If Loop Scan")


class _Mark(NamedTuple):
    source: Source
    first_use: Step | None = None
    """The first step that computes with it."""
    is_certain: bool = True


def _weight(values: list[float], body: str, severity: str | None = None) -> Example:
    text = f"g (float[N, 2] x) => (float[A, B] y) {{ {body} }}"
    return Example(
        text, at="w", severity=severity, weights={"w": np.array(values, np.float32).reshape(-1, 2)}
    )


class NanWeight(Rule):
    """A weight holds NaN, and it reaches an output.

    NaN spreads to everything computed from it. It gets into weights when training diverges, or when the
    exporter folds a broken BatchNormalization into the convolution before it.

    Find it in the source model (`[n for n, t in model.state_dict().items() if t.isnan().any()]`) and go
    back to a checkpoint without it.

    It is a warning where the model may never pick the affected values. Left alone are a NaN that marks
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
    )
    passing = (
        _weight([1, 2, 3, 4], "y = MatMul(x, w)"),
        _weight([1, 2, np.nan, 4], "unused = MatMul(x, w) y = Relu(x)"),
        _weight([np.nan, np.nan], "bad = IsInf(x) y = Where(bad, w, x)"),
        _weight([1, np.nan], "missing = IsNaN(w) filled = Where(missing, x, w) y = Mul(x, filled)"),
        _weight([1, np.nan], "s = Shape(w) y = Expand(x, s)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        sources = [source for source in nonfinite_sources(context, self.name) if source.summary.nans]
        order = {source.facts: -position for position, source in enumerate(sources)}

        def weight(mark: _Mark) -> tuple[bool, bool, int]:
            return mark.first_use is not None, mark.is_certain, order[mark.source.facts]

        marks = spread(
            context,
            {source.facts: _Mark(source) for source in sources},
            lambda step, facts, mark: _through(context, step, facts, mark),
            weight,
        )
        outputs = zip(context.model.graph.outputs, context.inference.main.results, strict=True)
        reached = {info.name: marks[facts] for info, facts in outputs if facts in marks}
        # A table that is only looked up and returned may hold NaN for "no answer".
        reached = {name: mark for name, mark in reached.items() if mark.first_use is not None}
        if not reached:
            return
        worst = max(reached.values(), key=weight)
        source = worst.source
        notes = [f"it reaches the {'output' if len(reached) == 1 else 'outputs'} {quoted(reached)}"]
        if not worst.is_certain:
            notes[0] += ", unless the model never picks those values or takes that branch"
        others = list(dict.fromkeys(item.facts.name for item in sources if item is not source))
        if others:
            notes.append(f"NaN is also in {counted(len(others), 'other tensor')}: {quoted(others)}")
        yield self.finding(
            source.describe(source.summary.nans, "NaN"),
            worst.first_use,
            tensor=source.facts.name,
            notes=notes,
            help="look for NaN in the source model's parameters and BatchNorm statistics, "
            "and export a checkpoint from before training diverged",
            severity=Severity.ERROR if worst.is_certain else Severity.WARNING,
        )


def _through(context: Context, step: Step, facts: Facts, mark: _Mark) -> _Mark | None:
    name, summary = step.operator, mark.source.summary
    is_fill = summary.nans == summary.size and (mark.first_use is None or summary.size == 1)
    if any(map(_tests_for_nan, readers(context, facts)[:16])):
        return None
    if is_fill and (name in _PLACES_VALUES or name in COMPARISONS):
        return None
    if any(step.input(scale.position) is facts for scale in scales_of(step)):
        # `invalid-quantization-scale` says more about these.
        return None
    if name in MOVES or name == "Concat":
        return mark
    if name in _PICKS_VALUES:
        # Any row of an embedding can be asked for, but fixed indices may avoid the NaN for good.
        is_lookup = name.startswith("Gather") and is_data(context, step.input(1))
        may_avoid = mark.first_use is None and not is_fill and not is_lookup
        return mark._replace(is_certain=False) if may_avoid else mark
    if name in _PLACES_VALUES and mark.first_use is None:
        return mark._replace(is_certain=False)
    is_opaque = bool(step.node.domain) and summary.size == 1
    may_drop = name in _MAY_DROP and (mark.first_use is None or bool(step.node.subgraphs))
    is_doubtful = is_opaque or may_drop or (name in COMPARISONS and mark.first_use is None)
    return _Mark(
        mark.source, mark.first_use or step, mark.is_certain and always_runs(step) and not is_doubtful
    )


def _tests_for_nan(step: Step) -> bool:
    return step.operator == "IsNaN" or (step.operator == "Equal" and step.input(0) is step.input(1))
