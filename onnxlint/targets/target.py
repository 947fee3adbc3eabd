"""A deployment that models are held against, looked up by name."""

from typing import NamedTuple

from onnxlint.errors import UsageError
from onnxlint.inference.registry import Dialect
from onnxlint.targets.onnxruntime.dialect import dialect_on
from onnxlint.targets.onnxruntime.releases import Runtime, runtime_for
from onnxlint.text import unknown_name


class Target(NamedTuple):
    providers: tuple[str, ...]
    """Those that may take a node, the preferred one first."""
    is_explicit: bool = True
    """False for the default, of which the user may only want the CPU."""
    version: str | None = None

    @property
    def dialect(self) -> Dialect:
        """What its loader knows, and where it departs from the specification."""
        return dialect_on(*self.providers, version=self.version)

    @property
    def runtime(self) -> Runtime:
        """Its release, with its operators and their kernels."""
        return runtime_for(self.version)

    @property
    def may_use_cuda(self) -> bool:
        return "cuda" in self.providers

    @property
    def needs_cuda(self) -> bool:
        return self.may_use_cuda and self.is_explicit


_TARGETS = {"cuda": Target(("cuda", "cpu")), "cpu": Target(("cpu",))}
DEFAULT_TARGET = _TARGETS["cuda"]._replace(is_explicit=False)


def target_named(name: str | None, version: str | None = None) -> Target:
    if name is not None and name not in _TARGETS:
        raise UsageError(unknown_name("target", str(name), _TARGETS))
    return (DEFAULT_TARGET if name is None else _TARGETS[name])._replace(version=version)
