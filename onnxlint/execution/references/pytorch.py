"""A PyTorch module as the reference. PyTorch is imported already, since the caller has handed one over."""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.execution.comparison.departures import Trace
from onnxlint.execution.comparison.differences import is_float
from onnxlint.execution.inputs.feeds import Feed
from onnxlint.execution.references.pairing import flattened
from onnxlint.execution.references.python import CallableReference
from onnxlint.execution.references.recording import Recorder
from onnxlint.execution.runner import Values
from onnxlint.graph import Graph


def is_module(source: object) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


class ModuleReference(CallableReference):
    noun = "module"
    may_give_fewer = False

    def __init__(self, module: Any, graph: Graph, example: Feed) -> None:
        super().__init__(module, module.forward, graph, example)
        self._module = module
        self._torch = sys.modules["torch"]
        self._recorder: Recorder | None = None
        training = next(
            (name for name, part in module.named_modules() if getattr(part, "training", False)), None
        )
        if training is not None:
            which = f"its submodule `{training}` is" if training else "it is"
            raise UsageError(
                f"the reference cannot be compared, as {which} in training mode; call `.eval()` first"
            )
        floats = (
            tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()
        )
        self._sample = next(floats, None)

    def call(self, inputs: Mapping[str, Any]) -> Any:
        with self._torch.no_grad(), self._torch.random.fork_rng(devices=[]), _restored(self._module):
            if self._recorder is None:
                return super().call(inputs)
            with self._recorder.recording():
                return super().call(inputs)

    def argument(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype == object:
            return value
        is_narrow = is_float(value) and value.itemsize < 4
        tensor = self._torch.from_numpy(value.astype(np.float32) if is_narrow else value.copy())
        if self._sample is not None:
            tensor = tensor.to(self._sample.device, self._sample.dtype if is_narrow else None)
        if self._recorder is not None:
            self._recorder.add_input(tensor)
        return tensor

    def trace(self, inputs: Values) -> Trace | None:
        if isinstance(self._module, self._torch.jit.ScriptModule):
            return None
        self._recorder = recorder = Recorder(self._module)
        try:
            results = [value for _, value in flattened(self.call(self._ordered(inputs)))]
        finally:
            self._recorder = None
        for name, places in self._places.items():
            if places[0] < len(results) and (event := recorder.event_of(results[places[0]])):
                recorder.trace.outputs[name] = event
        return recorder.trace


@contextmanager
def _restored(module: Any) -> Iterator[None]:
    """A forward pass may count calls, cache a table or update a buffer, and the module must be left as it was."""
    held = [item for part in module.modules() for item in (vars(part), *vars(part).values())]
    tables = [(item, dict(item)) for item in held if type(item) in (dict, OrderedDict, defaultdict)]
    lists = [(item, list(item)) for item in held if type(item) in (list, deque)]
    tensors = (*module.buffers(), *(item for item in held if sys.modules["torch"].is_tensor(item)))
    buffers = [(buffer, buffer._version, buffer.clone()) for buffer in tensors if not buffer.is_inference()]
    try:
        yield
    finally:
        for table, entries in tables:
            table.clear()
            table.update(entries)
        for items, earlier in lists:
            items.clear()
            items.extend(earlier)
        for buffer, version, before in buffers:
            if buffer._version != version:
                buffer.copy_(before)
