"""What a shape function sees of its node, and how it states what the node needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from onnxlint import limits
from onnxlint.graph import Graph
from onnxlint.inference import conditions
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.conditions import Condition, all_of
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Expr, Shape, SymbolKind, has_symbols, symbols_of
from onnxlint.inference.facts import DECLARED, Choice, Doubt, DoubtKind, Facts, Step, Value
from onnxlint.inference.ledger import Count, Ledger
from onnxlint.inference.origins import Origin, OriginKind, origin_of, traced
from onnxlint.inference.requirements import Assumption, Requirement

SubgraphRunner = Callable[["Call", Graph, Sequence[Facts], Condition, Choice | None], list[Facts]]


class Unknown(Exception):
    """Ends a shape function that lacks what it needs. Its outputs are unknown, and that is no fault."""


class Failed(Exception):
    """Ends a shape function whose requirement is violated."""


class LimitReached(Exception):
    """The model asks for more work than `limits` allows."""


class Call:
    """Methods that need something unknown end the shape function, so it can read like the specification."""

    __slots__ = ("_run_subgraph", "bounds", "doubts", "dtypes", "inputs", "ledger", "node", "opset", "step")

    def __init__(
        self,
        step: Step,
        bounds: Bounds,
        doubts: frozenset[Doubt],
        ledger: Ledger,
        run_subgraph: SubgraphRunner,
    ) -> None:
        self.step = step
        self.node = step.node
        self.opset = step.opset
        self.inputs = step.inputs
        self.bounds = bounds
        self.doubts = doubts
        self.ledger = ledger
        self.dtypes: dict[int, str | None] = {}
        """Output types by index, where the schema leaves them open. They hold even if no shape does."""
        self._run_subgraph = run_subgraph

    # Attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.step.attributes.get(name, default)

    def int_attribute(self, name: str, default: int | None = None) -> int:
        value = self.step.attributes.get(name, default)
        if not isinstance(value, int):
            raise Unknown
        return value

    def ints_attribute(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        value = self.step.attributes.get(name, default)
        if not isinstance(value, list | tuple) or not all(isinstance(item, int) for item in value):
            raise Unknown
        return tuple(value)

    # Inputs

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Facts:
        return self.step.input(index)

    def shape(self, index: int, rank: int | None = None, kind: str = "rank-mismatch") -> Shape:
        """An input's shape. With `rank`, that rank is required, and taken for granted if unknown."""
        shape = self.input(index).shape
        if shape is None:
            if rank is None or rank > limits.RANK:
                raise Unknown
            return self.unknown_shape(rank)
        if rank is not None and len(shape) != rank:
            template = "input {index} of {op} has rank {found}, but must have rank {expected}"
            self.fail(kind, template, index=index, found=len(shape), expected=rank)
        return shape

    def shape_of_rank_at_least(self, index: int, rank: int) -> Shape:
        shape = self.shape(index)
        if len(shape) < rank:
            template = "input {index} of {op} has rank {found}, but must have at least rank {expected}"
            self.fail("rank-mismatch", template, index=index, found=len(shape), expected=rank)
        return shape

    def values(self, index: int) -> tuple[Value, ...] | None:
        return self.input(index).values

    def sizes(self, index: int) -> tuple[Dim, ...]:
        """The contents of an integer input; where only their number is known, unknown integers."""
        facts = self.input(index)
        if facts.values is not None:
            return tuple(v if isinstance(v, int | Expr) else self.unknown_integer() for v in facts.values)
        stored, count = facts.stored, facts.static_size
        is_readable = stored is not None and stored.size <= limits.INDEX_ELEMENTS and not stored.problem
        if stored is not None and is_readable and "int" in (stored.dtype or ""):
            return tuple(stored.array().reshape(-1).tolist())
        if count is None or count > limits.FOLDED_ELEMENTS:
            raise Unknown
        return tuple(self.unknown_integer() for _ in range(count))

    def scalar(self, index: int) -> Dim:
        """The one integer in an input."""
        values = self.values(index)
        if values is not None and len(values) == 1 and isinstance(values[0], int | Expr):
            return values[0]
        return self.unknown_integer()

    def ints(self, index: int) -> tuple[int, ...]:
        """The contents of an integer input, all of which must be known numbers."""
        return tuple(map(self.number, self.sizes(index)))

    def number(self, dim: Dim) -> int:
        """A size that must be a known number."""
        value = self.bounds.constant(dim)
        if value is None:
            raise Unknown
        return value

    def optional_ints(self, name: str, index: int) -> tuple[int, ...] | None:
        """A list that older opsets hold in an attribute and newer ones in an input."""
        if name in self.step.attributes:
            return self.ints_attribute(name)
        return self.ints(index) if self.has(index) else None

    # The target

    @property
    def providers(self) -> tuple[str, ...]:
        return self.ledger.providers

    def departs(self, departure: Departure) -> bool:
        return departure in self.ledger.departures

    def loader_knows_rank(self, index: int) -> bool:
        return self.ledger.loader.knows_rank(self.step, index)

    def loader_knows_value(self, index: int) -> bool:
        return self.ledger.loader.knows_value(self.input(index))

    def part_from_loader(self, remedy: str) -> None:
        """Say that the kernel gives another size here than the loader works out, and how to make them agree."""
        self.ledger.misreading = f"at `{self.node.label}`, {remedy}"

    # Requirements

    def require(
        self, condition: Condition, kind: str, template: str, *, advisory: bool = False, **operands: Any
    ) -> None:
        """State what the node needs. `template` says what is wrong otherwise; `{op}` is the operator."""
        condition = self.bounds.simplify(condition)
        if condition is True:
            return
        self.record(condition, kind, template, operands, advisory=advisory)
        if advisory:
            return
        if condition is False:
            raise Failed
        self.bounds.learn(condition, equalities=False)

    def fail(self, kind: str, template: str, *, at_load: bool = False, **operands: Any) -> NoReturn:
        """Report a requirement that no size can meet."""
        self.record(False, kind, template, operands, at_load=at_load)
        raise Failed

    def record(
        self,
        condition: Condition,
        kind: str,
        template: str,
        operands: dict[str, Any],
        *,
        at_load: bool = False,
        advisory: bool = False,
        choice: Choice | None = None,
    ) -> None:
        taken = (*self.step.scope.choices, choice) if choice else self.step.scope.choices
        guard, choices = (True, ()) if at_load else (self._guard(), taken)
        # A branch that never runs can still keep the model from loading.
        if guard is not False or condition is False:
            doubted = DECLARED in self.doubts
            self.ledger.requirements.append(
                Requirement(
                    kind, self.step, condition, template, operands, guard, choices, doubted, at_load, advisory
                )
            )

    def equal(self, left: Dim, right: Dim, kind: str, template: str, **operands: Any) -> Dim:
        """Require two sizes to agree, and give the better known. The template may use {left} and {right}."""
        if left == right:
            return more_telling(left, right)
        self.require(conditions.equal(left, right), kind, template, left=left, right=right, **operands)
        return right if _uncertainty(right) < _uncertainty(left) else left

    def axis(self, axis: int, rank: int) -> int:
        """An axis, which may count from the end, as an index from the start."""
        if not -rank <= axis < rank:
            self.fail(
                "axis-out-of-range", "axis {axis} of {op} does not exist at rank {rank}", axis=axis, rank=rank
            )
        return axis % rank

    def holds(self, condition: Condition) -> bool | None:
        return self.bounds.holds(condition)

    def assume(self, condition: Condition, otherwise: str, *, changes_rank: bool = False) -> bool:
        """Whether a condition holds. If that depends on sizes, it is taken to hold, and that is recorded."""
        condition = self.bounds.simplify(condition)
        if isinstance(condition, bool):
            return condition
        if has_symbols(condition, SymbolKind.UNKNOWN):
            raise Unknown
        doubt = Doubt(DoubtKind.ASSUMED, condition)
        if doubt not in self.doubts:
            self.ledger.assumptions.append(
                Assumption(self.step, condition, otherwise, changes_rank, self._guard())
            )
            self.doubts |= {doubt}
            self.bounds = Bounds(self.bounds)
            self.bounds.learn(condition)
        return True

    # New sizes

    def resized(self, axis: Dim, size: Dim, *causes: object) -> Dim:
        """The new size of an existing axis, so that findings can show how it came about."""
        parents = _origins(causes)
        return traced(
            size, Origin(OriginKind.NODE, size, node=self.node, continues=origin_of(axis), parents=parents)
        )

    def derived(self, size: Dim, *causes: object) -> Dim:
        """A size that was computed from others."""
        return traced(size, Origin(OriginKind.NODE, size, node=self.node, parents=_origins(causes)))

    def data_size(self, upper: Dim | None = None, *, lower: int | None = 0, key: Hashable = None) -> Dim:
        """A size that depends on the values in a tensor. Calls with one `key` give the same size."""
        if upper == 0:
            return 0
        if key is None or key not in self.ledger.shared_sizes:
            size = self.ledger.symbol(self.node.op_type, SymbolKind.DATA, self.step, lower, upper)
            return size if key is None else self.ledger.shared_sizes.setdefault(key, size)
        return self.ledger.shared_sizes[key]

    def count(self, searched: Facts, upper: Dim | None, *, fewest: int = 0, key: Hashable = None) -> Dim:
        """How many things the node finds in a tensor. The model is also checked for finding none, or one."""
        ledger = self.ledger
        if upper != 0 and self.node in ledger.given_counts:
            given = ledger.given_counts[self.node]
            return given if key is None else ledger.shared_sizes.setdefault(key, given)
        lower = fewest if upper is not None and self.bounds.is_at_least(upper, fewest) else 0
        size = self.data_size(upper, lower=lower, key=key)
        if isinstance(size, Expr):
            ledger.counts.setdefault(size, Count(size, self.step, searched, fewest))
        return size

    def unknown_size(self) -> Dim:
        return self.ledger.symbol("unknown", SymbolKind.UNKNOWN, self.step)

    def unknown_integer(self) -> Dim:
        return self.ledger.symbol("unknown", SymbolKind.UNKNOWN, self.step, lower=None)

    def unknown_shape(self, rank: int) -> Shape:
        if rank > limits.RANK:
            raise Unknown
        return tuple(self.unknown_size() for _ in range(rank))

    # Control flow

    def run(
        self, graph: Graph, inputs: Sequence[Facts], *, when: Condition = True, choice: Choice | None = None
    ) -> list[Facts]:
        """Infer a subgraph that runs `when` a condition holds; `choice` if sizes do not decide that."""
        return self._run_subgraph(self, graph, inputs, when, choice)

    def _guard(self) -> Condition:
        assumed = sorted((doubt.subject for doubt in self.doubts if doubt.kind == DoubtKind.ASSUMED), key=str)
        return all_of(self.step.scope.guard, *assumed)


def more_telling(left: Dim, right: Dim) -> Dim:
    """Of two equal sizes, the one whose origin leads back to an input."""
    first, second = origin_of(left), origin_of(right)
    if second is not None and (first is None or (second.input_axis and not first.input_axis)):
        return right
    return left


def _uncertainty(dim: Dim) -> tuple[int, int]:
    kinds = {symbol.kind for symbol in symbols_of(dim)}
    # An input's size beats a constant that pins it: the shape then stays true of the mended model too.
    rank = 3 if SymbolKind.UNKNOWN in kinds else 2 if SymbolKind.DATA in kinds else 0 if kinds else 1
    return rank, len(str(dim))


def _origins(values: Sequence[object]) -> tuple[Origin, ...]:
    return tuple(filter(None, map(origin_of, values)))
