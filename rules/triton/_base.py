"""What the rules over a model's folder share: its versions, as the server would load them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias

from onnxlint.plugin import (
    BundleContext,
    BundleRule,
    Context,
    Finding,
    Severity,
    Spot,
    closest,
    listed,
    quoted,
    triton,
)

Folder: TypeAlias = BundleContext[triton.ModelFolder]

# Keeps a file of nothing but wrong names from taking quadratic time.
_MOST_CANDIDATES = 200


class Loaded(NamedTuple):
    version: triton.Version
    model: Context
    serving: triton.Serving


class TritonRule(BundleRule[triton.ModelFolder]):
    kind = triton.ModelFolder
    category = "triton"
    severity = Severity.ERROR

    def fault(self, message: str, at: Spot, key: str, help: str, tensor: str | None = None) -> Finding:
        return self.finding(message, at, key=key, help=help, tensor=tensor)


def is_checked(folder: triton.ModelFolder) -> bool:
    return folder.is_readable and folder.backend != triton.Backend.OTHER


def in_each_version(
    context: Folder, check: Callable[[Loaded], Iterable[Finding]], *, also_unserved: bool = False
) -> Iterator[Finding]:
    """One finding stands for all the versions that have it."""
    folder = context.bundle
    found: dict[tuple[str, int | None, Severity, bool], tuple[Finding, list[triton.Version]]] = {}
    for version in folder.versions if is_checked(folder) else ():
        is_wanted = version.path in folder.models and (version.is_served or also_unserved)
        if is_wanted and (model := context.model(version.path)):
            for finding in check(Loaded(version, model, triton.Serving(folder.config, model.inference))):
                identity = finding.message, finding.line, finding.severity, version.is_served
                found.setdefault(identity, (finding, []))[1].append(version)
    in_served = {identity[:2] for identity in found if identity[-1]}
    for identity, (finding, versions) in found.items():
        if versions[0].is_served or identity[:2] not in in_served:
            yield _weighed(finding, folder, versions)


def _weighed(finding: Finding, folder: triton.ModelFolder, versions: Sequence[triton.Version]) -> Finding:
    names = quoted(dict.fromkeys(folder.relative(version.path) for version in versions))
    if not folder.has_config:
        finding = replace(finding, file=versions[-1].path)
    if not versions[0].is_served:
        numbers = listed([str(number) for number in dict.fromkeys(item.number for item in versions)])
        message = f"in version {numbers}, which is not served, {finding.message}"
        return replace(finding, message=message, severity=Severity.INFO)
    if not folder.is_in_repository:
        note = "this holds if Triton serves the folder, which has its layout but no `config.pbtxt`"
        return unproven(finding, note)
    return finding.noting(f"in {names}") if len(folder.versions) > 1 else finding


def unproven(finding: Finding, why: str) -> Finding:
    severity = Severity.WARNING if finding.severity == Severity.ERROR else finding.severity
    return replace(finding, severity=severity).noting(why)


def completion_notes(serving: triton.Serving) -> list[str]:
    if not serving.is_batch_completed:
        return []
    cause = "the inputs or outputs are not listed and every first axis is dynamic"
    return [f"{cause}, so Triton sets `max_batch_size` to {serving.max_batch_size}"]


def unbatching(serving: triton.Serving) -> str:
    """How to turn batching off."""
    if serving.is_completed:
        return "list all inputs and outputs with `max_batch_size: 0`"
    return "set `max_batch_size: 0` and put the first axis into each `dims`"


def choices(name: str, names: Iterable[str]) -> str:
    """Help with a name that does not exist."""
    names = list(islice(names, _MOST_CANDIDATES))
    if match := closest(name, names) or (names[0] if len(names) == 1 else None):
        return f"write `{match}`"
    return f"choose from {quoted(names, 8)}" if names else "remove it"


def whole(serving: triton.Serving, shape: Iterable[int]) -> str:
    """A shape that has the batch axis, if there is one."""
    return dims(shape) + " with the batch" * serving.is_batched


def dims(shape: Iterable[int]) -> str:
    return str(list(shape))
