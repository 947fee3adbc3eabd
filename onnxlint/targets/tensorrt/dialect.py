"""How TensorRT reads the specification."""

from dataclasses import replace
from functools import cached_property

from onnxlint.graph import Graph, Node
from onnxlint.inference.call import Call
from onnxlint.inference.conditions import at_most
from onnxlint.inference.dialect import Departure, Loader
from onnxlint.inference.facts import Step
from onnxlint.inference.registry import Dialect, operator
from onnxlint.inference.schemas import Schema, schema_for
from onnxlint.targets.onnxruntime.releases import runtime_for

_LARGEST_K = 3840
_OWN_ATTRIBUTES = {"TRT_decomposable": "INT", "plugin_namespace": "STRING", "plugin_version": "STRING"}


class Parser(Loader):
    """It runs neither onnx's checker nor its inference, and passes over the shapes that the file records."""

    ties_named_axes = True

    def loads(self, graph: Graph) -> bool:
        return graph in self._parsed

    def checks(self, graph: Graph) -> bool:
        return False

    def reads(self, graph: Graph, name: str) -> bool:
        """It converts every initializer, used or not."""
        return self.loads(graph)

    def stores(self, node: Node) -> bool:
        return node.op_type == "Constant"

    def knows_rank(self, step: Step, index: int) -> bool:
        return False

    def knows_shape(self, graph: Graph, name: str) -> bool:
        return False

    @cached_property
    def _parsed(self) -> set[Graph]:
        return set(self.model.reached_from(self.model.graph))


@operator("TopK")
def keeps_few(op: Call) -> None:
    if not op.step.runs:
        return
    k = op.scalar(1) if op.has(1) else op.int_attribute("k")
    condition = op.bounds.simplify(at_most(k, _LARGEST_K))
    template = f"{{op}} keeps {{k}} elements, but TensorRT at most {_LARGEST_K:,}"
    remedy = (
        f"keep at most {_LARGEST_K:,}; a full sort is exported as a TopK of the whole axis, so cut that first"
    )
    if condition is not True:
        # The node's shapes are sound, so what follows it is still checked.
        op.record(condition, "tensorrt-size-limit", template, {"k": k, "remedy": remedy})


def _schema(domain: str, op_type: str, opset: int) -> Schema | None:
    """onnxruntime's signatures keep inference going through its operators, but bind no plugin."""
    schema = (schema_for if op_type.endswith("_TRT") else runtime_for().schema)(domain, op_type, opset)
    return schema and replace(schema, attribute_types=_OWN_ATTRIBUTES | schema.attribute_types)


_DEPARTURES = frozenset(
    {Departure.VECTOR_AS_SCALAR, Departure.EMPTY_SQUEEZE_REMOVES_ALL, Departure.PRELU_BROADCASTS_BOTH_WAYS}
)
DIALECT = Dialect(_DEPARTURES, Parser, (keeps_few,), schema=_schema)
