"""What the inputs and outputs of a language model are for, by the names that exporters give them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from onnxlint.contract import Contract, Witness
from onnxlint.dataflow.ordinary import Role, role_of
from onnxlint.graph import ValueInfo
from onnxlint.inference import Inference
from onnxlint.inference.inputs import is_batch_name

_SIDE_OF_CACHE = re.compile(r"^(past|present)(_key_values)?(?=[._]|$)")
_OF_THE_SOURCE = re.compile(r"encoder|cross")
_LENGTH = re.compile(r"seq|len|past")


class Purpose(StrEnum):
    TOKENS = auto()
    EMBEDDINGS = auto()  # in place of tokens
    SEGMENTS = auto()
    POSITIONS = auto()
    MASK = auto()  # over the cache and the new tokens
    CACHE = auto()
    SOURCE = auto()  # what the encoder gave
    SOURCE_MASK = auto()
    SOURCE_CACHE = auto()  # computed once, from the source
    SWITCH = auto()  # true makes a merged decoder read its cache
    KEPT_LOGITS = auto()
    UNKNOWN = auto()


_NAMED = {
    "input_ids": Purpose.TOKENS,
    "decoder_input_ids": Purpose.TOKENS,
    "inputs_embeds": Purpose.EMBEDDINGS,
    "token_type_ids": Purpose.SEGMENTS,
    "encoder_hidden_states": Purpose.SOURCE,
    "use_cache_branch": Purpose.SWITCH,
    "num_logits_to_keep": Purpose.KEPT_LOGITS,
    "logits_to_keep": Purpose.KEPT_LOGITS,
}


class Lengths(NamedTuple):
    """Of one call."""

    new: int
    past: int = 0
    source: int | None = None
    """By default, any that works."""


def cache_slot(name: str) -> str | None:
    """Equal for `past_key_values.0.key` and `present.0.key`."""
    found = _SIDE_OF_CACHE.match(name)
    return name[found.end() :].replace("_", ".") if found else None


def _is_of_source(name: str) -> bool:
    return bool(_OF_THE_SOURCE.search(name))


class Signature:
    def __init__(self, inference: Inference, contract: Contract) -> None:
        self.inputs = inference.inputs.infos
        self._contract = contract
        outputs = [info.name for info in inference.model.graph.outputs]
        self.logits = "logits" if "logits" in outputs else None
        self.presents = {
            slot: name
            for name in outputs
            if name.startswith("present") and (slot := cache_slot(name)) is not None
        }
        """The outputs that hold a cache, by slot."""
        self.own_presents = [name for name in self.presents.values() if not _is_of_source(name)]
        """Those that grow with the decoder's own tokens."""
        self.purposes = {name: self._purpose(info) for name, info in self.inputs.items()}
        self.text = next(iter(self.named(Purpose.TOKENS) or self.named(Purpose.EMBEDDINGS)), None)
        """The input that takes the new tokens."""
        # A forecaster's `past_values` are no cache.
        self.pasts = self.named(Purpose.CACHE, Purpose.SOURCE_CACHE) if self.text else []

    def named(self, *purposes: Purpose) -> list[str]:
        return [name for name, purpose in self.purposes.items() if purpose in purposes]

    def present_for(self, past: str) -> str | None:
        slot = cache_slot(past)
        return None if slot is None else self.presents.get(slot)

    def length_axis(self, name: str) -> int | None:
        """The dynamic axis along which an input holds tokens."""
        shape, purpose = self.inputs[name].shape or (), self.purposes[name]
        if purpose in (Purpose.CACHE, Purpose.SOURCE_CACHE):
            return _length_of_cache(shape)
        if purpose in (Purpose.SWITCH, Purpose.KEPT_LOGITS, Purpose.UNKNOWN):
            return None
        axis = len(shape) - (2 if purpose in (Purpose.EMBEDDINGS, Purpose.SOURCE) else 1)
        return axis if axis >= 0 and not isinstance(shape[axis], int) else None

    def call(self, lengths: Lengths) -> Witness | None:
        """The inputs of a call with one sample, less those of unknown purpose. A fixed axis keeps its size."""
        known = [name for name, purpose in self.purposes.items() if purpose != Purpose.UNKNOWN]
        if any(self.inputs[name].shape is None for name in known):
            return None
        sizes: Mapping[Purpose, int | None] = {
            Purpose.CACHE: lengths.past,
            Purpose.MASK: lengths.past + lengths.new,
            Purpose.SOURCE: lengths.source,
            Purpose.SOURCE_MASK: lengths.source,
            Purpose.SOURCE_CACHE: lengths.source,
        }
        working = self._contract.shapes_at(self._contract.find(True) or self._contract.natural)
        shapes = {}
        for name in known:
            shape, axis = list(working[name]), self.length_axis(name)
            if axis is not None and (size := sizes.get(self.purposes[name], lengths.new)) is not None:
                shape[axis] = size
            shapes[name] = tuple(shape)
        return Witness(shapes, dict.fromkeys(self.named(Purpose.SWITCH), lengths.past > 0))

    def _purpose(self, info: ValueInfo) -> Purpose:
        name, shape = info.name, info.shape or ()
        is_whole_model = "decoder_input_ids" in self.inputs
        if name in _NAMED:
            return Purpose.UNKNOWN if is_whole_model and name == "input_ids" else _NAMED[name]
        if name.startswith("past") and cache_slot(name) is not None and len(shape) > 2:
            return Purpose.SOURCE_CACHE if _is_of_source(name) else Purpose.CACHE
        role = role_of(name, info.dtype)
        if role == Role.MASK and len(shape) == 2 and name.endswith("attention_mask"):
            is_decoders = name.startswith("decoder_") or not is_whole_model
            covers_source = "encoder_hidden_states" in self.inputs and _is_of_source(str(shape[1]))
            is_own = is_decoders and not covers_source and not _is_of_source(name)
            return Purpose.MASK if is_own else Purpose.SOURCE_MASK
        return Purpose.POSITIONS if role == Role.POSITIONS and shape else Purpose.UNKNOWN


def _length_of_cache(shape: tuple[int | str | None, ...]) -> int | None:
    dynamic = [
        axis
        for axis, dim in enumerate(shape)
        if axis and not isinstance(dim, int) and not is_batch_name(dim or "")
    ]
    likely = [axis for axis in dynamic if _LENGTH.search(str(shape[axis]))] or dynamic
    return len(shape) - 2 if len(shape) - 2 in likely else next(iter(likely), None)
