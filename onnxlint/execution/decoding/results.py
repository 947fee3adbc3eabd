"""What came of decoding."""

from enum import StrEnum, auto
from typing import NamedTuple


class DecodingKind(StrEnum):
    AGREES = auto()
    DIFFERS = auto()  # with the cache, from without it
    UNLIKE = auto()  # from another decoder, before any cache is read
    FAILS = auto()  # only with the cache
    UNTRIED = auto()  # the models allow no verdict
    BROKEN = auto()  # it should have run, and the machine did not let it


class Decoding(NamedTuple):
    kind: DecodingKind
    text: str = ""
    """How the logits differ, what the runtime said, or why there is no verdict."""
    past: int = 0
    """The tokens that were in the cache."""
    looks_ahead: bool = False
    """Without the cache, the logits of a token change with the tokens after it."""
    is_quantized: bool = False
