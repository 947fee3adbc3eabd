"""Parses and builds a model in the child process, and records what TensorRT says."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

from onnxlint.contract import Analysis, Witness
from onnxlint.errors import UsageError
from onnxlint.execution import programs
from onnxlint.execution.observations import Build, Excuse, Failure, FailureKind
from onnxlint.execution.options import RunOptions
from onnxlint.execution.process import BrokenEnvironment, CannotRun, Child, RuntimeFailure
from onnxlint.execution.record import Record
from onnxlint.execution.runner import check_options
from onnxlint.execution.tensorrt import library, messages
from onnxlint.graph import Model
from onnxlint.targets.tensorrt.profile import Profile, asked_profile, narrowed
from onnxlint.text import quoted

T = TypeVar("T")

_EDITIONS = {library.FULL: "TensorRT", library.RTX: "TensorRT-RTX"}
_OLDEST_FULL = 10
_INSTALL = "install the one that you deploy: `pip install tensorrt`, or `pip install tensorrt-rtx`, which needs no GPU"
_NEEDS_GPU = (
    "it needs an NVIDIA GPU and its driver, so check `nvidia-smi`; "
    "without one, use an environment that has `tensorrt-rtx` in its place"
)


def build(analysis: Analysis, options: RunOptions, record: Record) -> None:
    """Only a bad request raises; all else is in the record."""
    check_options(options)
    if contradictions := analysis.inference.inputs.contradictions:
        record.skip("run", f"the model was not built: {contradictions[0].message}", blocking=True)
        return
    try:
        with closing(Child()) as child:
            _Attempt(child, analysis, options, record).carry_out()
    except CannotRun as problem:
        record.skip("run", str(problem), blocking=True)


class _Attempt:
    def __init__(self, child: Child, analysis: Analysis, options: RunOptions, record: Record) -> None:
        self._child = child
        self._analysis = analysis
        self._model = analysis.model
        self._options = options
        self._record = record
        self._profile = asked_profile(analysis)
        self._is_parsed = self._is_built = False

    def carry_out(self) -> None:
        programs.check_external_data(self._model)
        edition, version = self._start()
        self._record.provider, self._record.runtime_version = "tensorrt", version
        failures: list[Failure] = []
        try:
            failures = self._parse() or self._build()
        except RuntimeFailure as error:
            failures = [messages.failure_from(self._model, error.text, None, error.kind)]
        finally:
            self._record.build = Build(
                edition=f"{edition} {version}",
                is_parsed=self._is_parsed,
                is_built=self._is_built,
                failures=tuple(failures),
                profile=self._profile._asdict(),
            )

    def _start(self) -> tuple[str, str]:
        edition = "TensorRT"
        try:
            self._child.prepare()
            package = self._child.request("call", library.installed)
            if package is None:
                raise BrokenEnvironment(f"TensorRT is not installed; {_INSTALL}")
            edition = _EDITIONS[package]
            version: str = self._child.request("call", library.load, package, self._options.device_id)
        except RuntimeFailure as error:
            raise BrokenEnvironment(f"{edition} cannot be imported ({error.text}); {_INSTALL}") from None
        major = version.partition(".")[0]
        if package == library.FULL and major.isdigit() and int(major) < _OLDEST_FULL:
            raise BrokenEnvironment(f"TensorRT {version} is too old; install {_OLDEST_FULL} or later")
        try:
            self._child.request("call", library.start)
        except RuntimeFailure as error:
            said = "".join(self._child.log().splitlines()[-1:]) or error.text
            remedy = _NEEDS_GPU if package == library.FULL else _INSTALL
            raise BrokenEnvironment(f"{edition} {version} does not start ({said}); {remedy}") from None
        for plugins in self._options.custom_op_libraries:
            try:
                self._child.request("call", library.register, os.path.abspath(plugins))
            except RuntimeFailure as error:
                raise UsageError(f"the plugin library cannot be loaded: {error.text}") from None
        return edition, version

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            result: T = self._child.request("call", function, *arguments, timeout=self._options.timeout)
        except RuntimeFailure as error:
            if error.kind == FailureKind.ERROR:
                # It reports a model's faults through its logger, so an exception is about the call.
                raise CannotRun(f"the installed TensorRT raised {error.text}") from None
            raise
        return result

    def _parse(self) -> list[Failure]:
        model, program = self._model, _program(self._model)
        failures = []
        for error in self._call(library.parse, program.source, program.folder):
            indexed = (
                model.graph.nodes[error.node_index : error.node_index + 1] if error.node_index >= 0 else ()
            )
            node = programs.labelled_node(model, error.node_name) or next(iter(indexed), None)
            failures.append(messages.failure_from(model, error.text, node))
        self._is_parsed = not failures
        return failures

    def _build(self) -> list[Failure]:
        failure = self._build_with(self._profile)
        if failure is None:
            return []
        # Nobody promised that the model works at the sizes that were guessed for it.
        modest = narrowed(self._analysis, self._profile)
        if modest != self._profile:
            self._profile = modest
            again = self._build_with(modest)
            if again is None:
                return [replace(failure, doubt=Excuse.SIZES)]
            failure = again
        if failure.inputs is None or not self._rests_on_guesses():
            return [failure]
        reason = (
            "TensorRT refused sizes that were guessed; name those that must work with `--dim` or `--shape`"
        )
        self._record.skip("run", reason, blocking=True)
        return [replace(failure, doubt=Excuse.SIZES)]

    def _rests_on_guesses(self) -> bool:
        """Whether axes were left to us, and the contract cannot say which of their sizes work."""
        contract = self._analysis.contract
        is_guessed = any(not (axis.named_by_user or axis.is_batch) for axis in contract.axes.values())
        return is_guessed and (bool(self._analysis.inference.gaps) or any(contract.limitations()))

    def _build_with(self, profile: Profile) -> Failure | None:
        """A failure has `inputs` if TensorRT blames shapes of the profile."""
        given, needed = self._analysis.inference.inputs.values, self._call(library.shape_inputs)
        if missing := [name for name in needed if name not in given]:
            raise CannotRun(
                f"the model was not built: the values of {quoted(missing)} decide a shape, "
                "so the profile needs them; give them with `--value`"
            )
        shapes = {name: [end[name] for end in profile] for name in profile.minimum}
        values = {name: given[name].reshape(-1).astype(int).tolist() for name in needed}
        outcome = self._call(library.build, shapes, values, _architecture(self._model))
        self._is_built = outcome.is_built
        complaints = [text for text in outcome.warnings if messages.refused_end(text) is not None]
        if not outcome.is_built:
            if blamed := next(filter(messages.is_of_machine, outcome.errors), None):
                raise BrokenEnvironment(f"TensorRT could not build on this machine: {blamed}")
            # The later errors follow from the first.
            complaints = [*outcome.errors, *complaints, "it gave no reason"]
        if not complaints:
            return None
        text = complaints[0]
        failure = messages.failure_from(self._model, text, messages.node_named_in(self._model, text))
        end = messages.refused_end(text)
        return failure if end is None else replace(failure, inputs=Witness(dict(profile[end]), {}))


def _program(model: Model) -> programs.Program:
    """A copy with names that lead back to the nodes, unless the model is too large to be copied."""
    program = programs.labelled(model)
    if program.files:
        program = programs.as_written(model)
    if program.files:
        raise CannotRun("TensorRT cannot take so large a model from memory; save it, and give its path")
    return program


def _architecture(model: Model) -> str:
    """The GPU that the RTX edition builds for: Ada, or Blackwell for the types that only it has."""
    has_new_types = any(tensor.dtype == "float4_e2m1fn" for _, tensor, _ in model.tensors()) or any(
        node.op_type.startswith(("TRT_FP4", "TRT_MXFP8")) for node in model.nodes
    )
    return "SM120" if has_new_types else "SM89"
