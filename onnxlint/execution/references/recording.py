"""Records each operation of a PyTorch module in one forward pass, with the submodule and the line that made it."""

from __future__ import annotations

import os
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from onnxlint.execution.comparison.departures import Event, Trace, event_for
from onnxlint.execution.inputs.arrays import to_numpy
from onnxlint.graph import Source

_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep


class Recorder:
    def __init__(self, module: Any) -> None:
        self.trace = Trace()
        self._module = module
        self._torch = sys.modules["torch"]
        self._hidden = (self._torch.__path__[0] + os.sep, _OWN_FOLDER)
        self._events: dict[int, tuple[Callable[[], Any], Event]] = {}
        self._open_modules = [""]
        self._occurrences = Counter[tuple[object, ...]]()
        self._is_paused = False

    def add_input(self, tensor: Any) -> None:
        self._is_paused = True
        event = self._add(("input",), tensor, [], from_input=True)
        event.from_floats = event.is_float
        self._is_paused = False

    def event_of(self, tensor: Any) -> Event | None:
        reference, event = self._events.get(id(tensor), (lambda: None, None))
        return event if reference() is tensor else None

    @contextmanager
    def recording(self) -> Iterator[None]:
        record = self._record

        class Mode(self._torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
            def __torch_function__(
                self, function: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                return record(function, args, kwargs or {})

        with ExitStack() as stack:
            for name, part in self._module.named_modules():
                if name and not isinstance(part, self._torch.jit.ScriptModule):
                    entering = part.register_forward_pre_hook(
                        lambda *_, name=name: self._open_modules.append(name)
                    )
                    stack.callback(entering.remove)
                    stack.callback(part.register_forward_hook(self._leave).remove)
            with Mode():
                yield

    def _leave(self, *_: object) -> None:
        self.trace.module_ends.setdefault(self._open_modules.pop(), len(self.trace.events))

    def _record(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        made = [] if self._is_paused else list(self._tensors_in(args[0] if name == "__setitem__" else result))
        if made:
            read = list(self._tensors_in((args, tuple(kwargs.values()))))
            parents = [event for event in map(self.event_of, read) if event is not None]
            reads_weight = any(isinstance(tensor, self._torch.nn.Parameter) for tensor in read)
            source = self._source()
            # What was handed back as it came, as by `contiguous`, is no new tensor.
            is_in_place = (
                name == "__setitem__" or name.startswith("__i") or name.endswith("_") or kwargs.get("inplace")
            )
            for tensor in made:
                if is_in_place or not any(tensor is other for other in read):
                    self._add((source, name), tensor, parents, reads_weight=reads_weight, source=source)
        return result

    def _add(self, place: tuple[object, ...], tensor: Any, parents: list[Event], **more: Any) -> Event:
        self._occurrences[place] += 1
        value = to_numpy(tensor) if self._is_readable(tensor) else None
        event = event_for((*place, self._occurrences[place]), value, parents, **more)
        self.trace.events.append(event)
        self._events[id(tensor)] = weakref.ref(tensor), event
        return event

    def _is_readable(self, tensor: Any) -> bool:
        """Under `vmap`, with which transformers builds its masks, a tensor has no values of its own."""
        return (
            self._torch._C._functorch.peek_interpreter_stack() is None
            and tensor.layout == self._torch.strided
            and not (tensor.is_complex() or tensor.is_quantized or tensor.is_nested or tensor.is_meta)
        )

    def _tensors_in(self, value: Any) -> Iterator[Any]:
        if isinstance(value, self._torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from (tensor for item in value for tensor in self._tensors_in(item))

    def _source(self) -> Source:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_code.co_filename.startswith(self._hidden):
            if frame.f_code.co_name == "call" and frame.f_code.co_filename.startswith(_OWN_FOLDER):
                # A module that is all PyTorch's own has no line of the user's.
                return Source(module=self._open_modules[-1])
            frame = frame.f_back
        if frame is None:
            return Source(module=self._open_modules[-1])
        return Source(
            frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname, self._open_modules[-1]
        )
