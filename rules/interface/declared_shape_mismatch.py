from collections.abc import Iterable, Iterator
from itertools import takewhile

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Node,
    Repeats,
    Rule,
    Severity,
    counted,
    fold_many,
    format_shape,
    quoted,
)

from .._frames import in_branch
from .._trails import trail
from ._declarations import Role, as_declared, drop_annotations, free_output_axes
from ._shape_conflicts import Comparison, Conflict, by_cause, mistaken_twins

_MOST_CAUSES = 8
_FROZEN = "g (float[batch, 4] x) => (float[1, 4] y) { y = Relu(x) }"
_READ_ON = """
    g (float[1, w] x) => (float[1, w] wide, float[1, v] y) {
        a = Relu(x)
        b = Sigmoid(a)
        wide = Concat<axis = 1>(b, b)
        c = Neg(wide)
        y = Exp(c)
    }"""
_TWO = "g (float[n] a, float[m] b) => ({}) {{ {} }}"


class DeclaredShapeMismatch(Rule):
    """The file declares a shape that the tensor does not have.

    Callers size their buffers by the declared outputs. onnxruntime plans its memory by the annotations of
    inner tensors (`value_info`), and fails with "Shape mismatch attempting to re-use buffer" if it reuses a
    buffer on the strength of a wrong one. The usual causes are making an input dynamic after the export,
    an example input of size 1 with the dynamo exporter, and one name in `dynamic_axes` for two different
    axes. Export again with the right dynamic axes and example sizes above 1, or correct the declarations.

    It is an error where onnxruntime cannot see through a wrong annotation, and so refuses a later node.

    One finding covers all tensors with the same cause. A fresh name for an output axis is fine, and so is a
    number for an axis that the model pins to it, a name for an axis that must equal the named one, and the
    empty placeholders of a merged decoder. An output that merely reuses a name for a size computed from the
    inputs, such as `height` for `height // 2`, is only worth knowing about, unless it is the batch, or
    later nodes read that output and so pass the name on to a tensor that may get too small a buffer.

    `onnxlint fix` only frees an output axis that is declared as a number and follows an input's axis. Any other
    declared size may be the only trace of a fault in the graph, so it stays.
    """

    name = "declared-shape-mismatch"
    category = "interface"
    severity = Severity.WARNING
    failing = (
        Example(_FROZEN, at="y"),
        Example(
            "g (float[batch, 4] x) => (float[batch, 4] y) <float[1, 4] h> { h = Relu(x) y = Neg(h) }", at="h"
        ),
        Example(_TWO.format("float[n] y, float[n] z", "y = Relu(a) z = Relu(b)"), at="z"),
        Example("g (float[2, 3] x) => (float[2] y) { y = ArgMax<axis = 1>(x) }", at="y"),
        Example(in_branch("a = Relu(x)", returns="float[3] a"), at="a"),
        Example("g (float[n, 4] x) => (float[n, 4] y) { y = Concat<axis = 0>(x, x) }", at="y"),
        Example(
            "g (float[1, w] x) => (float[1, w] y) { y = Concat<axis = 1>(x, x) }", at="y", severity="info"
        ),
        Example(_READ_ON, at="wide"),
        Example(_READ_ON.replace("Exp(c)", "Concat<axis = 1>(c, a, b)"), at="wide", severity="info"),
        Example(
            "g (float[2] x, float[3] w) => (float[2] y) { y = Add(x, w) }",
            at="w",
            weights={"w": (2,)},
            severity="error",
        ),
    )
    passing = (
        Example(_FROZEN, lint={"dims": {"batch": 1}}),
        Example(_FROZEN.replace("[1, 4]", "[batch, 4]"), lint={"shapes": {"x": [5, 4]}}),
        Example(_FROZEN.replace("[1, 4]", "[rows, 4]")),
        Example(
            "g (float[n, 4] x) => (float[1, 4] y) <int64[2] s = {1, 4}> { z = Reshape(x, s) y = Relu(x) }"
        ),
        Example("g (float[n, 2] a, float[m, 2] b) => (float[m, 4] y) { y = Concat<axis = 1>(a, b) }"),
        Example(_TWO.format("float[n] y, float[n] z", "y = Relu(a) z = Mystery(b)")),
        Example(in_branch("a = Constant<value = float[0] {}>()"), lint={"values": {"c": True}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        groups = self._causes(context)
        may_mislead = len(groups) <= _MOST_CAUSES and _are_plain_to_loader(context, groups)
        return fold_many(
            self._finding(context, group, _misled(context, group) if may_mislead else None)
            for group in groups
        )

    def fix_chains(self, context: Context) -> Iterator[Iterable[Finding]]:
        for group in self._causes(context):
            if all(item.claim.role == Role.OUTPUT for item in group):
                in_turn = sorted(group, key=lambda item: item.is_loose)
                yield takewhile(lambda found: found.fix, (self._finding(context, [item]) for item in in_turn))

    def _causes(self, context: Context) -> list[list[Conflict]]:
        conflicts = self._conflicts(context, Comparison(context, context.inference))
        if conflicts and context.shared(as_declared) is not context.inference:
            # It must be wrong both at the user's sizes and in the file's own terms.
            witnesses = {(item.claim.graph, item.claim.info.name): item.witness for item in conflicts}
            conflicts = [
                item._replace(witness=witnesses[key])
                for item in self._conflicts(context, Comparison(context, context.shared(as_declared)))
                if (key := (item.claim.graph, item.claim.info.name)) in witnesses
            ]
        fatal = [[item] for item in conflicts if _is_refused(context, item)]
        return fatal + by_cause([item for item in conflicts if not _is_refused(context, item)])

    def _conflicts(self, context: Context, comparison: Comparison) -> list[Conflict]:
        conflicts = list(comparison.conflicts())
        if comparison.is_cut_short:
            context.skip(self.name, "too many different sizes are declared to compare them all")
        return conflicts

    def _finding(self, context: Context, group: list[Conflict], misled: Node | None = None) -> Finding:
        outputs = [item for item in group if item.claim.role == Role.OUTPUT]
        inner = [item for item in group if item.claim.role != Role.OUTPUT]
        shown = min(inner if misled else outputs or group, key=lambda item: item.is_loose)
        claim, first = shown.claim, group[0].claim if inner else shown.claim
        shape = claim.facts.shape or ()
        notes: list[str | Repeats] = [
            note for axis in shown.axes[:1] if (note := trail(context, shape[axis]))
        ]
        if len(outputs) > 1 and not misled:
            others = quoted(item.claim.info.name for item in outputs if item is not shown)
            notes.append(
                Repeats(
                    f"{counted(len(outputs) - 1, 'more output')} with the same fault: {others}",
                    len(outputs) - 1,
                )
            )
        if inner and len(group) > 1:
            names = quoted(item.claim.info.name for item in inner)
            notes.append(f"wrong annotations on {counted(len(inner), 'inner tensor')}: {names}")
        if misled is not None:
            notes.append(f"onnxruntime believes what is declared, and so refuses `{misled.label}` on loading")
        elif any(item.claim.role == Role.INNER and item.claim.step for item in inner):
            notes.append("onnxruntime reuses buffers by such annotations, and may fail where they are wrong")
        twins = (
            None if inner else next(filter(None, (mistaken_twins(context, item) for item in outputs)), None)
        )
        if twins:
            notes.append(
                f"by that name onnxruntime takes `{twins[0].name}` for as large as `{twins[1].name}`, "
                'and may fail with "Shape mismatch attempting to re-use buffer"'
            )
        severity = Severity.INFO if not inner and shown.is_loose and not twins else Severity.WARNING
        fix = drop_annotations([item.claim for item in group])
        if fix is None and outputs:
            fix = free_output_axes(context, claim, shown.axes)
        return self.finding(
            f"{claim.label} is declared {format_shape(claim.info.shape)}, but is {format_shape(shape)}",
            first.step or first.graph.owner,
            key=f"`{claim.info.name}` {format_shape(claim.info.shape)} {format_shape(shape)}",
            tensor=claim.info.name,
            notes=notes,
            help=_help(shown),
            severity=Severity.ERROR if misled or _is_refused(context, shown) else severity,
            witness=shown.witness if context.shared(as_declared).inputs.axes else None,
            witness_fails=False,
            fix=fix,
        )


def _is_refused(context: Context, conflict: Conflict) -> bool:
    """The runtime checks an input against its initializer, and the inputs of a Scan body against the node's."""
    claim, owner = conflict.claim, conflict.claim.graph.owner
    if claim.role != Role.PARAMETER or owner is None or owner.op_type != "Scan":
        return claim.role == Role.DEFAULT
    given = dict(zip((info.name for info in claim.graph.inputs), owner.inputs, strict=False))
    return (
        context.loader.knows_shape(owner.graph, given.get(claim.info.name, ""))
        and claim.facts.static_shape is not None
    )


def _are_plain_to_loader(context: Context, groups: list[list[Conflict]]) -> bool:
    """The runtime follows sizes from Shape nodes further than onnx does, and may see through a wrong one."""
    inner = (item for group in groups for item in group if item.claim.role != Role.OUTPUT)
    return not any(item.axes for item in inner) or not context.steps("Shape")


def _misled(context: Context, group: list[Conflict]) -> Node | None:
    """A sound node that the runtime refuses on the strength of these annotations."""
    producers = [item.claim.step.node for item in group if item.claim.step and item.claim.role != Role.OUTPUT]
    return None if not producers or context.faults else context.loader.misled_by(producers)


def _has_wrong_name(conflict: Conflict) -> bool:
    return any(isinstance((conflict.claim.info.shape or ())[axis], str) for axis in conflict.axes)


def _help(conflict: Conflict) -> str:
    claim = conflict.claim
    shape = claim.facts.shape or ()
    if claim.role == Role.DEFAULT:
        return "declare the input with the shape of its initializer, or remove it from the inputs"
    if claim.role in (Role.PARAMETER, Role.RESULT):
        return "correct the shape where the subgraph is built, or leave it undeclared"
    if claim.role != Role.OUTPUT:
        return "after changing a model's shapes, remove its annotations: `del model.graph.value_info[:]`"
    if _has_wrong_name(conflict):
        return (
            "if the declaration is what you meant, look for a size that the export baked in; "
            "otherwise give this axis of the output a name of its own"
        )
    if conflict.axes and all(not isinstance(shape[axis], int) for axis in conflict.axes):
        return "declare this axis of the output dynamic; with the dynamo exporter, use example sizes above 1"
    return (
        "if the declaration is what you meant, look for the node that departs from it, such as a baked "
        "Resize, too little padding or `keepdims`; otherwise declare the output with the shape that it has"
    )
