"""The bindings of `training_info`, with both of their ends looked up."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Graph, Tensor


class Binding(NamedTuple):
    kind: str
    """The word for it in messages: update or initialization."""
    key: str
    output: str
    initializers: Mapping[str, Tensor]
    """Those that a key may name."""
    outputs: Mapping[str, Facts]
    """Those that it may be bound to."""

    @property
    def stored(self) -> Tensor | None:
        return self.initializers.get(self.key)

    @property
    def value(self) -> Facts | None:
        return self.outputs.get(self.output)


def bindings(context: Context) -> Iterator[Binding]:
    main = context.model.graph
    for entry in context.model.training:
        initializers = {**main.initializers, **entry.algorithm.initializers}
        # A training step runs the main graph and the algorithm as one graph.
        updates = _outputs(context, main) | _outputs(context, entry.algorithm)
        starts = _outputs(context, entry.initialization)
        for key, output in entry.update_bindings:
            yield Binding("update", key, output, initializers, updates)
        for key, output in entry.initialization_bindings:
            yield Binding("initialization", key, output, initializers, starts)


def _outputs(context: Context, graph: Graph) -> dict[str, Facts]:
    scope = next(
        scope for scope in (context.inference.main, *context.inference.training) if scope.graph is graph
    )
    return {info.name: facts for info, facts in zip(graph.outputs, scope.results, strict=True)}
