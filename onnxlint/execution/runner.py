"""Loads and runs programs on any provider, in one child process that is replaced when it is spoilt."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.execution import environment
from onnxlint.execution.observations import FailureKind
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, Child, RuntimeFailure
from onnxlint.execution.programs import Program
from onnxlint.execution.providers import provider_named

Values = Mapping[str, Any]
"""Inputs or outputs by name: arrays, or lists and dicts for sequences and maps."""


class Runner:
    """Holds one session at a time, so that a large model is in memory only once."""

    def __init__(self, options: RunOptions) -> None:
        check_options(options)
        self.version: str | None = None
        self.timeout = options.timeout
        self._options = options
        self._libraries = tuple(map(os.path.abspath, options.custom_op_libraries))
        self._variables: Mapping[str, str] = {}
        self._child: Child | None = None
        self._ready: set[str] = set()
        self._loaded: tuple[Program, str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def load(self, program: Program, provider: str) -> None:
        """Raises `BrokenEnvironment` or `RuntimeFailure`; it never settles for another provider."""
        self._with_room(provider, partial(self._load, program, provider))

    def unload(self) -> None:
        """The next run gets a new session, whose random operators start from their seeds."""
        self._loaded = None

    def run(self, program: Program, provider: str, inputs: Values) -> Values:
        def attempt() -> Any:
            self._load(program, provider)
            return self._request(provider, "run", dict(inputs))

        outputs: Values = self._with_room(provider, attempt)
        return {program.aliases.get(name, name): value for name, value in outputs.items()}

    def placement(self, program: Program, provider: str) -> list[tuple[str, str]] | None:
        self.load(program, provider)
        placed = self._request(provider, "placement")
        return placed and [(name, "cpu" if is_on_cpu else provider) for name, is_on_cpu in placed]

    @contextmanager
    def synchronous(self, provider: str) -> Iterator[None]:
        """Within it, an error of a kernel surfaces at its own node, and not at a later one."""
        self._restart_with(provider_named(provider).synchronous)
        try:
            yield
        finally:
            self._restart_with({})

    @contextmanager
    def impatient(self, timeout: float) -> Iterator[None]:
        self.timeout = timeout
        try:
            yield
        finally:
            self.timeout = self._options.timeout

    def _restart_with(self, variables: Mapping[str, str]) -> None:
        if variables != self._variables:
            self._stop()
            self._variables = variables

    def _with_room(self, provider: str, request: Callable[[], Any], may_retry: bool = True) -> Any:
        """A model is out of memory only if that happens twice on a device that others leave alone."""
        try:
            return request()
        except RuntimeFailure as failure:
            if provider == "cpu" or failure.kind != FailureKind.MEMORY:
                raise
            child = self._started(provider)
            memory = child.request("call", provider_named(provider).memory, self._options.device_id)
            if reason := environment.full_device(failure.text, memory):
                raise BrokenEnvironment(reason) from failure
            if not may_retry:
                raise
        return self._with_room(provider, request, may_retry=False)

    def _load(self, program: Program, provider: str) -> None:
        if self._loaded == (program, provider):
            return
        self._loaded = None
        child = self._started(provider)
        if not self._request(provider, "load", *self._arguments(program, provider), self._libraries):
            raise self._not_started(child, provider, child.log())
        self._loaded = program, provider

    def _arguments(self, program: Program, provider: str) -> tuple[Any, ...]:
        model = program.source, program.folder, program.files, program.optimize
        return *model, provider_named(provider), self._options.device_id, program.strict

    def _request(self, provider: str, method: str, *arguments: Any) -> Any:
        assert self._child is not None
        try:
            return self._child.request(method, *arguments, timeout=self.timeout)
        except RuntimeFailure as failure:
            lack = environment.missing_feature(failure.text, self.version)
            if reason := lack or environment.unbound_cache(failure.text):
                raise CannotRun(reason) from failure
            said = failure.text + (self._child.log() if failure.kind == FailureKind.CRASH else "")
            # Some errors of a device make every later call in the process fail too.
            if failure.kind != FailureKind.ERROR or provider != "cpu":
                self._stop()
            if reason := provider_named(provider).machine_fault(said):
                raise BrokenEnvironment(reason) from failure
            raise

    def _started(self, provider: str) -> Child:
        try:
            if self._child is None:
                self._child = Child(self._variables)
                self._start_runtime(self._child)
            if provider != "cpu" and provider not in self._ready:
                self._start_provider(self._child, provider)
        except BrokenEnvironment:
            self._stop()
            raise
        return self._child

    def _start_runtime(self, child: Child) -> None:
        try:
            child.prepare()
            self.version = child.request("version")
        except RuntimeFailure as failure:
            wanted = provider_named(self._options.first_choice)
            raise BrokenEnvironment(environment.cannot_import(failure.text, wanted)) from None
        if self._libraries:
            # A library of CUDA kernels needs CUDA's own to load at all.
            child.request("call", provider_named("cuda").prepare)
        for library in self._libraries:
            try:
                child.request("register", library)
            except RuntimeFailure as failure:
                raise UsageError(f"the custom operator library cannot be loaded: {failure.text}") from None

    def _start_provider(self, child: Child, provider: str) -> None:
        try:
            if obstacle := child.request("call", provider_named(provider).prepare):
                raise BrokenEnvironment(obstacle)
            if child.request("load", *self._arguments(Program(environment.trial_model()), provider), ()):
                child.request("run", {"x": np.ones(4, np.float32)})
                self._ready.add(provider)
                return
            output = child.log()
        except RuntimeFailure as failure:
            is_full = failure.kind == FailureKind.MEMORY
            if is_full and (reason := environment.full_device(failure.text, None)):
                raise BrokenEnvironment(reason) from failure
            output = failure.text
            if failure.kind != FailureKind.ERROR:
                output += f"\n{child.log()}"
                self._stop()
                self._child = child = Child()
        raise self._not_started(child, provider, output)

    def _not_started(self, child: Child, name: str, output: str) -> BrokenEnvironment:
        provider = provider_named(name)
        return BrokenEnvironment(
            provider.machine_fault(output) or child.request("call", provider.did_not_start, output)
        )

    def _stop(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child, self._ready, self._loaded = None, set(), None


def check_options(options: RunOptions) -> None:
    for name in ("min_cosine", "min_top1"):
        share = getattr(options, name)
        if share is not None and not (isinstance(share, int | float) and 0 <= share <= 1):
            raise UsageError(f"`{name}` must be a number from 0 to 1, not {share!r}")
    for name in ("atol", "rtol", "budget", "min_snr"):
        value = getattr(options, name)
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise UsageError(f"`{name}` must be a number from 0 up, not {value!r}")
    if not (isinstance(options.timeout, int | float) and options.timeout > 0):
        raise UsageError(f"`timeout` must be a positive number of seconds, not {options.timeout!r}")
    if not (isinstance(options.device_id, int) and options.device_id >= 0):
        raise UsageError(f"`device_id` must be a whole number from 0 up, not {options.device_id!r}")
    for library in options.custom_op_libraries:
        if not os.path.isfile(library):
            raise UsageError(f"no such custom operator library: {library}")
