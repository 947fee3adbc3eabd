from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    Found,
    Rule,
    Severity,
    Step,
    Trait,
    all_of,
    at_least,
    format_shape,
    symbols_of,
)

_BY_AXIS = ("Gather", "GatherElements", "Scatter", "ScatterElements")
_BY_TUPLE = ("GatherND", "ScatterND")
_BEST = """
    g (float[{scores}] scores, float[{boxes}, 4] boxes) => (float[5, 4] y) <int64[1] k = {{5}}> {{
        [top] best, at = TopK(scores, k)
        [pick] y = Gather(boxes, at)
    }}
"""
_MASKED = """
    g (bool[2, {width}] mask, float[2, 6] x) => (float[K] y) {{
        [find] at = NonZero(mask)
        rows = Transpose(at)
        [pick] y = GatherND(x, rows)
    }}
"""


class IndexFromLongerAxis(Rule):
    """Indices that the data picks on one axis are used on a shorter one.

    TopK, ArgMax, NonZero and NonMaxSuppression may point anywhere in what they search. If that is longer than
    the tensor that is then read or written, the model works until the data points past the end: the CPU provider
    fails there, and CUDA reads zeros without a word. Typical causes are anchors that keep the size they were
    traced at, a mask of another shape than its tensor, and a table of labels that lacks a class.

    It is a warning where the axis is shorter at every size, or at sizes that you name. Where a dynamic axis may
    outgrow a fixed one, or fall short of it, it is an info. Indices that the model compares with something, as in
    `i[i < n]`, are left alone, and so is a search of padded scores.
    """

    name = "index-from-longer-axis"
    category = "sizes"
    severity = Severity.WARNING
    failing = (
        Example(_BEST.format(scores=100, boxes=60), at="pick"),
        Example(_BEST.format(scores="N", boxes=60), at="pick", lint={"dims": {"N": (5, 80)}}),
        Example(_BEST.format(scores="N", boxes=60), at="pick", severity="info"),
        Example(_MASKED.format(width=8), at="pick"),
    )
    passing = (
        Example(_BEST.format(scores="N", boxes="N")),
        Example(_BEST.format(scores="N", boxes="M")),
        Example(_BEST.format(scores="N", boxes=60), lint={"dims": {"N": (5, 60)}}),
        Example(_MASKED.format(width=6)),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        if not context.steps("ArgMax", "ArgMin", "TopK", "NonZero", "NonMaxSuppression"):
            return
        seen: set[tuple[Step, Dim, Dim]] = set()
        for step in context.running(*_BY_AXIS, *_BY_TUPLE):
            found = context.found(step.input(1))
            if found is None or not step.output().is_trusted or not context.depends_on_data(found.searched):
                continue
            for axis, searched, size in _addressed(step, found):
                if (cause := (found.search, searched, size)) not in seen:
                    seen.add(cause)
                    yield from self._judged(context, step, found, axis, searched, size)

    def _judged(
        self, context: Context, step: Step, found: Found, axis: int, searched: Dim, size: Dim
    ) -> Iterator[Finding]:
        contract, is_longer = context.contract, at_least(searched, size + 1)
        axes = [contract.axes.get(symbol.text) for symbol in symbols_of(searched - size)]
        is_named = all(item and item.named_by_user for item in axes)
        always = step.scope.guard is True and context.inference.bounds.holds(is_longer) is True
        # Two dynamic axes are often one that the export named twice.
        may_be = not always and (is_named or isinstance(searched, int) or isinstance(size, int))
        point = contract.find(all_of(is_longer, step.scope.guard)) if may_be else None
        if (not always and point is None) or _is_guarded(context, found):
            return
        shapes = [
            f"`{facts.name}` is {format_shape(facts.shape)}" for facts in (found.searched, step.input(0))
        ]
        data, search = step.input(0), found.search
        yield self.finding(
            f"`{search.node.label}` picks among {searched} positions, but axis {axis} of `{data.name}` has {size}",
            step,
            key=f"`{search.node.label}` {axis}",
            notes=[
                "; ".join(shapes),
                "it fails for the data that points past the end",
            ],
            help="give both tensors the same length on that axis; one may have kept the size that it was traced at",
            severity=Severity.WARNING if always or is_named else Severity.INFO,
            witness=None if point is None else contract.witness_at(point),
            cause=search.node,
        )


def _is_guarded(context: Context, found: Found) -> bool:
    """Whether the model keeps the far indices out: it compares them with something, or they point at padding."""
    compared = (context.found(facts) for step in context.steps(Trait.COMPARES) for facts in step.value_inputs)
    return found.searched.made_by("Pad") or any(other and other.search is found.search for other in compared)


def _addressed(step: Step, found: Found) -> list[tuple[int, Dim, Dim]]:
    """Each axis of the data, with the size that its indices were picked from, and its own."""
    data, indices = step.input(0).shape, step.input(1).shape
    if not data or indices is None:
        return []
    if step.is_a(*_BY_AXIS):
        axis = step.attributes.get("axis", 0) % len(data)
        return [(axis, found.sizes[0], data[axis])] if len(found.sizes) == 1 else []
    is_tuple = indices[-1] == 1 if len(found.sizes) == 1 else found.axis == len(indices) - 1
    first = step.attributes.get("batch_dims", 0)
    return [(axis, size, data[axis]) for axis, size in enumerate(found.sizes, first)] if is_tuple else []
