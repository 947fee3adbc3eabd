"""Makes a `Reference` of whatever the caller gave."""

from __future__ import annotations

import inspect
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import Any

from onnx.onnx_ml_pb2 import ModelProto

from onnxlint.contract import Analysis
from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.options import RunOptions
from onnxlint.execution.references.base import Reference
from onnxlint.execution.references.binding import Binding
from onnxlint.execution.references.estimators import as_function
from onnxlint.execution.references.onnx_model import ModelReference
from onnxlint.execution.references.python import CallableReference
from onnxlint.execution.references.pytorch import ModuleReference, is_module
from onnxlint.execution.runner import Runner
from onnxlint.execution.session import Session
from onnxlint.graph import Model, load
from onnxlint.graph.loader import is_onnx_program
from onnxlint.inference import Scenario
from onnxlint.text import unknown_name

_PYTHON_NAME = re.compile(r"(.+\.py):(\w+)", re.DOTALL)


def resolved(reference: Any) -> Any:
    """A `Model`, a PyTorch module or a callable."""
    if isinstance(reference, str | os.PathLike):
        if named := _PYTHON_NAME.fullmatch(os.fspath(reference)):
            path = os.path.abspath(named[1])
            if not os.path.isfile(path):
                raise UsageError(f"no such file: {named[1]}")
            return resolved(_imported(path, named[2], os.stat(path).st_mtime_ns))
        if os.fspath(reference).endswith(".py"):
            raise UsageError(
                f"say which name in the file is the reference, as in {os.fspath(reference)}:model"
            )
    if isinstance(reference, str | os.PathLike | bytes | ModelProto | Model) or is_onnx_program(reference):
        try:
            return load(reference)
        except UnreadableModelError as error:
            raise UsageError(f"the reference cannot be read: {error}") from error
    if any(kind.__module__.partition(".")[0] in ("keras", "tf_keras") for kind in type(reference).__mro__):
        return lambda *inputs: reference(list(inputs) if len(inputs) > 1 else inputs[0], training=False)
    if callable(reference):
        return reference
    if function := as_function(reference):
        return function
    raise UsageError(
        f"a reference must be an ONNX model, a torch.nn.Module or a callable, not {type(reference).__name__}"
    )


def parameters_of(source: Any) -> list[str] | None:
    """None unless it is Python."""
    if source is None or isinstance(source, Model):
        return None
    return Binding(source.forward if is_module(source) else source).names


@contextmanager
def opened(source: Any, analysis: Analysis, options: RunOptions, example: Feed) -> Iterator[Reference | None]:
    graph = analysis.model.graph
    if isinstance(source, Model):
        # In a process of its own, both models stay loaded.
        with Runner(options) as runner:
            yield ModelReference(Session(Analysis(source, analysis.registry, Scenario()), runner), graph)
    elif is_module(source):
        yield ModuleReference(source, graph, example)
    else:
        yield None if source is None else CallableReference(source, source, graph, example)


@cache
def _imported(path: str, name: str, modified: int) -> Any:
    """`modified` makes a changed file run again."""
    folder = os.path.dirname(path)
    sys.path.insert(0, folder)
    try:
        # What the script prints must not get into a report on stdout.
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(path, run_name="onnxlint_reference")
            found: Any = names.get(name)
            found = found() if _builds(found) else found
    except (Exception, SystemExit) as error:
        raise UsageError(f"the reference {path} raised {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if name not in names:
        raise UsageError(
            f"{path}: " + unknown_name("name", name, [item for item in names if not item.startswith("_")])
        )
    return found


def _builds(candidate: Callable[..., Any] | None) -> bool:
    """A function or a class that needs no argument builds the model; one that needs some is the model."""
    if not (inspect.isfunction(candidate) or inspect.isclass(candidate)):
        return False
    parameters = inspect.signature(candidate).parameters.values()
    return inspect.isclass(candidate) or all(item.default is not item.empty for item in parameters)
