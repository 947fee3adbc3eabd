"""Holds a model against TensorRT's limits of one kind."""

from collections.abc import Iterator

from onnxlint.targets.tensorrt.computed_inputs import computed_inputs
from onnxlint.targets.tensorrt.control_flow import unsupported_control_flow
from onnxlint.targets.tensorrt.element_types import unsupported_types
from onnxlint.targets.tensorrt.forms import unsupported_forms
from onnxlint.targets.tensorrt.named_axes import impossible_profiles
from onnxlint.targets.tensorrt.operators import missing_importers
from onnxlint.targets.tensorrt.parsing import Parsing
from onnxlint.targets.tensorrt.quantization import unsupported_quantization
from onnxlint.targets.unsupported import Questions, Unsupported, UnsupportedKind

_SURVEYS = {
    UnsupportedKind.OPERATOR: missing_importers,
    UnsupportedKind.TYPE: unsupported_types,
    UnsupportedKind.FORM: unsupported_forms,
    UnsupportedKind.COMPUTED_INPUT: computed_inputs,
    UnsupportedKind.CONTROL_FLOW: unsupported_control_flow,
    UnsupportedKind.QUANTIZATION: unsupported_quantization,
    UnsupportedKind.PROFILE: impossible_profiles,
}


def survey(kind: UnsupportedKind, questions: Questions) -> Iterator[Unsupported]:
    """Each once, although a function or a loop body may be visited many times."""
    parsing, seen = Parsing(questions), set()
    for item in _SURVEYS[kind](parsing):
        if item.step is not None and item.doubt is None:
            item = item._replace(doubt=parsing.doubt_about(item.step))
        if (key := (item.step and item.step.node, item.key, item.doubt)) not in seen:
            seen.add(key)
            yield item
