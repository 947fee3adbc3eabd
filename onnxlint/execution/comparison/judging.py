"""The one comparison of a model's outputs with what they should be, whoever supplies that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.ordinary import Role, role_of
from onnxlint.execution.comparison import signal
from onnxlint.execution.comparison.differences import (
    Difference,
    Tolerance,
    difference,
    have_one_shape,
    is_float,
    is_quantized,
    tensors_in,
)
from onnxlint.execution.comparison.noise import RANDOM, Noise, Verdict
from onnxlint.execution.comparison.ties import Ties, close_call
from onnxlint.execution.inputs.arrays import type_name
from onnxlint.execution.options import RunOptions
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.graph.tensors import Array
from onnxlint.inference import Inference
from onnxlint.inference.traits import Trait

MADE_UP = "is quantized, and differs on made-up inputs, for which it was not calibrated; supply real ones with `--feed`"


class Standard(NamedTuple):
    """What counts as agreement."""

    tolerance: Tolerance
    floors: signal.Floors | None = None
    """Set for a lossy conversion, which is judged as a whole and not element by element."""
    is_quantized: bool = False

    @classmethod
    def between(cls, model: Inference, reference: Inference | None, options: RunOptions) -> Standard:
        """A `reference` that is no ONNX model is taken to be exact."""
        sides = [side for side in (model, reference) if side is not None]
        tolerance = max((Tolerance.of(side, options) for side in sides), key=lambda item: item.relative)
        own, other = floors_for(model), None if reference is None else floors_for(reference)
        given = options.min_cosine, options.min_snr, options.min_top1
        if given == (None, None, None) and (own == other or tolerance.is_given):
            return cls(tolerance, None, any(map(is_quantized, sides)))
        usual = min(filter(None, (own, other)), default=signal.QUANTIZED)
        cosine, snr, top1 = (
            default if floor is None else floor for floor, default in zip(given, usual, strict=False)
        )
        if options.min_cosine is not None and options.min_snr is None:
            # Whoever accepts a cosine accepts the noise that comes with it.
            snr = min(snr, signal.snr_at(cosine))
        elif options.min_snr is not None and options.min_cosine is None:
            cosine = min(cosine, signal.cosine_at(snr))
        floors = signal.Floors(cosine, snr, top1, usual.fewest_samples if options.min_top1 is None else 1)
        return cls(tolerance, floors, any(map(is_quantized, sides)))

    def difference(self, actual: Any, reference: Any) -> Difference | None:
        """At a glance: without asking whether noise or a tie explains it."""
        left, right = list(tensors_in(actual)), list(tensors_in(reference))
        if self.floors is None or [a.shape for a in left] != [b.shape for b in right]:
            return difference(actual, reference, self.tolerance)
        for pair in zip(left, right, strict=True):
            kept = signal.signal_of(*pair) if all(map(is_float, pair)) else None
            if kept is not None and not (kept.cosine >= self.floors.cosine and kept.snr >= self.floors.snr):
                floors = f"{self.floors.cosine:g} and {self.floors.snr:g} dB"
                return Difference(f"keeps too little of the signal: {kept}, below {floors}", 1.0)
        return None


class Pair(NamedTuple):
    run: Run
    """The side that can be run again, to measure noise and to look for ties."""
    actual: Values
    reference: Values
    is_real: bool
    """The user supplied its inputs."""


class Judged(NamedTuple):
    verdict: Verdict
    pair: Pair


def is_real(run: Run) -> bool:
    return bool(run.trial.supplied) and all(
        name in run.trial.supplied or name in run.trial.switches or role_of(name, None) for name in run.inputs
    )


def judged(session: Session, pairs: Sequence[Pair], standard: Standard) -> dict[str, Judged]:
    """For each output that both sides have: the first difference, or else agreement if any pair could be compared."""
    results: dict[str, Judged] = {}
    for pair in pairs:
        noise, ties = (
            Noise(session, pair.run, standard.tolerance),
            Ties(session, pair.run, standard.tolerance),
        )
        for name in (name for name in pair.reference if name in pair.actual):
            known = results.get(name)
            if known is None or not known.verdict.difference:
                verdict = _verdict(name, pair, standard, noise, ties)
                if known is None or _outweighs(Judged(verdict, pair), known):
                    results[name] = Judged(verdict, pair)
    for name, (verdict, _) in results.items():
        if standard.floors and not verdict.difference:
            results[name] = _by_predictions(session, name, pairs, standard) or results[name]
    return results


def _outweighs(new: Judged, known: Judged) -> bool:
    """Only real inputs settle what a quantized model does on made-up ones."""
    if new.verdict.incomparable is MADE_UP:
        return not known.pair.is_real
    is_settled = known.verdict.incomparable is not MADE_UP or new.pair.is_real or bool(new.verdict.difference)
    return is_settled and not new.verdict.incomparable


def lowest_signals(pairs: Sequence[Pair]) -> dict[str, signal.Signal]:
    lowest: dict[str, signal.Signal] = {}
    for pair in pairs:
        measured = (
            (name, signal.lowest_signal(*comparable(name, pair)))
            for name in pair.reference
            if name in pair.actual
        )
        signal.keep_lowest(lowest, ((name, kept) for name, kept in measured if kept))
    return lowest


def comparable(name: str, pair: Pair) -> tuple[Any, Any]:
    """Both values of an output, equal at the positions that a mask marks as padding, which mean nothing."""
    actual, reference = pair.actual[name], pair.reference[name]
    if not have_one_shape(actual, reference):
        return actual, reference
    padding = _padding_of(name, pair.run, actual.shape)
    if not pair.is_real and is_float(reference):
        # Where made-up inputs leave the reference without an answer, there is none to miss.
        padding = padding | ~np.isfinite(reference)
    return (
        np.where(padding, reference.astype(actual.dtype), actual) if np.any(padding) else actual
    ), reference


def _verdict(name: str, pair: Pair, standard: Standard, noise: Noise, ties: Ties) -> Verdict:
    actual, reference = comparable(name, pair)
    found = standard.difference(actual, reference)
    if found is None:
        return Verdict()
    if standard.floors is None:
        verdict = noise.judge(name, actual, reference)
    elif noise.is_random(name):
        verdict = Verdict(incomparable=RANDOM)
    else:
        verdict = Verdict(found)
    # Another shape, or a NaN, is no matter of calibration.
    if standard.is_quantized and not pair.is_real and verdict.difference and found.largest != math.inf:
        return Verdict(incomparable=MADE_UP)
    if verdict.difference and (step := ties.behind(name, actual, reference)):
        return Verdict(incomparable=close_call(step))
    return verdict


def _by_predictions(session: Session, name: str, pairs: Sequence[Pair], standard: Standard) -> Judged | None:
    counted = [
        pair
        for pair in pairs
        if (pair.is_real or not standard.is_quantized) and name in pair.actual and name in pair.reference
    ]
    hits: list[bool] = []
    is_unlike = False
    for pair in counted:
        actual, reference = comparable(name, pair)
        if have_one_shape(actual, reference):
            left, right = (signal.predictions(_best_of(session, name, side)) for side in (actual, reference))
            hits += [] if left is None or right is None else (left == right).tolist()
            is_unlike = is_unlike or signal.ranks_otherwise(actual, reference)
    assert standard.floors is not None
    # Among few samples, a prediction may change by chance, unless its scores are unlike altogether.
    if (
        len(hits) < (1 if is_unlike else standard.floors.fewest_samples)
        or np.mean(hits) >= standard.floors.top1
    ):
        return None
    pair = counted[0]
    if step := Ties(session, pair.run, standard.tolerance).behind(name, *comparable(name, pair)):
        return Judged(Verdict(incomparable=close_call(step)), pair)
    text = f"agrees in {sum(hits):,} of {len(hits):,} top-1 predictions, below {standard.floors.top1:.0%}"
    return Judged(Verdict(Difference(text, 1.0)), pair)


def _best_of(session: Session, name: str, output: Array) -> Array:
    """Of a TopK's indices only the first are predictions; rounding shuffles the tail."""
    inference = session.analysis.inference
    facts = inference.main.facts.get(name)
    source = facts and DataFlow(inference).source_of(facts, Trait.COPIES)
    step = source and source.step
    if step and step.is_a("TopK") and source is step.output(1) and output.size:
        return output.take([0], step.attributes.get("axis", -1))
    return output


def floors_for(inference: Inference) -> signal.Floors | None:
    types = {facts.dtype or "" for step in inference.steps for facts in step.outputs}
    if is_quantized(inference) or any(dtype.startswith(("float8", "float4")) for dtype in types):
        return signal.QUANTIZED
    return signal.BFLOAT16 if "bfloat16" in types else signal.FLOAT16 if "float16" in types else None


def _padding_of(name: str, run: Run, shape: tuple[int, ...]) -> Any:
    facts = run.trial.analysis.unrestricted.inference.main.facts.get(name)
    declared = (
        facts.shape if facts and facts.shape and len(facts.shape) == len(shape) else (None,) * len(shape)
    )
    inputs = run.trial.analysis.unrestricted.inference.inputs
    for source, mask in run.inputs.items():
        role = role_of(source, type_name(mask)) if isinstance(mask, np.ndarray) and mask.ndim == 2 else None
        if (
            role not in (Role.MASK, Role.PADDING_MASK)
            or shape[:1] != mask.shape[:1]
            or not np.isin(mask, (0, 1)).all()
        ):
            continue
        is_dynamic = not isinstance((inputs.shapes.get(source) or (0,))[-1], int)
        # A decoder's new tokens are the last that its mask covers.
        lengths = {
            size[1] for size in run.trial.shapes.values() if len(size) == 2 and size[1] <= mask.shape[1]
        }
        for axis in range(1, len(shape)):
            if shape[axis] in lengths and not (is_dynamic and isinstance(declared[axis], int)):
                padded = (mask == (role == Role.PADDING_MASK))[:, mask.shape[1] - shape[axis] :]
                return np.expand_dims(padded, [other for other in range(1, len(shape)) if other != axis])
    return False
