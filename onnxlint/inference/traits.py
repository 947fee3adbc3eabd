"""What an operator does with its inputs' values. `@operator` declares it, and analyses and rules ask."""

from enum import Flag, auto
from typing import NamedTuple


class Trait(Flag):
    """Combine them with `|`. A step is a combination if it has any one trait of it."""

    NONE = 0
    COPIES = auto()  # each element of the first input stays where it is, and keeps its value
    RESHAPES = auto()  # the same elements in the same order
    REARRANGES = auto()  # every element of the first input, in another order or repeated
    PICKS = auto()  # some elements of the first input
    JOINS = auto()  # the elements of all inputs
    PLACES = auto()  # puts the elements of one input among or in place of another's
    UNARY = auto()  # a function of each element of the first input
    BROADCASTS = auto()  # a function of the elements that broadcasting pairs
    COMPARES = auto()
    REDUCES = auto()
    LAYER = auto()  # mixes many values into each result, so that one NaN or infinity spoils them
    PRODUCT = auto()  # of matrices
    CONVOLVES = auto()
    POOLS = auto()  # with a sliding window
    RECURRENT = auto()
    SOFTMAX = auto()
    LOSS = auto()
    QUANTIZED = auto()  # has scales among its `Roles`
    BOUNDED = auto()  # its results lie within -1 and 1
    RECTIFIES = auto()  # +inf stays, and -inf gives way to something finite
    DISCRETE = auto()  # rounding in its input can change its result outright
    BREAKS_TIES = auto()  # which of several equal elements it picks is up to the kernel
    RANDOM = auto()
    READS_ONLY_SHAPE = auto()
    GIVES_INDICES = auto()  # or sizes: int64, whatever it reads
    GROWS = auto()  # its result can be large although its inputs are small
    STEERED = auto()  # float parameters can make it fail, as a scale or a ratio can
    TYPED_BY_ATTRIBUTE = auto()

    MOVES = COPIES | RESHAPES | REARRANGES
    ELEMENTWISE = COPIES | UNARY | BROADCASTS


Kind = Trait | str
"""Selects operators: by a trait, or by a name such as `Conv` or `com.microsoft.Attention`."""


class Scale(NamedTuple):
    position: int
    """Its index among the inputs."""
    data: int | None
    """The input whose codes it reads; None for the scale that the output is coded with."""
    has_zero_point: bool = True
    """Its zero point, if given, is the next input."""


class Roles(NamedTuple):
    """Where an operator keeps what was learned or calibrated."""

    weights: tuple[int, ...] = ()
    """The inputs that it mixes into its results, the main weight first."""
    bias: int | None = None
    scales: tuple[Scale, ...] = ()
    learned_attributes: tuple[str, ...] = ()


NO_ROLES = Roles()
UNARY_SCALES = (Scale(1, 0), Scale(3, None))
BINARY_SCALES = (Scale(1, 0), Scale(4, 3), Scale(6, None))
