from collections.abc import Iterator
from typing import Any

from onnxlint.plugin import Context, Example, Finding, Rule, Severity, Step, fold_identical

from .._scales import constant_scales

_FIRST_WITH_PIXEL_CENTRES = 11
# Tools that rewrite a model put their own name as its producer, but keep the graph's.
_PYTORCH_GRAPHS = ("torch-jit-export", "torch_jit", "main_graph")


def _exported(node: str, opset: int, size: int = 8, producer: str = "pytorch") -> Example:
    def edit(model: Any) -> None:
        model.producer_name = producer

    text = f"""
        g (float[N, 3, {size}, {size}] x) => (float[N, 3, H, W] y) <float[4] scales = {{1, 1, 2, 2}}> {{
            y = {node}
        }}"""
    return Example(text, at="y", opset=opset, edit=edit)


class LinearResizeShifted(Rule):
    """A linear interpolation was exported from PyTorch below opset 11, where it samples other positions.

    PyTorch interpolates between the centres of pixels. Up to opset 10, Resize and Upsample can only map
    position `i` to `i / scale`, so the picture shifts by a fraction of a pixel, and each such layer adds to
    that. Masks and heat maps end up displaced. Export at opset 11 or later.

    Left alone are nearest-neighbour resizing, maps of one pixel, and the models of other frameworks, which
    may well sample this way.
    """

    name = "linear-resize-shifted"
    category = "silent"
    severity = Severity.WARNING
    failing = (
        _exported('Resize<mode = "linear">(x, scales)', 10),
        _exported('Upsample<mode = "linear">(x, scales)', 9),
    )
    passing = (
        _exported('Resize<mode = "linear">(x, "", scales)', 13),
        _exported('Resize<mode = "nearest">(x, scales)', 10),
        _exported('Resize<mode = "linear">(x, scales)', 10, size=1),
        _exported('Resize<mode = "linear">(x, scales)', 10, producer="tf2onnx"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(
            self.finding(
                f"linear {step.node.op_type} at opset {step.opset} samples other positions than PyTorch does",
                step,
                key=str(step.opset),
                notes=["it reads position `i / scale`, and PyTorch `(i + 0.5) / scale - 0.5`"],
                help="export again at opset 11 or later",
            )
            for step in context.running("Resize", "Upsample")
            if step.opset < _FIRST_WITH_PIXEL_CENTRES
            and step.attributes.get("mode") in ("linear", "bilinear")
            and _is_from_pytorch(context)
            and _interpolates(context, step)
        )


def _is_from_pytorch(context: Context) -> bool:
    model = context.model
    return model.producer.lower().startswith("pytorch") or model.graph.name in _PYTORCH_GRAPHS


def _interpolates(context: Context, step: Step) -> bool:
    """Whether an axis of several pixels may change its size."""
    before, after = step.input(0).shape, step.output().shape
    if before is None or after is None:
        return set(constant_scales(context, step) or ()) != {1}
    return any(old not in (1, new) for old, new in zip(before[2:], after[2:], strict=False))
