from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Rule,
    Severity,
    Step,
    format_shape,
    grouped,
    has_too_many_axes,
    most_axes,
)

from ._cuda import is_on_cuda, severity_on_cuda
from ._obstacles import others

_NINE = "2, 2, 2, 2, 2, 2, 2, 2, 2"


def _add(other: str, **arguments: object) -> Example:
    text = f"g (float[{_NINE}] x, float[{other}] z) => (float[{_NINE}] y) {{ y = Add(x, z) }}"
    severity = "error" if arguments.get("target") == "cuda" else None
    return Example(text, at="y", severity=severity, lint=arguments)


def _permuted(order: str) -> Example:
    text = f"g (float[{_NINE}] x) => (float[{_NINE}] y) {{ y = Transpose <perm = [{order}]> (x) }}"
    return Example(text, at="y")


class CudaRankLimit(Rule):
    """A tensor has more axes than the CUDA kernel can index, so the model fails when it runs there.

    CUDA's kernels for broadcasting, Transpose, Expand, Slice, Tile, Pad and TopK hold at most 8 axes,
    and that for Resize 5. The model loads, passes every test on the CPU, and then fails on a GPU with
    "TArray size must be within range". Patchifying video and nested windows reach such ranks.

    Reshape so that neighbouring axes which are treated alike become one, or do the operation in two steps.

    It is an error under `--target cuda`, a warning by default, and silent under `--target cpu`. What the
    kernels simplify by themselves is left alone: equal shapes, a scalar or per-channel operand, and axes
    that they can merge.
    """

    name = "cuda-rank-limit"
    category = "kernels"
    severity = Severity.WARNING
    failing = (
        _add("2, 1, 2"),
        _add("2, 1, 2", target="cuda"),
        _permuted("8, 7, 6, 5, 4, 3, 2, 1, 0"),
        Example(
            """
            g (float[1, 1, 2, 2, 2, 2] x) => (y) <int64[6] sizes = {1, 1, 4, 4, 4, 4}> {
                y = Resize(x, , , sizes)
            }""",
            at="y",
        ),
    )
    passing = (
        _add(_NINE),
        _add("2, 1, 1"),
        _add("2, 1, 2", target="cpu"),
        _permuted("1, 0, 2, 3, 4, 5, 6, 7, 8"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        steps = [step for step in context.steps() if has_too_many_axes(step) and is_on_cuda(context, step)]
        for first, *rest in grouped(steps, lambda step: step.operator):
            shape = first.output().shape or ()
            tensors = [facts for facts in (*first.inputs, first.output()) if facts is not None]
            is_proven = (
                all(facts.static_size and not facts.doubts for facts in tensors)
                and first.always_runs
                and not _may_be_merged(context, first)
            )
            yield self.finding(
                f"{first.operator} works on {len(shape)} axes, but its CUDA kernel takes at most {most_axes(first)}",
                first,
                key=str(len(shape)),
                notes=[f"its result is {format_shape(shape)}", *others([first, *rest])],
                help="reshape so that neighbouring axes which are treated alike become one",
                severity=severity_on_cuda(context, is_proven),
            )


def _may_be_merged(context: Context, step: Step) -> bool:
    """Graph optimizations push a Transpose through other nodes, and cancel it against another."""
    return step.operator == "Transpose" and len(context.steps("Transpose")) > 1
