"""The built-in shape functions, one module for each operator family."""

import sys
from functools import cache

from onnxlint.inference.registry import Operator, operators_below


@cache
def builtin_operators() -> tuple[Operator, ...]:
    return operators_below(sys.modules[__name__])
