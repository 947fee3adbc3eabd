"""Tells a model that does not load from an installed onnxruntime that is older than the target."""

from __future__ import annotations

from collections.abc import Iterator

from onnxlint.errors import UsageError
from onnxlint.execution.process import CannotRun
from onnxlint.execution.session import Session
from onnxlint.inference import Inference
from onnxlint.targets.onnxruntime.kernels import support_of
from onnxlint.targets.onnxruntime.releases import Runtime, runtime_for


def excuse_if_too_new(session: Session, provider: str, target_version: str | None) -> None:
    """After a failed load: raises `CannotRun` if the model needs what only the target's release has."""
    version, target = session.runner.version, runtime_for(target_version)
    try:
        installed = runtime_for(version)
    except UsageError as error:
        raise CannotRun(f"the model did not load, and the installed {error}") from error
    if installed.release >= target.release:
        return
    if lack := next(_lacks(session.analysis.inference, provider, installed, target), None):
        raise CannotRun(
            f"the installed onnxruntime {version} cannot load the model, as it lacks {lack}, which "
            f"{target.version} has; upgrade it, or pass `--runtime-version {installed.version}` if you deploy it"
        )


def _lacks(inference: Inference, provider: str, installed: Runtime, target: Runtime) -> Iterator[str]:
    model = inference.model
    for domain, opset in model.opsets.items():
        if (installed.max_opset_of(domain) or opset) < opset <= (target.max_opset_of(domain) or opset):
            yield f"opset {opset} of `{domain or 'ai.onnx'}`"
    if installed.max_ir_version < model.ir_version <= target.max_ir_version:
        yield f"IR version {model.ir_version}"
    for step in inference.steps:
        operator = step.node.domain, step.node.op_type, step.opset
        if step.function is None and target.knows(*operator) and not installed.knows(*operator):
            yield f"the operator `{step.operator}`"
        old, new = (support_of(step, runtime) for runtime in (installed, target))
        if (
            old
            and new
            and (old.cpu and not new.cpu if provider == "cpu" else old.neither and not new.neither)
        ):
            yield f"a kernel for `{step.operator}` with these types"
