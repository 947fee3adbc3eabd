from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Finding,
    Kind,
    Rule,
    Severity,
    Step,
    Trait,
    depends_on_inputs_only,
    fold_identical,
    format_shape,
)

# Windows of 2 and 3 are ordinary downsampling, also where they happen to end at one position.
_SMALLEST_WINDOW = 4
_PER_POSITION: tuple[Kind, ...] = (
    Trait.ELEMENTWISE,
    *"Conv BatchNormalization PRelu Softmax Transpose QuantizeLinear DequantizeLinear".split(),
)


def _pooled(rest: str, pool: str = "AveragePool <kernel_shape = [7, 7]>", size: str = "H, W") -> Example:
    text = f"""
        g (float[N, 8, {size}] x) => (float[A, B] y) {{
            p = {pool} (x)
            {rest}
        }}"""
    return Example(text, at="p", weights={"fc": (8, 10), "wide": (32, 10), "mix": (8, 8, 1, 1)})


class FixedGlobalPool(Rule):
    """A pool with a fixed window stands in for global pooling, on a map whose size is dynamic.

    The window covers the whole map only at the size that the model was exported with. On a larger map
    it ignores the right and bottom edges or returns several positions; on a smaller one it overhangs.
    Either often passes without an error. The cause is `nn.AvgPool2d(7)`, or `F.avg_pool2d(x, x.shape[2:])`,
    whose size the exporter froze.

    Use `nn.AdaptiveAvgPool2d(1)`, `x.mean((2, 3))` or Keras's `GlobalAveragePooling2D`. If the model is
    meant for one input size, declare that size.

    Left alone are windows of 2 or 3, padded pools, pools over fixed axes, and pools whose result is still
    treated as a map.
    """

    name = "fixed-global-pool"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _pooled("f = Flatten(p) y = Gemm(f, fc)"),
        _pooled("c = Conv(p, mix) y = Flatten(c)", "MaxPool <kernel_shape = [7, 7], strides = [7, 7]>"),
        _pooled("s = Constant <value_ints = [-1, 8]> () y = Reshape(p, s)"),
        _pooled(
            "s = Constant <value_ints = [2]> () y = Squeeze(p, s)", "MaxPool <kernel_shape = [50]>", size="T"
        ),
        _pooled("c = Conv(p, mix) gate = Sigmoid(c) m = Mul(x, gate) y = Flatten(m)"),
    )
    passing = (
        _pooled("y = Flatten(p)", "GlobalAveragePool"),
        _pooled("y = Flatten(p)", size="7, 7"),
        _pooled("y = Flatten(p)", "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"),
        _pooled("f = Flatten(p) y = Gemm(f, wide)"),
        _pooled("m = GlobalMaxPool(p) y = Flatten(m)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running(Trait.POOLS):
            if _slides_over_dynamic_map(step) and (evidence := _taken_for_one_position(context, step)):
                window = "x".join(map(str, step.attributes["kernel_shape"]))
                yield self.finding(
                    f"a fixed {window} {step.node.op_type} stands in for global pooling on a map of dynamic size",
                    step,
                    key=window,
                    notes=[
                        f"its input is {format_shape(step.input(0).shape)}, and {evidence}",
                        "it misses part of a larger map and overhangs a smaller one, often without an error",
                    ],
                    help="pool the whole map (`nn.AdaptiveAvgPool2d(1)`, `x.mean((2, 3))`), or fix the input size",
                )


def _slides_over_dynamic_map(step: Step) -> bool:
    shape, pooled, kernel = step.input(0).shape, step.output().shape, step.attributes.get("kernel_shape")
    if shape is None or pooled is None or not kernel or any(step.attributes.get("pads", ())):
        return False
    if str(step.attributes.get("auto_pad")).startswith("SAME"):
        return False
    dynamic = [
        window >= _SMALLEST_WINDOW and depends_on_inputs_only(size)
        for size, window in zip(shape[2:], kernel, strict=False)
        if not isinstance(size, int)
    ]
    return bool(dynamic) and all(dynamic) and all(size == 1 for size in pooled[2:] if isinstance(size, int))


def _taken_for_one_position(context: Context, pool: Step) -> str | None:
    """What shows that the model expects a single position from the pool."""
    positions = {size for size in (pool.output().shape or ())[2:] if not isinstance(size, int)}
    maps = {pool.output()}
    for facts, step in context.downstream(pool.output(), *_PER_POSITION):
        if facts not in maps:
            continue
        if step.is_a(Trait.RESHAPES):
            if _drops_positions(context, facts, step):
                return f"`{step.node.label}` ({step.node.op_type}) reads its result as one vector per sample"
        elif step.operator in ("Mul", "Add") and _meets_whole_map(context, pool, step):
            return f"`{step.node.label}` ({step.node.op_type}) spreads its result over the whole map"
        elif step.is_a(*_PER_POSITION) and positions <= set(step.output().shape or ()):
            is_pointwise = step.operator != "Conv" or set((step.input(1).shape or ())[2:]) == {1}
            if is_pointwise:
                maps.add(step.output())
    for facts, info in zip(context.inference.main.results, context.model.graph.outputs, strict=True):
        if facts in maps and info.shape and set(info.shape[2:]) == {1}:
            return f"the output `{info.name}` is declared {format_shape(info.shape)}"
    return None


def _drops_positions(context: Context, pooled: Facts, reshape: Step) -> bool:
    flat, shape = reshape.output().shape, pooled.shape or ()
    if flat is None or len(flat) > 2:
        return (
            flat is not None
            and reshape.operator == "Squeeze"
            and len(flat) < len(shape)
            and _squeezes(reshape)
        )
    fixed = {size for size in shape[1:] if isinstance(size, int)}
    # A dense layer for several positions shows that the map is meant to stay one.
    return all(
        (step.input(1).shape or (0, 0))[-1 if step.attributes.get("transB") else 0] in fixed
        for _, step in context.downstream(reshape.output(), Trait.ELEMENTWISE)
        if step.operator in ("Gemm", "MatMul")
    ) and (len(flat) < 2 or not isinstance(flat[1], int) or flat[1] in fixed)


def _squeezes(step: Step) -> bool:
    """Whether a Squeeze removes a dynamic axis, which it can only do at size 1."""
    before, after = (
        sum(not isinstance(size, int) for size in f.shape or ()) for f in (step.input(0), step.output())
    )
    return after < before


def _meets_whole_map(context: Context, pool: Step, step: Step) -> bool:
    whole = (pool.input(0).shape or ())[2:]
    return any(
        context.depends_on_data(facts) and (facts.shape or ())[2:] == whole for facts in step.value_inputs
    )
