"""Holds the logits of decoding with a cache against those of reading the whole text again."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxlint.contract import Analysis
from onnxlint.contract.values import value_limits
from onnxlint.execution.comparison.differences import Difference, is_quantized
from onnxlint.execution.comparison.judging import Pair, Standard, judged
from onnxlint.execution.decoding.decoder import Decoder, NoVerdict
from onnxlint.execution.decoding.results import Decoding, DecodingKind
from onnxlint.execution.decoding.signature import Lengths, Purpose
from onnxlint.execution.failures import gist
from onnxlint.execution.inputs.feeds import checked_feeds
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.observations import FailureKind, provider_name
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, RuntimeFailure
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Run, Session
from onnxlint.graph.tensors import Array

_PROMPT = 3
_STEPS = 4


def decode(
    first: Analysis, later: Analysis, encoder: Analysis | None, plain: Analysis | None, options: RunOptions
) -> Decoding:
    """`first` reads the prompt, and `later`, which may be the same model, each token after it.

    `plain` is another decoder that should give the logits of `first`.
    """
    if options.provider == "tensorrt":
        return Decoding(DecodingKind.UNTRIED, "TensorRT only builds the models; decode with `--run cpu`")
    for provider in ("cuda", "cpu") if options.provider == "auto" else (options.provider,):
        try:
            with Runner(options) as runner:
                return _Comparison(first, later, runner, provider, options).carry_out(encoder, plain)
        except BrokenEnvironment as problem:
            reason = f"cannot run on {provider_name(provider)}: {problem}"
        except CannotRun as problem:
            return Decoding(DecodingKind.BROKEN, str(problem))
        except NoVerdict as problem:
            return Decoding(DecodingKind.UNTRIED, str(problem))
        except RuntimeFailure as failure:
            # A model that does not load or run at all has that in its own report.
            is_the_models = failure.kind in (FailureKind.ERROR, FailureKind.CRASH)
            return Decoding(
                DecodingKind.UNTRIED if is_the_models else DecodingKind.BROKEN,
                f"onnxruntime failed in a run without the cache: {gist(failure.text)}",
            )
    return Decoding(DecodingKind.BROKEN, reason)


class _Comparison:
    def __init__(
        self, first: Analysis, later: Analysis, runner: Runner, provider: str, options: RunOptions
    ) -> None:
        self._runner, self._provider, self._options = runner, provider, options
        self._first = Decoder(first, runner, provider)
        self._later = self._first if later is first else Decoder(later, runner, provider)
        self._is_real = False

    def carry_out(self, encoder: Analysis | None, plain: Analysis | None) -> Decoding:
        first, later = self._first, self._later
        signature = later.signature
        if all(signature.length_axis(name) is None for name in signature.named(Purpose.CACHE)):
            raise NoVerdict("the cache has a fixed size, and it is not known how a caller fills it")
        if first.signature.purposes[first.text] != signature.purposes[later.text]:
            raise NoVerdict("one decoder takes tokens, and the other embeddings")
        text, source = self._text(), self._source(encoder)
        prompt = min(_PROMPT, text.shape[1] - 1)
        # The runner holds one session, so each model does all of its work in one go.
        uncached = [first.call(text[:, :end], source) for end in range(prompt, text.shape[1] + 1)]
        cache = first.cache_after(uncached[0])
        self._runner.load(later.session.program, self._provider)
        doubt = None
        for past, whole in enumerate(uncached[1:], prompt):
            try:
                run = later.call(text[:, past : past + 1], source, cache, past)
            except RuntimeFailure as failure:
                if failure.kind in (FailureKind.MEMORY, FailureKind.HANG):
                    raise CannotRun(f"onnxruntime failed while decoding: {gist(failure.text)}") from failure
                return Decoding(DecodingKind.FAILS, gist(failure.text), past)
            cache = later.cache_after(run, cache)
            try:
                found = self._difference(later, run, whole)
            except NoVerdict as problem:
                # A later step may still fail outright.
                doubt = problem
                continue
            if found:
                return self._outcome(DecodingKind.DIFFERS, found, past, self._looks_ahead(uncached))
        if doubt:
            raise doubt
        if plain is not None:
            other = Decoder(plain, self._runner, self._provider)
            if found := self._difference(other, other.call(text, source), uncached[-1]):
                return self._outcome(DecodingKind.UNLIKE, found)
        return Decoding(DecodingKind.AGREES)

    def _text(self) -> Array:
        """The start of the first sample that the user fed, or else made-up tokens that both decoders have."""
        first, later, length = self._first, self._later, _PROMPT + _STEPS
        text: Array = first.made_up(Lengths(length))[first.text]
        if text.ndim < 2 or text.shape[1] != length:
            raise NoVerdict(f"`{first.name}` takes a fixed number of tokens")
        fed = checked_feeds(first.session.model.graph, self._options.feed)[0].inputs.get(first.text)
        if fed is not None and fed.ndim == text.ndim and fed.shape[0] >= len(text) and fed.shape[1] > 1:
            self._is_real = True
            return np.asarray(fed[: len(text), :length])
        limit = value_limits(later.session.analysis.inference).get(later.text)
        return text if limit is None or limit.below < 1 else text % limit.below

    def _source(self, encoder: Analysis | None) -> Array | None:
        names = self._first.signature.named(Purpose.SOURCE)
        if not names:
            return None
        made_up: Array = self._first.made_up(Lengths(1))[names[0]]
        shapes = None if encoder is None else encoder.contract.valid_shapes()
        if encoder is None or shapes is None:
            return made_up
        trial = Trial("given", shapes, {}, {}, encoder)
        outputs = Session(encoder, self._runner).run(trial, self._provider, inputs_for(trial)).outputs
        given = outputs.get(names[0], outputs.get("last_hidden_state"))
        # An encoder that does not fit is a fault of its own, which must not hide one in the cache.
        declared = self._first.signature.inputs[names[0]].shape or ()
        if not isinstance(given, np.ndarray) or given.ndim != made_up.ndim or made_up.ndim != 3:
            return made_up
        axes = (0, 1, 2) if isinstance(declared[1], int) else (0, 2)
        return given if all(given.shape[axis] == made_up.shape[axis] for axis in axes) else made_up

    def _difference(self, decoder: Decoder, run: Run, whole: Run) -> Difference | None:
        name = decoder.logits
        actual, reference = _last(run.outputs[name]), _last(whole.outputs[self._first.logits])
        pair = Pair(run, {name: actual}, {name: reference}, self._is_real)
        verdict = judged(decoder.session, [pair], self._standard(decoder))[name].verdict
        if verdict.incomparable:
            raise NoVerdict(f"`{name}` {verdict.incomparable}")
        return verdict.difference

    def _standard(self, decoder: Decoder) -> Standard:
        """The two ways round differently at every node, so a lossy model is held to the floors of its kind."""
        sides = (side.session.analysis.inference for side in (decoder, self._first))
        standards = [Standard.between(side, None, self._options) for side in sides]
        widest = max(standards, key=lambda item: (item.is_quantized, item.tolerance.relative))
        # Whether the few tokens here keep their rank is chance.
        return widest._replace(floors=widest.floors and widest.floors._replace(top1=0))

    def _looks_ahead(self, uncached: Sequence[Run]) -> bool:
        short, long = (run.outputs[self._first.logits] for run in (uncached[0], uncached[-1]))
        if short.ndim != 3 or short.shape[1] == long.shape[1]:
            return False
        return self._standard(self._first).difference(short, long[:, : short.shape[1]]) is not None

    def _outcome(
        self, kind: DecodingKind, found: Difference, past: int = 0, looks_ahead: bool = False
    ) -> Decoding:
        sides = (side.session.analysis.inference for side in (self._first, self._later))
        return Decoding(kind, found.text, past, looks_ahead, any(map(is_quantized, sides)))


def _last(logits: Array) -> Array:
    return logits[:, -1] if logits.ndim == 3 else logits
