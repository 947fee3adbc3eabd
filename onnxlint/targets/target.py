"""A deployment that models are held against, looked up by name."""

from collections.abc import Iterable
from typing import NamedTuple

from onnxlint.errors import UsageError
from onnxlint.inference.registry import Dialect
from onnxlint.targets.onnxruntime.dialect import dialect_on
from onnxlint.targets.onnxruntime.releases import Runtime, runtime_for
from onnxlint.targets.unsupported import Questions, Unsupported, UnsupportedKind
from onnxlint.text import unknown_name


class Target(NamedTuple):
    providers: tuple[str, ...]
    """Those of onnxruntime that may take a node, the preferred one first. TensorRT has none."""
    is_explicit: bool = True
    """False for the default, of which the user may only want the CPU."""
    version: str | None = None

    @property
    def is_onnxruntime(self) -> bool:
        """If not, onnxruntime's kernels, its placement and the limits of its releases are of no concern."""
        return bool(self.providers)

    @property
    def dialect(self) -> Dialect:
        """What its loader knows, and where it departs from the specification."""
        if self.is_onnxruntime:
            return dialect_on(*self.providers, version=self.version)
        from onnxlint.targets.tensorrt.dialect import DIALECT

        return DIALECT

    @property
    def runtime(self) -> Runtime:
        """Its release, with its operators and their kernels. For TensorRT the newest, as a list of operators."""
        return runtime_for(self.version)

    @property
    def may_use_cuda(self) -> bool:
        return "cuda" in self.providers

    @property
    def needs_cuda(self) -> bool:
        return self.may_use_cuda and self.is_explicit

    def unsupported(self, kind: UnsupportedKind, questions: Questions) -> Iterable[Unsupported]:
        """What TensorRT will not build. onnxruntime's limits are kernels and requirements instead."""
        if self.is_onnxruntime:
            return ()
        from onnxlint.targets.tensorrt.survey import survey

        return survey(kind, questions)


_TARGETS = {"cuda": Target(("cuda", "cpu")), "cpu": Target(("cpu",)), "tensorrt": Target(())}
DEFAULT_TARGET = _TARGETS["cuda"]._replace(is_explicit=False)


def target_named(name: str | None, version: str | None = None) -> Target:
    if name is not None and name not in _TARGETS:
        raise UsageError(unknown_name("target", str(name), _TARGETS))
    target = DEFAULT_TARGET if name is None else _TARGETS[name]
    if target.is_onnxruntime:
        return target._replace(version=version)
    # A configuration may name the onnxruntime of another deployment.
    if version is not None and not version.startswith("1."):
        raise UsageError(f"the runtime version names an onnxruntime; TensorRT {version} cannot be chosen")
    return target
