from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Dim,
    Example,
    Finding,
    Rule,
    Severity,
    Shape,
    Step,
    format_shape,
    grouped,
    symbols_of,
)

from ._cuda import is_on_cuda
from ._obstacles import others

_LARGEST_BATCH = 65_535
_MOST_ELEMENTS = 2**31 - 1
_POOL = "g (float[N, 4, 8] x) => (float[N, 4, 7] y) { y = AveragePool <kernel_shape = [2]> (x) }"


def _conv(side: int) -> Example:
    text = f"g (float[1, 1, {side}, {side}] x) => (y) {{ y = Conv(x, w) }}"
    return Example(text, at="y", weights={"w": (64, 1, 1, 1)})


class CudaSizeLimit(Rule):
    """A tensor is larger than cuDNN is known to accept.

    cuDNN has answered `CUDNN_STATUS_NOT_SUPPORTED` to BatchNormalization and AveragePool above a batch of
    65,535, and to convolutions on 2^31 elements or more. Models reach that by folding points, pixels or
    frames into the batch axis, or by taking very large images whole.

    Feed the model in smaller batches or tiles, or keep the folded axis out of the batch.

    Only sizes that the model fixes, or that `--shape` or `--dim` give, are checked. The limits vary with
    the version of cuDNN, so this is never an error; `--run cuda` settles it.
    """

    name = "cuda-size-limit"
    category = "kernels"
    severity = Severity.WARNING
    failing = (
        Example(_POOL, at="y", lint={"dims": {"N": 70_000}}),
        Example(_POOL, at="y", lint={"dims": {"N": (1, 70_000)}}),
        _conv(8192),
    )
    passing = (
        Example(_POOL),
        Example(_POOL, lint={"dims": {"N": 65_535}}),
        Example(_POOL, lint={"dims": {"N": 70_000}, "target": "cpu"}),
        _conv(4096),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        steps = context.steps("AveragePool", "BatchNormalization", "Conv", "ConvTranspose")
        excesses = [
            (step, *excess)
            for step in steps
            if (excess := _excess(context, step)) and is_on_cuda(context, step)
        ]
        for group in grouped(excesses, lambda item: item[0].operator):
            step, amount, limit = group[0]
            shapes = f"{format_shape(step.input(0).shape)} into {format_shape(step.output().shape)}"
            yield self.finding(
                f"{step.operator} gets {amount}, but cuDNN may refuse more than {limit:,}",
                step,
                key=amount,
                notes=[f"it turns {shapes}", *others([item[0] for item in group])],
                help="feed the model in smaller batches or tiles",
            )


def _excess(context: Context, step: Step) -> tuple[str, int] | None:
    if step.scope.guard is False:
        return None
    if step.operator.startswith("Conv"):
        count = max(_largest(context, facts.shape) for facts in (step.input(0), step.output()))
        return (f"{count:,} elements", _MOST_ELEMENTS) if count > _MOST_ELEMENTS else None
    batch = _largest(context, (step.input(0).shape or ())[:1])
    return (f"a batch of {batch:,}", _LARGEST_BATCH) if batch > _LARGEST_BATCH else None


def _largest(context: Context, shape: Shape | None) -> int:
    """The most elements at the sizes that were named; 0 if an axis is left open."""
    count = 1.0
    for size in shape or ():
        if not isinstance(size, int) and not _is_named(context, size):
            return 0
        count *= context.inference.bounds.interval(size)[1]
    return int(count) if count < float("inf") else 0


def _is_named(context: Context, size: Dim) -> bool:
    axes = context.inference.inputs.axes
    return all(symbol.text in axes and axes[symbol.text].highest is not None for symbol in symbols_of(size))
