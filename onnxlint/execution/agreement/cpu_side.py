"""The CPU's side of a comparison: the form of the model that gives the reference, and the one that shows rounding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from onnxlint.execution.comparison.differences import is_quantized
from onnxlint.execution.narrow.emulation import as_stored, has_narrow_floats
from onnxlint.execution.narrow.reference_copies import as_coarse, as_exact, float32_products
from onnxlint.execution.observations import FailureKind
from onnxlint.execution.process import CannotRun, RuntimeFailure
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
        return _values(self._coarse, run, names)

    def overflowing(self, run: Run) -> Values | None:
        """The outputs if narrow tensors also have only their own type's range."""
        return _values(self._copy(as_stored) if self.is_narrow else None, run, ())

    def _forms(self) -> Iterator[Session]:
        """As it stands, the CPU rounds some narrow tensors and not others, and lacks most kernels for bfloat16."""
        if self._exact is not None:
            yield self._exact
        # Fused integer kernels saturate on many CPUs, and would then be the side that is wrong.
        is_fusion_lossy = is_quantized(self._session.analysis.inference)
        yield from (self._session, self._unoptimized)[:: -1 if is_fusion_lossy else 1]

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


def _values(session: Session | None, run: Run, names: Sequence[str]) -> Values | None:
    if session is None:
        return None
    try:
        if names:
            return session.fetch(names, replace(run, provider="cpu"))
        return session.run(run.trial, "cpu", run.inputs).outputs
    except RuntimeFailure:
        # It then explains nothing, so the difference stands as it is.
        return None
