from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    ProblemKind,
    Rule,
    Severity,
    fold_many,
    quoted,
)

from .._breaches import error_if, graphs_in_file, knows_all_types, tolerance
from .._stored_tensors import is_read, stored_tensors

_HELP = "replace the whole tensor with one made by `onnx.numpy_helper.from_array`, or export again"
_ADD = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"


class MalformedTensor(Rule):
    """A weight or constant does not hold what its shape and type call for.

    This comes from changing a tensor's `dims`, `data_type` or data on its own, as hand-written float16
    conversions and pruning scripts do, or from a damaged file. Replace the tensor as a whole, with
    `initializer.CopyFrom(onnx.numpy_helper.from_array(array, name))`.

    It is a warning where onnxruntime never reads the tensor, and where a tensor holds its values twice, in
    which case the runtime takes `raw_data`. Empty tensors need no data.
    """

    name = "malformed-tensor"
    category = "structure"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example("g (float[3] x) => (float[3] y) <float[3] w = {1, 2}> { y = Add(x, w) }", at="w"),
        Example(
            "g (float[2] x) => (float[2] y) { k = Constant<value = float[2] {1}>() y = Add(x, k) }", at="k"
        ),
        Example(_ADD, edit=lambda model: setattr(model.graph.initializer[0], "data_type", 99), at="w"),
        Example("g (float x) => (float y) <float[3] w = {1, 2}> { y = Neg(x) }", at="w", severity="warning"),
        Example(
            _ADD,
            at="w",
            edit=lambda model: setattr(model.graph.initializer[0], "raw_data", bytes(8)),
            severity="warning",
        ),
    )
    passing = (
        Example(_ADD),
        Example("g (float[2] x) => (float[2] y) { y = Concat<axis = 0>(x, w) }", weights={"w": (0,)}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many([*self._unreadable(context), *self._stored_twice(context)])

    def _unreadable(self, context: Context) -> Iterator[Finding]:
        for stored in context.shared(stored_tensors):
            problem = stored.tensor.problem
            if problem is not None and problem.kind == ProblemKind.MALFORMED:
                has_no_type = stored.tensor.dtype is None and context.loader.loads(stored.graph)
                refused = has_no_type or is_read(context, stored)
                if stored.tensor.dtype is None and not knows_all_types(context):
                    context.skip(self.name, "a tensor has an element type that the installed onnx lacks")
                    continue
                yield self.finding(
                    f"`{stored.name}` is malformed: {problem.reason}",
                    stored.node or stored.graph.owner,
                    tensor=stored.name,
                    notes=[] if refused else ["the model does not use it"],
                    help=_HELP,
                    severity=error_if(refused),
                )

    def _stored_twice(self, context: Context) -> Iterator[Finding]:
        in_file = set(graphs_in_file(context))
        for name, tensor, graph, node in context.shared(stored_tensors):
            if len(fields := tensor.value_fields) > 1 and (node or graph in in_file):
                refused = context.loader.checks(graph)
                yield self.finding(
                    f"`{name}` holds values in {quoted(fields)} at once",
                    node or graph.owner,
                    key=f"`{name}` {quoted(fields)}",
                    tensor=name,
                    notes=tolerance(refused),
                    help=_HELP,
                    severity=error_if(refused),
                )
