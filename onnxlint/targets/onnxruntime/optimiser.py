"""What onnxruntime's default optimisations take out of a graph before it looks for kernels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from onnxlint.dataflow.solver import Solver
from onnxlint.graph import Node
from onnxlint.inference import Inference
from onnxlint.inference.facts import Facts, Scope, Step
from onnxlint.inference.traits import Trait
from onnxlint.targets.onnxruntime.kernels import Support, takes
from onnxlint.targets.onnxruntime.releases import Runtime

# An operator that merges with one of these among its readers, or among its producers.
_MERGES_WITH_READER = {
    "Cast": ("Cast",),
    "Clip": ("QuantizeLinear",),
    "DequantizeLinear": ("QuantizeLinear",),
    "Div": ("Mul",),
    "MatMul": ("Add", "BatchNormalization"),
    "Not": ("Where",),
    "Pad": ("Conv", "MaxPool", "AveragePool"),
    "Relu": ("Clip", "QuantizeLinear"),
    "Reshape": ("Reshape",),
    "Transpose": ("Transpose", "Gemm"),
}
_MERGES_WITH_PRODUCER = {
    "Add": ("Conv", "MatMul"),
    "BatchNormalization": ("Conv", "MatMul"),
    "Cast": ("Cast",),
    "Mul": ("Conv", "Div"),
    "QuantizeLinear": ("DequantizeLinear",),
    "Sum": ("Gemm",),
    "Transpose": ("Transpose", "Gemm"),
}
# A fused operator: the one that gives its spelled-out form away, and all that the form is made of.
_FUSIONS = {
    "Gelu": ("Erf", frozenset({"Add", "Div", "Erf", "Mul"})),
    "LayerNormalization": (
        "ReduceMean",
        frozenset({"Add", "Cast", "Div", "Mul", "Pow", "ReduceMean", "Sqrt", "Sub"}),
    ),
}
_FIRST_FUSED_OPSET = 7
_FEWEST_FUSED = 4
_LONGEST_FUSED = 6
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


class Optimiser:
    def __init__(self, inference: Inference, runtime: Runtime, supports: Mapping[Step, Support]) -> None:
        self._inference = inference
        self._runtime = runtime
        self._supports = supports
        self._precomputed = Solver(inference).solve({}, derive=self._precomputes)

    def precomputes(self, step: Step) -> bool:
        """Whether the results of a step are worked out at load."""
        return bool(step.outputs) and step.outputs[0] in self._precomputed

    def _is_known(self, facts: Facts) -> bool:
        return facts in self._precomputed if facts.step else facts.stored is not None

    @cached_property
    def dropped(self) -> set[Step]:
        """The steps in a branch that a constant rules out, and those read only for a fixed shape."""
        conditions = {step.node: step.input(0) for step in self._inference.steps_of("If")}
        ruled_out = {scope for scope in self._inference.scopes if self._is_ruled_out(scope, conditions)}
        dropped: set[Step] = set()
        # Only a step that has lost a reader can have lost them all.
        shapes = filter(self.precomputes, self._inference.steps_of("Shape"))
        bereft = {producer for step in shapes for producer in _producers(step)}
        for step in reversed(self._inference.steps) if ruled_out or bereft else ():
            if step not in bereft and step.scope not in ruled_out:
                continue
            readers = list(self._readers(step))
            is_unread = bool(readers) and all(
                reader in dropped or (reader.operator == "Shape" and self.precomputes(reader))
                for reader in readers
            )
            if step.scope in ruled_out or (
                is_unread and not any(map(self._inference.is_output, step.outputs))
            ):
                dropped.add(step)
                bereft.update(_producers(step))
        return dropped

    def may_rewrite(self, step: Step, providers: tuple[str, ...]) -> bool:
        """Whether a node may vanish as a no-op or in a fusion. Errs on the side of yes."""
        op_type = step.node.op_type
        if step.opset < _FIRST_FUSED_OPSET and step.is_a(Trait.BROADCASTS, "BatchNormalization"):
            return self._may_do_nothing(step)
        if op_type == "Pad" and step.attributes.get("mode", "constant") != "constant":
            return False
        if op_type == "Pad" and any(self._leads_to_window(reader) for reader in self._readers(step)):
            return True
        return (
            self._may_do_nothing(step)
            or any(
                other.node.op_type in _MERGES_WITH_READER.get(op_type, ()) for other in self._readers(step)
            )
            or any(other.node.op_type in _MERGES_WITH_PRODUCER.get(op_type, ()) for other in _producers(step))
            or any(self._may_fuse(step, fused, providers) for fused in _FUSIONS)
        )

    def _leads_to_window(self, step: Step) -> bool:
        """A Pad also merges through a Cast."""
        return step.is_a("Cast") and any(
            reader.is_a(*_MERGES_WITH_READER["Pad"]) for reader in self._readers(step)
        )

    def _precomputes(self, step: Step, known: Mapping[Facts, bool]) -> bool | None:
        if step.operator == "Constant" or (
            step.operator == "Shape" and step.input(0).static_shape is not None
        ):
            return True
        if not all(f in known if f.step else f.stored is not None for f in loaded_inputs(step) if f):
            return None
        support = self._supports.get(step)
        is_kept = (
            step.is_a(Trait.RANDOM) and not step.is_a("Dropout")
        ) or step.node.op_type == "DequantizeLinear"
        return None if support is None or support.cpu or step.node.subgraphs or is_kept else True

    def _is_ruled_out(self, scope: Scope, conditions: Mapping[Node, Facts]) -> bool:
        """Also true where the condition is a constant whose value is not known here."""
        for node in scope.path:
            if (condition := conditions.get(node)) is not None and self._is_known(condition):
                is_decided = condition.values in ((0,), (1,))
                if scope.guard is False or not is_decided:
                    return True
        return False

    def _may_do_nothing(self, step: Step) -> bool:
        op_type, before, after = step.node.op_type, step.input(0), step.output()
        if op_type in ("Cast", "CastLike", "Dropout") and self._inference.is_output(after):
            return False
        if op_type in ("Identity", "Dropout"):
            return True
        if op_type in ("Cast", "CastLike"):
            return before.dtype == after.dtype
        if op_type in ("Expand", "Slice", "Reshape"):
            return before.shape is None or before.shape == after.shape
        if op_type == "Unsqueeze":
            return self._is_known(before)
        if op_type == "Transpose":
            return bool(perm := step.attributes.get("perm", ())) and list(perm) == sorted(perm)
        return op_type in _NEUTRAL and any(
            self._is_known(facts)
            and facts.static_size in (0, 1)
            and facts.values in (None, (_NEUTRAL[op_type],))
            for facts in filter(None, step.inputs)
        )

    def _may_fuse(self, step: Step, fused: str, providers: tuple[str, ...]) -> bool:
        telltale, members = _FUSIONS[fused]
        dtype = step.output().dtype or "?"
        domains = ("", "com.microsoft")
        if step.operator not in members or not any(
            takes(self._runtime, provider, (domain, fused), step.opset, dtype)
            for provider in providers
            for domain in domains
        ):
            return False
        found = {step}
        for neighbours in (_producers, self._readers):
            found |= _reach(step, neighbours, members)
        return len(found) >= _FEWEST_FUSED and any(other.operator == telltale for other in found)

    def _readers(self, step: Step) -> Iterator[Step]:
        return (reader for facts in step.outputs for reader in self._inference.consumers(facts))


def loaded_inputs(step: Step) -> Sequence[Facts | None]:
    """The inputs that a node still has once it is loaded: CastLike becomes a Cast."""
    return step.inputs[:1] if step.operator == "CastLike" else step.inputs


def _producers(step: Step) -> Iterator[Step]:
    return (facts.step for facts in step.inputs if facts is not None and facts.step is not None)


def _reach(start: Step, neighbours: Callable[[Step], Iterator[Step]], operators: frozenset[str]) -> set[Step]:
    found, front = set(), {start}
    for _ in range(_LONGEST_FUSED):
        front = {other for step in front for other in neighbours(step) if other.operator in operators}
        found |= front
    return found
