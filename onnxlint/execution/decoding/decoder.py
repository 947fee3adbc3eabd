"""Calls one decoder as a generation loop would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxlint.contract import Analysis
from onnxlint.execution.decoding.signature import Lengths, Purpose, Signature, cache_slot
from onnxlint.execution.inputs.arrays import numpy_type
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Run, Session
from onnxlint.graph.tensors import Array
from onnxlint.text import quoted

Cache = Mapping[str, Array]
"""By slot."""


class NoVerdict(Exception):
    """The models are not of a kind that can be compared. The message says why."""


class Decoder:
    def __init__(self, analysis: Analysis, runner: Runner, provider: str) -> None:
        self.signature = signature = Signature(analysis.inference, analysis.contract)
        self.name = analysis.model.path.name if analysis.model.path else "the decoder"
        if unknown := signature.named(Purpose.UNKNOWN):
            raise NoVerdict(f"it is not known what a generation loop feeds to {quoted(unknown)}")
        if signature.text is None or signature.logits is None:
            raise NoVerdict(f"`{self.name}` does not take `input_ids` and give `logits`")
        self.text, self.logits = signature.text, signature.logits
        # TF32 alone would part the two ways of decoding by more than float32 may differ.
        self.session = Session(analysis, runner).strictly()
        self._provider = provider

    def made_up(self, lengths: Lengths) -> dict[str, Any]:
        return inputs_for(self._trial(lengths, {}))

    def call(self, text: Array, source: Array | None, cache: Cache | None = None, past: int = 0) -> Run:
        """`text` holds the new tokens, and `cache` what is known of the `past` ones before them."""
        signature = self.signature
        lengths = Lengths(text.shape[1], past, None if source is None else source.shape[1])
        shapes = self._trial(lengths, {}).shapes
        if shapes[self.text][1:2] != text.shape[1:2]:
            raise NoVerdict(f"`{self.name}` takes a fixed number of tokens")
        supplied = {}
        for name, purpose in signature.purposes.items():
            dtype = numpy_type(signature.inputs[name].dtype or "float32")
            if name == self.text:
                supplied[name] = text.astype(dtype)
            elif purpose == Purpose.SOURCE and source is not None:
                supplied[name] = source.astype(dtype)
            elif name in signature.pasts and cache is not None:
                if (slot := cache_slot(name)) is None or slot not in cache:
                    raise NoVerdict(f"no output gives `{name}`")
                supplied[name] = cache[slot]
            elif purpose == Purpose.POSITIONS:
                if shapes[name][-1] != lengths.new:
                    raise NoVerdict(f"`{name}` takes a fixed number of positions")
                positions = np.arange(past, past + lengths.new)
                supplied[name] = np.broadcast_to(positions, shapes[name]).astype(dtype)
            elif purpose == Purpose.KEPT_LOGITS:
                supplied[name] = np.ones(shapes[name], dtype)
            elif purpose == Purpose.SEGMENTS or name in signature.pasts:
                supplied[name] = np.zeros(shapes[name], dtype)
        trial = self._trial(lengths, supplied)
        return self.session.run(trial, self._provider, inputs_for(trial))

    def cache_after(self, run: Run, before: Cache | None = None) -> Cache:
        given = {slot: run.outputs[name] for slot, name in self.signature.presents.items()}
        # A merged decoder gives placeholders for the encoder's cache once it reads it.
        kept = map(cache_slot, self.signature.named(Purpose.SOURCE_CACHE))
        return given | {slot: before[slot] for slot in kept if before and slot is not None and slot in before}

    def _trial(self, lengths: Lengths, supplied: Mapping[str, Array]) -> Trial:
        call = self.signature.call(lengths)
        if call is None:
            raise NoVerdict(f"an input of `{self.name}` has no declared shape")
        shapes = {**call.shapes, **{name: value.shape for name, value in supplied.items()}}
        return Trial("given", shapes, call.values, supplied, self.session.analysis)
