"""The CPU's side of a comparison: the form of the model that gives the reference, and the one that shows rounding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from onnxlint.execution.narrow.emulation import has_narrow_floats
from onnxlint.execution.narrow.reference_copies import as_coarse, as_exact, float32_products
from onnxlint.execution.process import CannotRun, FailureKind, RuntimeFailure
from onnxlint.execution.providers import provider_named
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Copier, Run, Session, node_by_node


class CpuSide:
    def __init__(self, session: Session, provider: str) -> None:
        self._session = session
        inference = session.analysis.inference
        self.is_narrow = has_narrow_floats(inference)
        self.coarsens_products = provider_named(provider).coarsens_products and bool(
            float32_products(inference)
        )

    def reference(self, run: Run) -> tuple[Session, Run]:
        """From the first form that runs. Raises the failure of the model as it stands if none does."""
        failures = {}
        for session in self._forms():
            try:
                return session, session.run(run.trial, "cpu", run.inputs)
            except RuntimeFailure as failure:
                failures[session] = failure
                if failure.kind == FailureKind.HANG:
                    break
        raise failures.get(self._session) or next(iter(failures.values()))

    def coarse(self, run: Run, names: Sequence[str] = ()) -> Values | None:
        """The outputs and these tensors, if the CPU rounds as the provider does. None if there is nothing to round."""
        if self._coarse is None:
            return None
        try:
            if names:
                return self._coarse.fetch(names, replace(run, provider="cpu"))
            return self._coarse.run(run.trial, "cpu", run.inputs).outputs
        except RuntimeFailure:
            # It then excuses nothing, so the difference is reported.
            return None

    def _forms(self) -> Iterator[Session]:
        """As it stands, the CPU rounds some narrow tensors and not others, and lacks most kernels for bfloat16."""
        if self._exact is not None:
            yield self._exact
        yield self._session
        yield self._unoptimized

    @cached_property
    def _exact(self) -> Session | None:
        return self._copy(as_exact) if self.is_narrow else None

    @cached_property
    def _coarse(self) -> Session | None:
        return (
            self._copy(partial(as_coarse, products=self.coarsens_products))
            if self.is_narrow or self.coarsens_products
            else None
        )

    @cached_property
    def _unoptimized(self) -> Session:
        return Session(self._session.analysis, self._session.runner, node_by_node)

    def _copy(self, copier: Copier) -> Session | None:
        try:
            return Session(self._session.analysis, self._session.runner, copier)
        except CannotRun:
            # Its opset is too old to be widened, and the other forms serve.
            return None
