"""All that one run of inference collects, and the target that it collects it for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

from onnxlint import limits
from onnxlint.graph import Node
from onnxlint.inference.dialect import Departure, Loader
from onnxlint.inference.dims import Dim, Expr, Symbol, SymbolKind, of_atom
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.requirements import Assumption, Gap, Requirement


class Mark(NamedTuple):
    """How long each list was."""

    steps: int
    requirements: int
    assumptions: int
    gaps: int


class Count(NamedTuple):
    """A size that says how many things a node finds in the data, such as boxes or true elements."""

    size: Dim
    step: Step
    searched: Facts
    fewest: int
    """The fewest that it finds, unless it is given nothing to search."""


class Ledger:
    def __init__(
        self,
        taken_names: Container[str],
        departures: frozenset[Departure],
        providers: tuple[str, ...],
        loader: Loader,
        given_counts: Mapping[Node, int],
        release: tuple[int, ...] = (),
    ) -> None:
        self.release = release
        self.providers = providers
        self.departures = departures
        self.loader = loader
        self.steps: list[Step] = []
        self.requirements: list[Requirement] = []
        self.assumptions: list[Assumption] = []
        self.gaps: list[Gap] = []
        self.cut_short: set[Step] = set()
        """The steps whose shape function lacked a fact, perhaps before it had stated all that they need."""
        self.switches: dict[Symbol, str] = {}
        """The boolean inputs, by the symbol that stands for their value."""
        self.symbol_sources: dict[str, Step | None] = {}
        self.shared_sizes: dict[Hashable, Dim] = {}
        self.counts: dict[Dim, Count] = {}
        self.given_counts = given_counts
        self.misreading: str | None = None
        """Set once a kernel has given another size than the loader works out: how to make them agree."""
        self._unrolled = 0
        self._taken = taken_names
        self._counts = Counter[str]()

    def symbol(
        self, stem: str, kind: SymbolKind, step: Step | None, lower: int | None = 0, upper: Dim | None = None
    ) -> Expr:
        """A size that no other expression describes."""
        stem = re.sub(r"^(?=\d)|\W", "_", stem[:40].lower(), flags=re.ASCII)
        name = ""
        while not name or name in self._taken or name in self.symbol_sources:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self.symbol_sources[name] = step
        return of_atom(Symbol(name, kind, lower, upper))

    def go_on_from(self, other: Ledger, forgetting: Container[Dim] = ()) -> None:
        """For a run that reads another's facts, so that its new sizes need other names."""
        self._counts = other._counts.copy()
        self.switches = dict(other.switches)
        self.shared_sizes = {key: size for key, size in other.shared_sizes.items() if size not in forgetting}

    def mark(self) -> Mark:
        return Mark(len(self.steps), len(self.requirements), len(self.assumptions), len(self.gaps))

    def requirements_since(self, mark: Mark) -> list[Requirement]:
        return self.requirements[mark.requirements :]

    def may_unroll(self, steps: int) -> bool:
        """Spends these steps on one more iteration of a loop, if as many are left."""
        self._unrolled += steps + 1
        return self._unrolled <= limits.UNROLLED_STEPS

    def roll_back(self, mark: Mark) -> None:
        """Forget a trial pass over a loop body."""
        del (
            self.steps[mark.steps :],
            self.requirements[mark.requirements :],
            self.assumptions[mark.assumptions :],
            self.gaps[mark.gaps :],
        )
