"""Paths through the branches that input sizes do not decide, such as "`use_cache` is true"."""

from collections.abc import Hashable, Sequence

from onnxlint.inference.facts import Choice

BranchPath = tuple[Hashable, ...]


def path_of(choices: tuple[Choice, ...]) -> BranchPath:
    """Two `If` nodes on one input go the same path."""
    return tuple(choice.switch or (choice.node, choice.taken) for choice in choices)


def fails_on_every_path(failing: Sequence[tuple[Choice, ...]], path: BranchPath = ()) -> bool:
    """Whether every path through control flow that starts with `path` meets one of the failing ones."""
    below = [choices for choices in failing if path_of(choices)[: len(path)] == path]
    if any(len(choices) == len(path) for choices in below):
        return True
    forks: dict[object, set[BranchPath]] = {}
    for choices in below:
        choice = choices[len(path)]
        forks.setdefault(choice.switch[0] if choice.switch else choice.node, set()).add(
            path_of(choices[: len(path) + 1])
        )
    return any(
        len(sides) == 2 and all(fails_on_every_path(below, side) for side in sides)
        for sides in forks.values()
    )
