"""Ways through the control flow that sizes do not decide."""

from collections.abc import Hashable, Sequence

from onnxlint.inference.facts import Choice

Way = tuple[Hashable, ...]


def way_of(choices: tuple[Choice, ...]) -> Way:
    """Two `If` nodes on one input go the same way."""
    return tuple(choice.switch or (choice.node, choice.taken) for choice in choices)


def fails_every_way(failing: Sequence[tuple[Choice, ...]], way: Way = ()) -> bool:
    """Whether every way through control flow that starts with `way` meets one of the failing ones."""
    below = [choices for choices in failing if way_of(choices)[: len(way)] == way]
    if any(len(choices) == len(way) for choices in below):
        return True
    forks: dict[object, set[Way]] = {}
    for choices in below:
        choice = choices[len(way)]
        forks.setdefault(choice.switch[0] if choice.switch else choice.node, set()).add(
            way_of(choices[: len(way) + 1])
        )
    return any(
        len(sides) == 2 and all(fails_every_way(below, side) for side in sides) for sides in forks.values()
    )
