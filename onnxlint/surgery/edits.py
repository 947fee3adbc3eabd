"""Carries out the actions that rules offer as fixes."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from onnx import helper
from onnx.onnx_ml_pb2 import GraphProto

from onnxlint.errors import UsageError
from onnxlint.graph import Graph, GraphRole, Model, dtypes
from onnxlint.graph.protos import Body, bodies_of
from onnxlint.graph.strings import decoded, domain_name
from onnxlint.surgery import retyping, rewiring
from onnxlint.surgery.draft import Draft, remove_where
from onnxlint.surgery.wiring import Wiring
from onnxlint.text import unknown_name

UNSAFE_ACTIONS = frozenset({"remove-input", "set-reshape-size", "inference-mode", "set-input"})
RETYPING_ACTIONS = frozenset({"set-type", "cast-inputs", "set-input", "cast-output"})

# From this IR version on, an initializer that is also an input is a default which callers may override.
_IR_WITH_OPTIONAL_INPUTS = 4


class Edit(NamedTuple):
    action: str
    arguments: Mapping[str, Any]
    near: Graph | None = None
    """The graph that is meant where several define a name."""


def apply_edits(draft: Draft, view: Model, edits: Sequence[Edit]) -> list[bool]:
    """Make the edits, which refer to `view`, and say of each whether it changed anything."""
    editor = _Editor(draft, view)
    for edit in edits:
        editor.plan(edit)
    return editor.run()


def check_edit(edit: Edit) -> None:
    if edit.action not in _ACTIONS:
        raise UsageError(unknown_name("action", edit.action, _ACTIONS))
    try:
        inspect.signature(_ACTIONS[edit.action]).bind(None, None, **edit.arguments)
    except TypeError as error:
        raise UsageError(f"the action `{edit.action}` cannot take its arguments: {error}") from error
    if (dtype := edit.arguments.get("dtype")) is not None and dtype not in dtypes.CODES:
        raise UsageError(unknown_name("element type", dtype, dtypes.CODES))


class _Step(NamedTuple):
    """A part of an edit: on one opened graph, or without a graph on the proto once all are closed."""

    graph: Graph | None
    run: Callable[..., bool]


class _Editor:
    """Opens each graph once for all the edits that concern it, so that work stays linear."""

    def __init__(self, draft: Draft, view: Model) -> None:
        self._draft = draft
        self._view = view
        self._bodies = dict(zip(view.graphs, bodies_of(draft.proto), strict=True))
        self._steps: dict[Graph | None, list[tuple[int, Callable[..., bool]]]] = defaultdict(list)
        self._changed: list[bool] = []
        self._sweeping: list[int] = []

    def plan(self, edit: Edit) -> None:
        check_edit(edit)
        for step in _ACTIONS[edit.action](self, edit.near, **edit.arguments):
            self._steps[step.graph].append((len(self._changed), step.run))
        if edit.action == "remove-dead":
            self._sweeping.append(len(self._changed))
        self._changed.append(False)

    def run(self) -> list[bool]:
        # Inner graphs first: what they stop reading may be dead outside.
        for graph in reversed(self._view.graphs):
            if graph in self._steps:
                self._rewire(graph)
        for index, run in self._steps[None]:
            self._changed[index] |= run()
        return self._changed

    def _rewire(self, graph: Graph) -> None:
        body, opset = self._bodies[graph], self._view.opsets_in(graph).get("", 0)
        wiring = Wiring(body, self._draft.storage, opset, self._held(graph), self._names)
        for index, run in self._steps[graph]:
            self._changed[index] |= run(wiring)
        was_swept = wiring.close()
        if graph is self._view.graph and self._view.ir_version < _IR_WITH_OPTIONAL_INPUTS:
            was_swept |= self._unlist_weights(wiring)
        for index in self._sweeping:
            self._changed[index] |= was_swept

    def _unlist_weights(self, wiring: Wiring) -> bool:
        """Old files list every weight as an input too."""
        gone = {name for name in wiring.graph.initializers if wiring.producer(name) or wiring.is_unused(name)}
        wiring.remove_initializers(gone)
        return remove_where(self._draft.proto.graph.input, lambda info: decoded(info.name) in gone)

    def sort_nodes(self, near: Graph | None) -> Iterator[_Step]:
        def run(body: Body) -> bool:
            # Other edits may have changed the graph by now.
            graph = Graph(body, self._draft.storage, role=GraphRole.MAIN)
            # A message's id lasts only while its wrapper is held.
            protos = [node.proto for node in graph.sorted_nodes]
            order = {id(proto): position for position, proto in enumerate(protos)}
            body.node.sort(key=lambda proto: order.get(id(proto), len(order)))
            return True

        # graphsurgeon's own sort recurses along the graph, and moves nodes that were in order.
        for graph, body in self._bodies.items():
            if graph.sorted_nodes != graph.nodes and len(graph.sorted_nodes) == len(graph.nodes):
                yield _Step(None, partial(run, body))

    def remove_dead(self, near: Graph | None) -> Iterator[_Step]:
        def run(wiring: Wiring) -> bool:
            wiring.keeps_dead = False
            return False

        return (_Step(graph, run) for graph in self._view.graphs if graph.nodes or graph.tensors)

    def remove_unused_functions(self, near: Graph | None) -> Iterator[_Step]:
        def run() -> bool:
            unused = {(f.domain, f.name, f.overload) for f in self._draft.view().unused_functions}
            return remove_where(
                self._draft.proto.functions,
                lambda item: (domain_name(item.domain), decoded(item.name), decoded(item.overload)) in unused,
            )

        yield _Step(None, run)

    def remove_unused_opsets(self, near: Graph | None, domains: Collection[str]) -> Iterator[_Step]:
        unused = set(map(domain_name, _several(domains))) - {node.domain for node in self._view.nodes}
        if unused.issuperset(self._view.opsets):
            return
        imports = self._draft.proto.opset_import
        yield _Step(None, lambda: remove_where(imports, lambda entry: domain_name(entry.domain) in unused))

    def drop_annotations(self, near: Graph | None, tensors: Collection[str]) -> Iterator[_Step]:
        names = set(_several(tensors))
        for graph, body in self._bodies.items():
            if not names.isdisjoint(graph.value_info):
                yield _Step(None, partial(remove_where, body.value_info, lambda i: decoded(i.name) in names))

    def declare_output(
        self, near: Graph | None, tensor: str, dtype: str | None, shape: Sequence[int | str | None] | None
    ) -> Iterator[_Step]:
        def run(body: GraphProto) -> bool:
            changed = False
            for info in (*body.output, *body.value_info):
                if decoded(info.name) == tensor and info.type.WhichOneof("value") in (None, "tensor_type"):
                    code = dtypes.CODES[dtype] if dtype else info.type.tensor_type.elem_type
                    declared = helper.make_tensor_type_proto(code, shape).tensor_type
                    for new, old in zip(declared.shape.dim, info.type.tensor_type.shape.dim, strict=False):
                        if old.denotation:
                            new.denotation = old.denotation
                    changed |= declared != info.type.tensor_type
                    info.type.tensor_type.CopyFrom(declared)
            return changed

        graphs = self._returning.get(tensor, [])
        graph = _choose(graphs, near or self._view.graph)
        if graph is not None and isinstance(body := self._bodies[graph], GraphProto):
            yield _Step(None, partial(run, body))

    def bypass_nodes(self, near: Graph | None, outputs: Collection[str]) -> Iterator[_Step]:
        for output in _several(outputs):
            yield from self._where_defined(output, near, partial(rewiring.bypass_node, output=output))

    def tie_weights(
        self, near: Graph | None, keep: str, drop: str | Collection[str], transposed: bool = False
    ) -> Iterator[_Step]:
        for name in _several(drop):
            run = partial(rewiring.tie_weight, keep=keep, drop=name, transposed=transposed)
            for step in self._where_defined(name, near, run):
                home = step.graph.defining_graph(keep) if step.graph else None
                if (
                    home
                    and step.graph
                    and not (self._may_vary(home, keep) or self._may_vary(step.graph, name))
                ):
                    yield step

    def remove_input(self, near: Graph | None, name: str) -> Iterator[_Step]:
        main, proto = self._view.graph, self._draft.proto.graph

        def run(wiring: Wiring) -> bool:
            wiring.remove_initializers({name})
            remove_where(proto.value_info, lambda info: decoded(info.name) == name)
            return remove_where(proto.input, lambda info: decoded(info.name) == name)

        needed = main.upstream((*self._held(main), *(info.name for info in main.outputs)))
        if name not in needed and any(info.name == name for info in main.inputs):
            if name in main.consumers:
                # Whatever reads it is dead, and cannot stay without it.
                yield from self.remove_dead(near)
            yield _Step(main, run)

    def set_reshape_size(self, near: Graph | None, output: str, axis: int, value: int) -> Iterator[_Step]:
        run = partial(rewiring.set_reshape_size, output=output, axis=int(axis), value=int(value))
        return self._where_defined(output, near, run)

    def inference_mode(self, near: Graph | None, output: str) -> Iterator[_Step]:
        return self._where_defined(output, near, partial(rewiring.set_inference_mode, output=output))

    def set_type(self, near: Graph | None, tensor: str, dtype: str) -> Iterator[_Step]:
        steps = self._where_defined(tensor, near, partial(retyping.set_type, tensor=tensor, dtype=dtype))
        return (step for step in steps if step.graph and not self._may_vary(step.graph, tensor))

    def cast_inputs(
        self, near: Graph | None, output: str, positions: Collection[int], dtype: str
    ) -> Iterator[_Step]:
        run = partial(retyping.cast_inputs, output=output, positions=positions, dtype=dtype)
        return self._where_defined(output, near, run)

    def set_input(
        self, near: Graph | None, output: str, position: int, values: Sequence[float], dtype: str
    ) -> Iterator[_Step]:
        run = partial(retyping.set_input, output=output, position=position, values=values, dtype=dtype)
        return self._where_defined(output, near, run)

    def cast_output(
        self, near: Graph | None, tensor: str, dtype: str, subgraph: str | None = None
    ) -> Iterator[_Step]:
        graphs = self._returning.get(tensor, [])
        if subgraph is not None:
            graphs = [
                g for g in graphs if g.role == subgraph and g.owner and near in (None, g, g.owner.graph)
            ]
        if (graph := _choose(graphs, near or self._view.graph)) is not None:
            yield _Step(graph, partial(retyping.cast_output, tensor=tensor, dtype=dtype))

    def _where_defined(self, name: str, near: Graph | None, run: Callable[..., bool]) -> Iterator[_Step]:
        graph = _choose(self._definitions.get(name, []), near.defining_graph(name) if near else None)
        if graph is not None:
            yield _Step(graph, run)

    def _may_vary(self, graph: Graph, name: str) -> bool:
        """Whether a caller or a training step can give a weight other values."""
        if name in self._trained:
            return True
        is_merely_listed = graph is self._view.graph and self._view.ir_version < _IR_WITH_OPTIONAL_INPUTS
        is_input = name in graph.interface and any(info.name == name for info in graph.inputs)
        return is_input and not (is_merely_listed and name in graph.initializers)

    def _held(self, graph: Graph) -> set[str]:
        body, held = self._bodies[graph], set()
        for note in body.quantization_annotation if isinstance(body, GraphProto) else ():
            held |= {decoded(entry.value) for entry in note.quant_parameter_tensor_names}
        if graph.owner is None and graph.role != GraphRole.FUNCTION:
            held |= self._view.training_names
        return held

    @cached_property
    def _trained(self) -> set[str]:
        bindings = (
            pairs for e in self._view.training for pairs in (e.initialization_bindings, e.update_bindings)
        )
        return {name for pairs in bindings for name, _ in pairs}

    @cached_property
    def _definitions(self) -> Mapping[str, list[Graph]]:
        index: dict[str, list[Graph]] = {}
        for graph in self._view.graphs:
            for name in graph.defined:
                index.setdefault(name, []).append(graph)
        return index

    @cached_property
    def _returning(self) -> Mapping[str, list[Graph]]:
        index: dict[str, list[Graph]] = {}
        for graph in self._view.graphs:
            for name in {info.name for info in graph.outputs}:
                index.setdefault(name, []).append(graph)
        return index

    @cached_property
    def _names(self) -> set[str]:
        return {name for g in self._view.graphs for name in (*g.defined, *g.captures, *g.value_info)}


def _choose(graphs: Sequence[Graph], near: Graph | None) -> Graph | None:
    """Where it is unclear which graph is meant, none is touched."""
    if near in graphs:
        return near
    return graphs[0] if len(graphs) == 1 else None


def _several(names: str | Collection[str]) -> Collection[str]:
    return (names,) if isinstance(names, str) else names


_ACTIONS: dict[str, Callable[..., Iterator[_Step]]] = {
    "sort-nodes": _Editor.sort_nodes,
    "remove-dead": _Editor.remove_dead,
    "remove-unused-functions": _Editor.remove_unused_functions,
    "remove-unused-opsets": _Editor.remove_unused_opsets,
    "drop-annotations": _Editor.drop_annotations,
    "declare-output": _Editor.declare_output,
    "bypass-nodes": _Editor.bypass_nodes,
    "tie-weights": _Editor.tie_weights,
    "remove-input": _Editor.remove_input,
    "set-reshape-size": _Editor.set_reshape_size,
    "inference-mode": _Editor.inference_mode,
    "set-type": _Editor.set_type,
    "cast-inputs": _Editor.cast_inputs,
    "set-input": _Editor.set_input,
    "cast-output": _Editor.cast_output,
}
