"""Predicts where a session with CUDA puts each node, as onnxruntime's partitioner would."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from onnxlint.dataflow.solver import Solver
from onnxlint.graph import GraphRole, Node
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.schemas import schema_for
from onnxlint.inference.traits import Trait
from onnxlint.targets.onnxruntime.kernels import Support, support_of
from onnxlint.targets.onnxruntime.optimiser import Optimiser, loaded_inputs
from onnxlint.targets.onnxruntime.releases import Runtime

_SMALL = 100
"""The most elements in a constant that onnxruntime lets a node take to the CPU."""

_HOST_RESULTS = frozenset({"Shape", "Size", "SequenceLength", "OptionalHasElement"})
"""Their CUDA kernels leave the result in host memory."""

_HOST_INPUTS: Mapping[str, tuple[int, ...]] = {
    **dict.fromkeys(("Expand", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Trilu", "Unsqueeze"), (1,)),
    **dict.fromkeys(("CumSum", "SequenceAt", "SequenceErase", "Upsample"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "If"), (0,)),
    **dict.fromkeys(("Dropout", "OneHot"), (1, 2)),
    **dict.fromkeys(("Pad", "Resize"), (1, 2, 3)),
    "Loop": (0, 1),
    "NonMaxSuppression": (2, 3, 4),
    "Range": (0, 1, 2),
    "SequenceInsert": (2,),
    "Slice": (1, 2, 3, 4),
}
"""The inputs that a CUDA kernel reads from host memory anyway."""


_NEVER_FOLLOW = ("float16", "bfloat16", "float8", "float4")


class Placement:
    """The kernels and the providers of a model's nodes in one release of onnxruntime."""

    def __init__(self, inference: Inference, runtime: Runtime, *, optimised: bool = True) -> None:
        self.runtime = runtime
        self._inference = inference
        self._optimised = optimised
        self.supports: Mapping[Step, Support] = {
            step: support
            for step in _loaded_as_written(inference, runtime)
            if (support := support_of(step, runtime))
        }
        """For each step that needs a kernel, in order."""
        self.optimiser = Optimiser(inference, runtime, self.supports)

    def provider_of(self, step: Step) -> str | None:
        """cuda or cpu; None for a node that needs no kernel, or of which too little is known."""
        support = self.supports.get(step)
        if support is None:
            return None
        if support.cuda is not None or step in self.followers:
            return "cpu"
        return "cuda" if support.is_certain else None

    @cached_property
    def followers(self) -> Mapping[Step, Step | None]:
        """The steps that have a CUDA kernel but stay on the CPU, because all their inputs are there.

        Each maps to the step without a CUDA kernel that it follows, if any.
        """
        on_host: dict[Facts, tuple[tuple[Node, ...], Step | None]] = {}
        followers: dict[Step, Step | None] = {}
        hosted_so_far = on_host.keys()
        for step, support in self.supports.items():
            is_near_host = step.operator in _HOST_RESULTS or not hosted_so_far.isdisjoint(step.inputs)
            if not is_near_host or self.is_gone(step):
                continue
            # Each subgraph is partitioned alone, while a function is inlined into its caller's.
            graph = _owners(step) if step.scope.path else ()
            sources = {facts: on_host[facts] for facts in step.inputs if facts and facts in on_host}
            hosted = {facts: leader for facts, (home, leader) in sources.items() if home == graph}
            leader = None
            if hosted and support.cuda is not None:
                leader = step
            elif hosted and self._follows(step, hosted):
                leader = followers[step] = next(filter(None, hosted.values()), None)
            elif step.operator not in _HOST_RESULTS or support.cuda is not None:
                continue
            on_host.update(dict.fromkeys(step.outputs, (graph, leader)))
        return followers

    def is_shape_arithmetic(self, step: Step) -> bool:
        """Whether a node only computes on sizes and small constants, which costs the CPU nothing."""
        return step.output() in self._shape_arithmetic

    @cached_property
    def _shape_arithmetic(self) -> Mapping[Facts, bool]:
        def derive(step: Step, known: Mapping[Facts, bool]) -> bool | None:
            if step.operator in _HOST_RESULTS:
                return True
            for facts in loaded_inputs(step):
                if facts and facts not in known and not _is_small_source(facts):
                    return None
            is_costly = (
                step.node.subgraphs
                or step.operator.startswith("Random")
                or (step.is_a(Trait.GROWS) and not _is_small(step.output()))
            )
            return None if is_costly else True

        return Solver(self._inference).solve({}, derive=derive)

    def is_gone(self, step: Step) -> bool:
        """Whether loading folds the node into a constant, or drops it."""
        return self._optimised and (self.optimiser.precomputes(step) or step in self.optimiser.dropped)

    def _follows(self, step: Step, hosted: Mapping[Facts, object]) -> bool:
        host_inputs = (1,) if step.is_a(Trait.REDUCES) else _HOST_INPUTS.get(step.operator, ())
        inputs = loaded_inputs(step)
        for index, facts in enumerate(inputs):
            if facts is None:
                return False
            if facts.dtype and facts.dtype.startswith(_NEVER_FOLLOW):
                return False
            if facts in hosted:
                if index in host_inputs:
                    return False
            elif not self._is_at_hand(facts, step):
                return False
        return any(facts in hosted for facts in inputs)

    def _is_at_hand(self, facts: Facts, reader: Step) -> bool:
        """Whether a tensor is a small constant, or an input of the reader's own graph."""
        if facts.step is None and facts.stored is None:
            return self._homes.get(facts) == _owners(reader)
        if facts.step is None or facts.step.operator == "Constant" or self.is_gone(facts.step):
            return _is_small(facts)
        return False

    @cached_property
    def _homes(self) -> Mapping[Facts, tuple[Node, ...]]:
        """The graph that each input belongs to."""
        scopes = {
            step.scope: step for step in self._inference.steps if step.scope.graph.role != GraphRole.FUNCTION
        }
        return {facts: _owners(step) for scope, step in scopes.items() for facts in scope.parameters}


def _owners(step: Step) -> tuple[Node, ...]:
    path = step.scope.path
    return path[: max((index + 1 for index, node in enumerate(path) if node.subgraphs), default=0)]


def _is_small(facts: Facts) -> bool:
    return (size := facts.static_size) is not None and size <= _SMALL


def _is_small_source(facts: Facts) -> bool:
    return facts.step is None and facts.stored is not None and _is_small(facts)


def _loaded_as_written(inference: Inference, runtime: Runtime) -> Iterable[Step]:
    if not inference.model.functions and not inference.training:
        return inference.steps
    return (
        step
        for step in inference.steps
        if _is_read_as_written(step, inference) and not _is_bypassed(step, inference, runtime)
    )


def _is_bypassed(step: Step, inference: Inference, runtime: Runtime) -> bool:
    """Training graphs are never loaded, and a local function may share its name with an operator."""
    if step.scope.in_training:
        return True
    model = inference.model
    return bool(model.functions) and any(
        model.function_called_by(node)
        and runtime.registration(node.domain, node.op_type, model.opsets.get(node.domain, 1))
        for node in (*step.scope.path, step.node)
    )


def _is_read_as_written(step: Step, inference: Inference) -> bool:
    """The runtime inlines functions at the model's opset, which may make another operator of a node."""
    node = step.node
    opset = inference.model.opsets.get(node.domain, step.opset)
    if opset == step.opset:
        return True
    own, inlined = (schema_for(node.domain, node.op_type, version) for version in (step.opset, opset))
    return (own and own.since) == (inlined and inlined.since)
