"""How onnxruntime reads the specification."""

from functools import cache

from onnxlint.inference.dialect import Departure
from onnxlint.inference.registry import Dialect, operators_below
from onnxlint.targets.onnxruntime import restrictions
from onnxlint.targets.onnxruntime.loader import OnnxruntimeLoader
from onnxlint.targets.onnxruntime.releases import runtime_for


@cache
def dialect_on(*providers: str, version: str | None = None) -> Dialect:
    runtime = runtime_for(version)
    # Every departure that inference knows of was observed in onnxruntime.
    return Dialect(
        frozenset(Departure),
        OnnxruntimeLoader,
        operators_below(restrictions),
        providers,
        runtime.schema,
        runtime.release,
    )
