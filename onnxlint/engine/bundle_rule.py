"""Rules over a bundle, and all that they may know about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from onnxlint.bundles.bundle import Bundle
from onnxlint.config.settings import Settings
from onnxlint.contract.analysis import Analysis
from onnxlint.diagnostics.findings import Finding, Skipped
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.context import Context
from onnxlint.engine.linter import lint_model
from onnxlint.engine.rule import Rule
from onnxlint.errors import NewerFormatError, UnreadableModelError
from onnxlint.execution.decoding.results import Decoding, DecodingKind
from onnxlint.graph.loader import load
from onnxlint.inference.scenario import Scenario

B = TypeVar("B", bound=Bundle)
T = TypeVar("T")


class BundleContext(Generic[B]):
    def __init__(self, bundle: B, settings_of: Callable[[str], Settings]) -> None:
        self.bundle = bundle
        self.skipped: list[tuple[str, Skipped]] = []
        """With the file that each is about."""
        self.decoded: list[str] = []
        """The decoders whose cache was seen to change nothing."""
        self._settings_of = settings_of
        self._models: dict[str, Context | None] = {}
        self._shared: dict[Callable[[BundleContext[B]], Any], Any] = {}

    def model(self, path: str) -> Context | None:
        """A model at all of its sizes. None if it cannot be read, which its own report says."""
        if path not in self._models:
            settings = self._unrestricted(path)
            catalog = load_catalog(settings.plugins)
            try:
                analysis = Analysis(load(path), catalog.registry(settings), Scenario())
                self._models[path] = Context(analysis, settings, catalog.wording, None)
            except (UnreadableModelError, NewerFormatError):
                self._models[path] = None
        return self._models[path]

    def model_at(self, path: str, sizes: Scenario) -> Context | None:
        """The same at some of its sizes. It is worked out anew each time."""
        if (context := self.model(path)) is None:
            return None
        settings = replace(self._unrestricted(path), sizes=sizes)
        catalog = load_catalog(settings.plugins)
        return Context(
            Analysis(context.model, catalog.registry(settings), sizes), settings, catalog.wording, None
        )

    def findings_at(self, path: str, sizes: Scenario) -> Sequence[Finding]:
        """The faults of shape and size in a model if these sizes must work. With `--run`, it is run at them."""
        context = self.model(path)
        if context is None:
            return ()
        # What the user made of those rules is meant for the model's own report.
        settings = replace(
            self._unrestricted(path), sizes=sizes, select=("shapes", "sizes"), ignore=(), severities={}
        )
        if settings.run is not None:
            settings = replace(settings, run=replace(settings.run, feed={}, expect={}, reference=None))
        report = lint_model(context.model, settings)
        self.skipped += [(path, item) for item in report.skipped if item.blocking]
        return report.findings

    def decode(
        self, check: str, first: str, later: str, *, encoder: str | None = None, plain: str | None = None
    ) -> Decoding | None:
        """Read a prompt with `first`, and the next tokens with `later` and the cache. None without `--run`."""
        settings, paths = self._settings_of(later), (first, later, encoder, plain)
        if (options := settings.run) is None:
            if check in (settings.select or ()):
                self.skip(check, later, "it checks nothing unless the model is run; add --run", blocking=True)
            return None
        from onnxlint.execution.decoding.comparing import decode

        one, other, *rest = (
            model._analysis if path and (model := self.model(path)) else None for path in paths
        )
        decoding = decode(one, other, rest[0], rest[1], options) if one and other else None
        if decoding is not None and decoding.kind == DecodingKind.AGREES:
            self.decoded.append(later)
        return decoding

    def skip(self, check: str, file: str, reason: str, *, blocking: bool = False) -> None:
        """Say that something could not be checked."""
        self.skipped.append((file, Skipped(check, reason, blocking)))

    def shared(self, compute: Callable[[BundleContext[B]], T]) -> T:
        """The result of `compute(context)`, worked out once for all rules that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: T = self._shared[compute]
        return result

    def _unrestricted(self, path: str) -> Settings:
        settings = replace(self._settings_of(path), sizes=Scenario(), scenarios={})
        # The files of a bundle speak of onnxruntime, whatever else its models are held against.
        if settings.run is not None and str(settings.run.provider) == "tensorrt":
            settings = replace(settings, run=None)
        return settings if settings.deployment.is_onnxruntime else replace(settings, target=None)


class BundleRule(Rule, Generic[B]):
    """Checks the files of one kind of bundle against each other. Each finding is at a `Spot`."""

    kind: ClassVar[type[Bundle]]
    per_scenario = False

    def check_bundle(self, context: BundleContext[B]) -> Iterable[Finding]:
        raise NotImplementedError(f"{type(self).__name__} does not define `check_bundle`")

    def check(self, context: Context) -> Iterable[Finding]:
        # A model that is checked alone is in no bundle.
        return ()
