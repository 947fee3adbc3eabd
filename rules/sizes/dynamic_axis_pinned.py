import re
from collections.abc import Iterable, Iterator

from onnxlint.plugin import (
    Axis,
    Clause,
    Context,
    Example,
    Finding,
    Fix,
    Pin,
    Severity,
    Step,
    TargetChange,
    Trait,
    grouped,
    is_batch,
    mend_batch_pins,
    origin_of,
    quoted,
    symbols_of,
)

from .._layout import channels_last_advice
from .._remedies import own_remedy
from ._baking import LAYER_KINDS, Culprit, baked_target, culprit_of, has_batch_in_target
from ._clauses import ClauseRule, axes_of, pinned_axes, trails

_LOOKUP = """
    g (float[N, seq, 8] x) => (float[N, seq, 8] y) <int64[3] positions = {0, 1, 2}> {
        rows = Gather(table, positions)
        y = Add(x, rows)
    }
"""


class DynamicAxisPinned(ClauseRule):
    """An axis is declared dynamic, but only one size works.

    The model runs at the example size and fails in production. Tracing stores whatever passes through
    Python as a constant: `int(x.shape[0])`, `len(x)`, a numpy mask, a loop over the batch. Keep such
    sizes as tensor operations and export again, or declare the axis fixed. Renaming an axis in a finished
    file does not make it dynamic.

    It is an error where the export baked the size in, and a warning where a learned weight sets it, as
    with the channels of a convolution. With `--dim batch=1`, a model pinned to that size passes.

    For a float initializer, that rests on its name. One that an exporter made up (`val_3`, `onnx::Add_7`,
    `/layer/Expand`, `zeros_1`) and that holds at most two values counts as baked. Under a name such as `mask`,
    the same tensor counts as learned, and gives a warning. Name the sizes with `--dim` to make that an error.
    """

    name = "dynamic-axis-pinned"
    severity = Severity.ERROR
    failing = (
        Example(
            """
            g (float[batch, 3, 4] x) => (float[A, 12] y)
            <int64[2] target = {1, 12}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[batch, 3, 4] x) => (float[1, 2] y)
            <int64[2] target = {1, -1}> {
                flat = Reshape(x, target)
                y = MatMul(flat, w)
            }
            """,
            at="y",
            weights={"w": (12, 2)},
        ),
        Example(
            """
            g (float[batch, 4] x) => (float[1, 4] y, float[1, 4] z) {
                y, z = Split<split = [1, 1]>(x)
            }
            """,
            at="y",
            opset=11,
        ),
        Example(
            """
            g (int64[N, seq] x) => (int64[N, seq] y)
            <int64[4] steps = {0, 1, 2, 3}> {
                y = Add(x, steps)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[N, H, W] x) => (float[N, 64] y) <int64[2] target = {0, 64}> {
                y = Reshape(x, target)
            }
            """,
            at="y",
        ),
        Example(
            "g (float[N, seq, 8] x) => (float[N, seq, 8] y) { y = Add(x, table) }",
            at="y",
            severity="warning",
            weights={"table": (16, 8)},
        ),
        Example(
            """
            g (float[1, 1, L] x) => (float[1, 1, 16] y) <int64[3] sizes = {1, 1, 16}> {
                resized = Resize(x, "", "", sizes)
                y = Add(x, resized)
            }
            """,
            at="y",
        ),
        Example(
            """
            g (float[batch, 6, 4] x) => (float[2, 24] y) <int64[3] target = {2, -1, 4}> {
                tokens = Reshape(x, target)
                both = Concat<axis = 2>(tokens, x)
                y = Flatten(both)
            }
            """,
            at="both",
        ),
        Example(_LOOKUP, at="y", severity="warning", weights={"table": (3, 8)}),
        Example(_LOOKUP, at="y", weights={"table": (128, 8)}),
    )
    passing = (
        Example("""
            g (float[batch, 3, 4] x) => (float[A, 12] y)
            <int64[2] target = {-1, 12}> {
                y = Reshape(x, target)
            }
            """),
        Example(
            """
            g (float[batch, 3, 4] x) => (float[A, 12] y)
            <int64[2] target = {1, 12}> {
                y = Reshape(x, target)
            }
            """,
            lint={"dims": {"batch": 1}},
        ),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        pins = dict.fromkeys(context.shared(pinned_axes).values())
        for clauses in grouped(pins, lambda clause: (clause.requirement.step.node, clause.choices)):
            yield self._pinned(context, clauses)

    def _pinned(self, context: Context, clauses: list[Clause]) -> Finding:
        lead, axes = max(clauses, key=lambda clause: clause.breaks_intent), axes_of(clauses)
        on_batch = any(context.contract.axes[name].is_batch for name in axes)
        culprit = culprit_of(context, lead.requirement, [context.contract.axes[name] for name in axes])
        working = " and ".join(_working(context, clause) for clause in clauses)
        notes = [culprit.note] if culprit.note else trails(context, lead)
        if lead.sizes is None and (point := context.contract.find(True)):
            notes.append(f"one size that works: {', '.join(f'{name} = {point[name]}' for name in axes)}")
        verdict, clipped = _verdict(context, clauses)
        message = f"{quoted(axes)} {'is' if len(axes) == 1 else 'are'} declared dynamic, but only {verdict}"
        layout = channels_last_advice(context, lead.requirement)
        if layout and lead.requirement.kind == "conv-channel-mismatch":
            layer = lead.requirement.step.node.op_type
            message = f"{layer} reads {quoted(axes)} as its channels, so only {verdict}"
        return self.report(
            context,
            lead,
            message,
            key=f"{quoted(axes)} {working}",
            severity=Severity.ERROR if culprit.is_baked else Severity.WARNING,
            notes=[*notes, *clipped],
            help=layout or _help(context, lead, culprit),
            tensor=culprit.tensor,
            cause=culprit.node,
            fix=_free_the_batch(lead, culprit.reshape) if on_batch and culprit.reshape else None,
        )

    def fix_chains(self, context: Context) -> Iterator[Iterable[Finding]]:
        mended = mend_batch_pins(context.inference, has_batch_in_target, _mend)
        for chain in grouped(mended, lambda item: item[0].axis.name):
            yield [self._foreseen(*item) for item in chain]

    def _foreseen(self, pin: Pin, change: TargetChange) -> Finding:
        name, culprit = pin.axis.name, baked_target(pin.requirement, [change.reshape])
        return self.finding(
            f"`{name}` is declared dynamic, but only {name} = {pin.size} works",
            pin.requirement.step,
            key=f"`{name}` {name} = {pin.size}",
            tensor=culprit and culprit.tensor,
            fix=_fix(change),
        )


def _working(context: Context, clause: Clause) -> str:
    if clause.sizes is None:
        return clause.text.replace("==", "=")
    (name,) = clause.axes
    return _spelled(name, context.contract.sizes(name, clause.choices).describe(name))


def _spelled(name: str, condition: str) -> str:
    return condition.replace(f"or {name} == ", "or ").replace("==", "=")


def _verdict(context: Context, clauses: list[Clause]) -> tuple[str, list[str]]:
    """Where more sizes run than work, the headline names them all, so that trying one does not refute it."""
    running, notes = [], []
    for clause in clauses:
        name = clause.axes[0]
        found = context.overhang(name) if clause.sizes is not None and not clause.choices else None
        text = _spelled(name, found.running.describe(name)) if found else _working(context, clause)
        # A relation may come down to a few sizes of one axis.
        alike = re.fullmatch(r"(\w+) = \d+(?: or \1 = \d+)+", text)
        running.append(text.replace(f"or {alike[1]} = ", "or ") if alike else text)
        if found:
            notes.append(
                f"{_spelled(name, found.clipped.describe(name))} runs only because onnxruntime's CPU kernel "
                f"clips the window of `{found.pool.step.node.label}`, which is larger than its input"
            )
    return f"{' and '.join(running)} {'runs' if notes else 'works'}", notes


def _help(context: Context, clause: Clause, culprit: Culprit) -> str:
    requirement, axis = clause.requirement, context.contract.axes[clause.axes[0]]
    if culprit.tensor in context.inference.inputs.infos:
        return f"declare that axis of `{culprit.tensor}` dynamic too, under the same name"
    if remedy := own_remedy(context, requirement):
        return remedy
    if not culprit.is_baked:
        sides = [requirement.operands.get(side, 0) for side in ("left", "right")]
        if culprit.note is None and len(axis.places) > 1 and all(map(symbols_of, sides)):
            return "if the axes that bear this name are not always equal, give them names of their own"
        if culprit.note is None:
            return "declare this axis fixed, or rewrite this step so that it takes other sizes"
        if requirement.kind in LAYER_KINDS:
            return "declare this axis fixed, since the layer's weight is made for one size"
        if axis.is_batch:
            return "declare this axis fixed, or store the weight once and expand it to the batch"
        return (
            "declare this axis fixed; if it has to vary, slice or interpolate the weight to the input's size"
        )
    if requirement.step.is_a("Split"):
        return "work on the whole tensor instead of looping over this axis in Python, and export again"
    if requirement.step.is_a("Squeeze"):
        return "this axis had size 1 only in the example; remove the squeeze, or name another axis"
    size = f"`x.shape[{axis.places[0].axis}]`"
    if culprit.is_traced_tensor:
        return (
            f"build that constant from {size} with tensor operations (`torch.arange`, `x.new_zeros`), "
            "not with NumPy or a Python int, and export again"
        )
    help = f"compute the size from the tensor ({size}) without turning it into a Python int, and export again"
    if _is_time_of_a_recurrence(context, axis):
        return f"{help}; the dynamo exporter may fix the length after an LSTM or GRU itself, so try `dynamo=False`"
    return help


def _is_time_of_a_recurrence(context: Context, axis: Axis) -> bool:
    shapes = (step.input(0).shape for step in context.steps(Trait.RECURRENT))
    origins = (origin_of(shape[0]) for shape in shapes if shape)
    return not axis.is_batch and any(origin and origin.input_axis in axis.places for origin in origins)


def _free_the_batch(clause: Clause, reshape: Step) -> Fix | None:
    if clause.sizes is None or len(clause.sizes.values) != 1:
        return None
    change = _freeing(reshape, clause.axes[0], int(clause.sizes.values[0]))
    return change and _fix(change)


def _mend(pin: Pin, suspects: Iterable[Step]) -> TargetChange | None:
    culprit = baked_target(pin.requirement, suspects)
    return _freeing(culprit.reshape, pin.axis.name, pin.size) if culprit and culprit.reshape else None


def _freeing(reshape: Step, name: str, baked: int) -> TargetChange | None:
    source, target = reshape.input(0).shape or (), reshape.input(1).values or ()
    for axis, (dim, entry) in enumerate(zip(source, target, strict=False)):
        if is_batch(dim) and entry == baked:
            return TargetChange(reshape, axis, 0)
    if source and target and -1 not in target and name in map(str, symbols_of(source[0])):
        return TargetChange(reshape, 0, -1)
    return None


def _fix(change: TargetChange) -> Fix:
    arguments = {"output": change.reshape.node.outputs[0], "axis": change.axis, "value": change.value}
    return Fix("set-reshape-size", "let the Reshape follow the batch size", safe=False, arguments=arguments)
