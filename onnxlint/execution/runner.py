"""Loads and runs programs on the CPU or on CUDA, in one child process that is replaced when it is spoilt."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.execution import environment
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, Child, FailureKind, RuntimeFailure
from onnxlint.execution.programs import Program

Values = Mapping[str, Any]
"""Inputs or outputs by name: arrays, or lists and dicts for sequences and maps."""


class Runner:
    """Holds one session at a time, so that a large model is in memory only once."""

    def __init__(self, options: RunOptions) -> None:
        _check(options)
        self.version: str | None = None
        self._options = options
        self._libraries = tuple(map(os.path.abspath, options.custom_op_libraries))
        self._child: Child | None = None
        self._cuda_started = False
        self._loaded: tuple[Program, str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def load(self, program: Program, provider: str) -> None:
        """Raises `BrokenEnvironment` or `RuntimeFailure`; it never settles for another provider."""
        if self._loaded == (program, provider):
            return
        self._loaded = None
        child = self._started(provider)
        device = self._options.device_id if provider == "cuda" else None
        arguments = program.source, program.folder, program.files, program.optimize, device, self._libraries
        if not self._request(provider, "load", *arguments):
            raise BrokenEnvironment(environment.cuda_did_not_start(child.log(), child.request("has_driver")))
        self._loaded = program, provider

    def unload(self) -> None:
        """The next run gets a new session, whose random operators start from their seeds."""
        self._loaded = None

    def run(self, program: Program, provider: str, inputs: Values) -> Values:
        self.load(program, provider)
        outputs: Values = self._request(provider, "run", dict(inputs))
        return outputs

    def placement(self, program: Program, provider: str) -> list[tuple[str, str]] | None:
        self.load(program, provider)
        placed: list[tuple[str, str]] | None = self._request(provider, "placement")
        return placed

    def _request(self, provider: str, method: str, *arguments: Any) -> Any:
        assert self._child is not None
        try:
            return self._child.request(method, *arguments, timeout=self._options.timeout)
        except RuntimeFailure as failure:
            if reason := environment.missing_feature(failure.text, self.version):
                raise CannotRun(reason) from failure
            # Some CUDA errors make every later call in the process fail too.
            if failure.kind != FailureKind.ERROR or provider == "cuda":
                self._stop()
            if provider == "cuda" and (reason := environment.blame_on_machine(failure.text)):
                raise BrokenEnvironment(reason) from failure
            raise

    def _started(self, provider: str) -> Child:
        if self._child is None:
            self._child = Child()
            self._start_runtime(self._child)
        if provider == "cuda" and not self._cuda_started:
            try:
                self._start_cuda(self._child)
            except BrokenEnvironment:
                self._stop()
                raise
        return self._child

    def _start_runtime(self, child: Child) -> None:
        try:
            child.prepare()
            self.version, self._has_cuda = child.request("installation")
        except RuntimeFailure as failure:
            self._stop()
            raise BrokenEnvironment(environment.cannot_import(failure.text, self._options.provider)) from None
        if self._has_cuda and self._libraries:
            # A library of CUDA kernels needs them as well.
            child.request("preload_cuda")
        for library in self._libraries:
            try:
                child.request("register", library)
            except RuntimeFailure as failure:
                raise UsageError(f"the custom operator library cannot be loaded: {failure.text}") from None

    def _start_cuda(self, child: Child) -> None:
        if not self._has_cuda:
            raise BrokenEnvironment(environment.built_without_cuda(child.request("wheels")))
        has_driver = child.request("has_driver")
        try:
            child.request("preload_cuda")
            if child.request("load", environment.trial_model(), None, {}, True, self._options.device_id, ()):
                child.request("run", {"x": np.ones(4, np.float32)})
                self._cuda_started = True
                return
            output = child.log()
        except RuntimeFailure as failure:
            output = failure.text
        raise BrokenEnvironment(environment.cuda_did_not_start(output, has_driver))

    def _stop(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child, self._cuda_started, self._loaded = None, False, None


def _check(options: RunOptions) -> None:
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
