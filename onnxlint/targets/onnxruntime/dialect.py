"""How onnxruntime reads the specification."""

from onnxlint.inference.dialect import Departure
from onnxlint.inference.registry import Dialect, operators_in
from onnxlint.targets.onnxruntime import restrictions
from onnxlint.targets.onnxruntime.loader import OnnxruntimeLoader

# Every departure that inference knows of was observed in onnxruntime.
DIALECT = Dialect(frozenset(Departure), OnnxruntimeLoader, tuple(operators_in(restrictions)))
