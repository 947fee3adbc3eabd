"""The built-in shape functions, one module for each operator family."""

import importlib
import pkgutil
from functools import cache

from onnxlint.inference.registry import Operator, operators_in


@cache
def builtin_operators() -> tuple[Operator, ...]:
    modules = [importlib.import_module(info.name) for info in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return tuple(item for module in modules for item in operators_in(module))
