"""How onnxruntime reads the specification."""

from functools import cache, partial

from onnxlint.inference.dialect import Departure
from onnxlint.inference.registry import Dialect, operators_below
from onnxlint.targets.onnxruntime import restrictions
from onnxlint.targets.onnxruntime.loader import OnnxruntimeLoader
from onnxlint.targets.onnxruntime.releases import runtime_for

_LAST_SEEN_WITHOUT = {Departure.RESHAPE_SOLVES_AROUND_ZEROS: (1, 24)}
_FIRST_SEEN_WITHOUT = {Departure.CONV_CHECKS_LESS: (1, 32)}


@cache
def dialect_on(*providers: str, version: str | None = None) -> Dialect:
    runtime = runtime_for(version)
    # Every departure that inference knows of was observed in onnxruntime.
    absent = {departure for departure, last in _LAST_SEEN_WITHOUT.items() if runtime.release[:2] <= last}
    absent |= {departure for departure, first in _FIRST_SEEN_WITHOUT.items() if runtime.release[:2] >= first}
    return Dialect(
        frozenset(Departure) - absent - {Departure.POOL_MAY_OVERHANG},
        partial(OnnxruntimeLoader, release=runtime.release),
        operators_below(restrictions),
        providers,
        runtime.schema,
        runtime.release,
    )
