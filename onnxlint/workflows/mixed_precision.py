"""Mends a float16 model that overflows, by keeping those regions in float32."""

from __future__ import annotations

import math
from typing import NamedTuple

from onnxlint.config.settings import Settings
from onnxlint.contract import Analysis
from onnxlint.engine.catalog import load_catalog
from onnxlint.errors import OnnxlintError
from onnxlint.execution.narrow.emulation import has_narrow_floats, inlined
from onnxlint.execution.narrow.widening import NARROW_TYPES, widen
from onnxlint.execution.options import RunOptions
from onnxlint.execution.precision.advice import advise
from onnxlint.execution.precision.bench import Bench, bench_for
from onnxlint.execution.precision.overflow import Culprit, harmful_overflow
from onnxlint.graph import Model
from onnxlint.inference import Scenario
from onnxlint.surgery.draft import Draft
from onnxlint.text import counted

OVERFLOW_RULE = "observed-float16-overflow"


class Mending(NamedTuple):
    draft: Draft
    lines: tuple[str, ...] = ()
    is_changed: bool = False
    overflow_remains: bool = False


def mend_overflow(draft: Draft, settings: Settings, options: RunOptions, *, unsafe: bool) -> Mending:
    """The draft stays as it is, and a mended one is a copy."""
    copy = Draft(inlined(draft.proto), draft.storage) if draft.proto.functions else draft.copy()
    analysis = _analysis(copy.view(), settings)
    if not has_narrow_floats(analysis.inference):
        return Mending(draft, ("the feed showed nothing to mend: the model has no float16 tensor",))
    with bench_for(analysis, options, as_if_converted=False) as bench:
        culprit = _first_overflow(bench)
        if culprit is None:
            return Mending(draft, ("no float16 overflow changes an output on the feed",))
        if not unsafe:
            return Mending(
                draft, (f"--unsafe would fix[{OVERFLOW_RULE}]: {_said(culprit)}",), overflow_remains=True
            )
        advice = advise(bench.probe, bench.feeds, lambda _: None)
    kept = {bench.probe.node_of(step) for step in advice.steps}
    lines = [
        f"fixed, unsafely[{OVERFLOW_RULE}]: keep {counted(len(kept), 'node')} in float32, as {_said(culprit)}"
    ]
    lines += ["  the model's functions were inlined for that"] if draft.proto.functions else []
    widen(copy.proto, analysis.inference, NARROW_TYPES, lambda step: step.node in kept)
    _require_no_overflow(copy.view(), settings, options)
    lines += [
        f"  `{name}` has cosine {cosine:.5f} with a run in float32; {_before(advice.all_narrow[name])}"
        for name, cosine in list(advice.with_kept.items())[:3]
    ]
    return Mending(copy, tuple(lines), is_changed=True)


def _require_no_overflow(mended: Model, settings: Settings, options: RunOptions) -> None:
    with bench_for(_analysis(mended, settings), options, as_if_converted=False) as bench:
        culprit = _first_overflow(bench)
    if culprit is not None:
        raise OnnxlintError(f"nothing was written: in the mended model, {_said(culprit)}")


def _first_overflow(bench: Bench) -> Culprit | None:
    return next(filter(None, (harmful_overflow(bench.probe, inputs) for inputs in bench.feeds)), None)


def _analysis(model: Model, settings: Settings) -> Analysis:
    """The feed sets the sizes."""
    values = settings.fitted(model).sizes.values
    return Analysis(model, load_catalog(settings.plugins).registry(settings), Scenario(values=values))


def _before(cosine: float) -> str:
    return "it had NaN, infinity or another shape" if math.isnan(cosine) else f"it had {cosine:.5f}"


def _said(culprit: Culprit) -> str:
    return f"`{culprit.node.label}` ({culprit.node.op_type}) reaches {culprit.value:,.6g}"
