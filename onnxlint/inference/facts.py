"""What inference knows about one tensor, and about one visit to a node."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum, auto
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from onnxlint.graph import Function, Graph, Node, Tensor, ValueKind
from onnxlint.inference.conditions import Condition
from onnxlint.inference.dims import Dim, Expr, Shape
from onnxlint.inference.formulas import Formula
from onnxlint.inference.schemas import Schema
from onnxlint.inference.traits import NO_ROLES, Kind, Scale, Trait
from onnxlint.text import format_shape


class Scaled(NamedTuple):
    """A float that is a symbolic size times a constant, as in `floor(height * 0.5)`."""

    size: Dim
    factor: Fraction


Value: TypeAlias = Dim | float | Scaled | Formula
"""One element of a small tensor. Booleans are 0 and 1."""


class ValueRange(NamedTuple):
    """The smallest and the largest element. Both really occur, unless the tensor is empty."""

    lowest: Dim
    highest: Dim


class DoubtKind(StrEnum):
    FAILED = auto()  # a node upstream fails
    UNKNOWN_OPERATOR = "unknown-operator"
    DECLARED = auto()  # taken from the file
    ASSUMED = auto()


class Doubt(NamedTuple):
    """A reason why facts may be missing, or may not hold."""

    kind: DoubtKind
    subject: Any = None
    """For unknown-operator its name; for assumed the condition."""


FAILED = Doubt(DoubtKind.FAILED)
DECLARED = Doubt(DoubtKind.DECLARED)
NO_DOUBTS = frozenset[Doubt]()
_TENSOR = ValueKind.TENSOR
_BLIND = Trait.READS_ONLY_SHAPE.value
_READS_FIRST = (Trait.MOVES | Trait.UNARY).value


class Facts:
    """Any field may be None, which means unknown. Unknown is never evidence of a fault."""

    __slots__ = (
        "doubts",
        "dtype",
        "element",
        "items",
        "kind",
        "length",
        "name",
        "ranges",
        "shape",
        "step",
        "stored",
        "values",
    )

    def __init__(
        self,
        shape: Shape | None = None,
        dtype: str | None = None,
        *,
        values: tuple[Value, ...] | None = None,
        ranges: tuple[ValueRange | None, ...] | None = None,
        stored: Tensor | None = None,
        kind: ValueKind | None = ValueKind.TENSOR,
        element: Facts | None = None,
        items: tuple[Facts, ...] | None = None,
        length: Dim | None = None,
    ) -> None:
        self.kind = kind
        self.dtype = dtype
        """The element type of a tensor, or the key type of a map."""
        self.shape = shape
        self.values = values
        """The contents of a small tensor, in row-major order."""
        self.ranges = ranges
        """For indices: one range for the whole tensor, or one for each position on its last axis."""
        self.stored = stored
        """The initializer or constant whose contents these are."""
        self.element = element
        """What holds for every element of a sequence, map or optional."""
        self.items = items
        """The elements of a sequence, where each is known."""
        self.length = length
        """The number of elements in a sequence or optional."""
        self.name = ""
        self.step: Step | None = None
        """The step that produced it; None for inputs and initializers."""
        self.doubts = NO_DOUBTS

    def __repr__(self) -> str:
        return self.type_name + (format_shape(self.shape) if self.kind == ValueKind.TENSOR else "")

    def copy(self, **changes: Any) -> Facts:
        twin = Facts(self.shape, self.dtype, values=self.values, ranges=self.ranges, stored=self.stored)
        twin.kind, twin.element, twin.items, twin.length = self.kind, self.element, self.items, self.length
        twin.name, twin.step, twin.doubts = self.name, self.step, self.doubts
        for field, value in changes.items():
            setattr(twin, field, value)
        return twin

    def made_by(self, *kinds: Kind) -> bool:
        """Whether an operator with one of these names or traits computes it."""
        return self.step is not None and self.step.is_a(*kinds)

    @property
    def is_trusted(self) -> bool:
        """Whether inference worked the shape out itself, rather than take it from the file."""
        return self.shape is not None and all(doubt.kind == DoubtKind.ASSUMED for doubt in self.doubts)

    @property
    def type_name(self) -> str:
        """`float32`, `sequence(int64)`, `map(string, float32)`; `?` stands for what is unknown."""
        if self.kind is _TENSOR or self.kind is None:
            return self.dtype or "?"
        element = self.element.type_name if self.element else "?"
        return (
            f"map({self.dtype or '?'}, {element})"
            if self.kind == ValueKind.MAP
            else f"{self.kind}({element})"
        )

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every size in it is a number."""
        shape: Any = self.shape
        return None if shape is None or Expr in map(type, shape) else tuple(shape)

    @property
    def static_size(self) -> int | None:
        if self.shape is None:
            return None
        size = 1
        for dim in self.shape:
            if not isinstance(dim, int):
                return None
            size *= dim
        return size


class Choice(NamedTuple):
    """A way through an `If` or into a `Loop` that sizes alone do not decide."""

    node: Node
    taken: bool
    switch: tuple[str, bool] | None = None
    """The model input that decides it, and the value that goes this way."""

    def __str__(self) -> str:
        if self.switch:
            return f"`{self.switch[0]}` is {str(self.switch[1]).lower()}"
        if self.node.op_type != "If":
            return f"`{self.node.label}` runs at least once"
        return f"`{self.node.label}` takes its {'then' if self.taken else 'else'} branch"


class Scope:
    """One visit to a graph. A function that is called twice has two."""

    def __init__(
        self,
        graph: Graph,
        opsets: Mapping[str, int],
        *,
        outer: Scope | None = None,
        path: tuple[Node, ...] = (),
        bindings: Mapping[str, Any] | None = None,
        omitted: frozenset[str] = frozenset(),
        guard: Condition = True,
        choices: tuple[Choice, ...] = (),
        in_training: bool = False,
    ) -> None:
        self.graph = graph
        self.opsets = opsets
        self.outer = outer
        self.path = path
        """The control-flow nodes and function calls that lead here, outermost first."""
        self.bindings = bindings or {}
        self.omitted = omitted
        """The inputs of a function that its caller left out."""
        self.in_training = in_training
        self.guard = guard
        """The sizes at which this graph runs; False where it never does."""
        self.choices = choices
        self.facts: dict[str, Facts] = {}
        self.results: list[Facts] = []
        """The facts of the graph's outputs. Empty for a function, whose caller reads them directly."""

    @property
    def parameters(self) -> list[Facts]:
        """The facts of the graph's inputs."""
        return [self.facts[info.name] for info in self.graph.inputs if info.name in self.facts]

    def lookup(self, name: str) -> Facts | None:
        scope: Scope | None = self
        while scope is not None:
            if (facts := scope.facts.get(name)) is not None:
                return facts
            scope = scope.outer
        return None


class Step:
    """One visit to a node, with the facts that went in and came out."""

    __slots__ = (
        "attributes",
        "function",
        "inputs",
        "node",
        "operator",
        "opset",
        "outputs",
        "roles",
        "schema",
        "scope",
        "traits",
    )

    def __init__(
        self, node: Node, scope: Scope, opset: int, attributes: Mapping[str, Any], inputs: list[Facts | None]
    ) -> None:
        self.node = node
        self.operator = node.operator
        self.scope = scope
        self.opset = opset
        self.traits = Trait.NONE
        self.roles = NO_ROLES
        self.schema: Schema | None = None
        """The signature that the target holds it against."""
        self.attributes = attributes
        """The node's attributes, with references to a calling node's resolved."""
        self.inputs = inputs
        """None stands for an omitted optional input."""
        self.outputs: list[Facts] = []
        self.function: Function | None = None
        """The local function that it calls. Its outputs are then those of steps inside."""

    def __repr__(self) -> str:
        return f"Step({self.node!r})"

    def is_a(self, *kinds: Kind) -> bool:
        """Whether its operator has one of these names or traits."""
        for kind in kinds:
            # Flag's own `&` is many times slower.
            if kind == self.operator if isinstance(kind, str) else kind._value_ & self.traits._value_:
                return True
        return False

    @property
    def runs(self) -> bool:
        """Whether it can run at inference, and its result is used. A call does not: the steps inside it do."""
        scope = self.scope
        if scope.guard is False or scope.in_training or self.function is not None:
            return False
        if self.node.graph.live.isdisjoint(self.node.outputs):
            return False
        return not scope.path or all(not node.graph.live.isdisjoint(node.outputs) for node in scope.path)

    @property
    def always_runs(self) -> bool:
        """Whether no branch and no loop can pass it over at inference."""
        return self.scope.guard is True and not self.scope.choices and not self.scope.in_training

    @property
    def value_inputs(self) -> list[Facts]:
        """The inputs whose values the result is made of, unlike a target shape or a type to cast to."""
        traits = self.traits._value_
        inputs = () if traits & _BLIND else self.inputs[:1] if traits & _READS_FIRST else self.inputs
        return list(filter(None, inputs))

    @property
    def all_inputs(self) -> list[Facts]:
        """All that it reads, also the outer tensors that its subgraphs use."""
        if not self.node.subgraphs:
            return list(filter(None, self.inputs))
        captured = [self.scope.lookup(name) for graph in self.node.subgraphs for name in graph.captures]
        return [facts for facts in (*self.inputs, *captured) if facts is not None]

    @property
    def scales(self) -> list[Scale]:
        """The quantization scales that it is given."""
        return [scale for scale in self.roles.scales if any(self.inputs[scale.position : scale.position + 1])]

    def input(self, index: int) -> Facts:
        """The facts of an input; all unknown if the node lacks it."""
        try:
            return self.inputs[index] or Facts(kind=None)
        except IndexError:
            return Facts(kind=None)

    def output(self, index: int = 0) -> Facts:
        try:
            return self.outputs[index]
        except IndexError:
            return Facts(kind=None)
