"""Whether onnxruntime can run a node on the CPU and on CUDA, and if not, what stands in the way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import NamedTuple

from onnxlint.graph.native import is_beyond_onnx
from onnxlint.inference import signatures
from onnxlint.inference.facts import FAILED, Facts, Step
from onnxlint.inference.schemas import Schema, newest_opset, schema_for
from onnxlint.targets.onnxruntime import inlining, refusals
from onnxlint.targets.onnxruntime.releases import (
    Constraint,
    Kernel,
    Registration,
    Runtime,
    known_versions,
    runtime_for,
)
from onnxlint.text import listed

# onnxruntime has function bodies of its own for these, which its registry does not show.
_PRIVATE_FUNCTIONS = frozenset(
    {"LayerNormalization", "com.microsoft.FastGelu", "com.microsoft.Gelu", "com.microsoft.QuickGelu"}
)

_FIRST_OPSET_WITH_CAST = 6
_Types = tuple[str | None, ...]


class Signature(NamedTuple):
    """All that decides which kernel a node gets. An omitted slot is None; `?` marks an unknown type."""

    domain: str
    op_type: str
    opset: int
    inputs: _Types
    outputs: _Types

    def type_at(self, constraint: Constraint) -> str | None:
        for is_output, index in constraint.slots:
            side = self.outputs if is_output else self.inputs
            if index < len(side) and side[index] is not None:
                return side[index]
        return None


class ObstacleKind(StrEnum):
    OPERATOR = auto()  # no kernel at any opset
    OPSET = auto()  # none at this one
    TYPE = auto()
    ATTRIBUTE = auto()


class Obstacle(NamedTuple):
    """Why a provider has no kernel for a node."""

    kind: ObstacleKind
    op_type: str
    """The operator that lacks one: the node's own, or one in its function body."""
    subject: str = ""
    """The type or types at fault, or a phrase for the attribute."""
    types: tuple[str, ...] = ()
    """The types that would have a kernel in place of the one at fault."""
    opsets: tuple[int, ...] = ()
    """The opsets at which the node would have a kernel."""
    release: str | None = None
    """The first newer release in which it has one."""
    remedy: str | None = None


class Support(NamedTuple):
    cpu: Obstacle | None = None
    """Why the CPU provider alone cannot load the node."""
    cuda: Obstacle | None = None
    """Why CUDA does not run it, or some part of its function body."""
    neither: Obstacle | None = None
    """Why not even CUDA with the CPU to fall back on can load it."""
    is_certain: bool = True
    """False where an unknown type or function body may hide an obstacle."""
    is_inlined: bool = False
    """Whether a session with CUDA replaces it by its function body."""


_UNKNOWN = Support(is_certain=False)


def support_of(step: Step, runtime: Runtime) -> Support | None:
    """None for a node that needs no kernel, or that fails for another reason before one is looked up."""
    node = step.node
    if step.function is not None or step.operator == "Constant":
        return None
    # The runtime's own domains have one version, which it assumes where the model imports none.
    if node.domain not in step.scope.opsets and newest_opset(node.domain):
        return None
    runtime, registration, schema = _described(node.domain, node.op_type, step.opset, runtime)
    if registration is None:
        return None
    if step.schema is not None and _is_flawed(step, step.schema):
        return None
    inputs = tuple(map(_type_of, step.inputs))
    outputs = tuple(map(_type_of, step.outputs))
    if "" in node.outputs:
        outputs = tuple(kind if name else None for name, kind in zip(node.outputs, outputs, strict=True))
    signature, support = _direct_support(node.domain, node.op_type, step.opset, inputs, outputs, runtime)
    if step.operator in refusals.OPERATORS:
        if rejected := refusals.refusal(refusals.BY_BOTH, step):
            obstacle = _refused(step, rejected)
            return Support(obstacle, obstacle, obstacle)
        if support.cuda is None and (declined := refusals.refusal(refusals.BY_CUDA, step)):
            support = support._replace(cuda=_refused(step, declined), neither=support.cpu)
    if support.cpu is None:
        return support
    if schema is None and support.cuda is None and _runs_widened(signature, runtime):
        # Whether the CPU widens the node or its private body, it runs.
        body = None
    elif schema is None or schema.since != registration.since:
        may_have_body = step.operator in _PRIVATE_FUNCTIONS or (schema is not None and schema.is_function)
        body = _UNKNOWN if may_have_body or is_beyond_onnx(node.domain, step.opset) else None
    else:
        body = _body_support(step, schema, runtime)
    return _with_detours(support, body, _runs_widened(signature, runtime))


def takes(runtime: Runtime, provider: str, operator: tuple[str, str], opset: int, dtype: str) -> bool:
    """Whether a provider has a kernel for an operator whose first input has this type."""
    return _has_kernel(Signature(*operator, opset, (dtype,), ()), runtime, provider) is not False


@cache
def _described(
    domain: str, op_type: str, opset: int, runtime: Runtime
) -> tuple[Runtime, Registration | None, Schema | None]:
    """The release whose table holds for this one, the operator if that loads it, and its specification."""
    runtime = runtime_for(runtime.described_by)
    registration = runtime.registration(domain, op_type, opset)
    if registration is None or registration.deprecated or opset > (runtime.max_opset_of(domain) or 0):
        return runtime, None, None
    return runtime, registration, schema_for(domain, op_type, opset)


def _is_flawed(step: Step, schema: Schema) -> bool:
    if schema.deprecated:
        return True
    if step.outputs and FAILED not in step.outputs[0].doubts:
        return False
    return bool(signatures.form_flaw(step, schema) or signatures.bind_types(step, schema)[1])


def _refused(step: Step, refusal: refusals.Refusal) -> Obstacle:
    return Obstacle(ObstacleKind.ATTRIBUTE, step.node.op_type, refusal.feature, remedy=refusal.remedy)


def _with_detours(direct: Support, body: Support | None, runs_widened: bool) -> Support:
    """Without a kernel of its own, a node runs as its function body, or with float16 cast to float32."""
    if body is not None:
        # The node's own obstacle says more to the user than that of a node which they never wrote.
        cpu = body.cpu and direct.cpu
        direct = direct._replace(cpu=cpu, is_certain=direct.is_certain and body.is_certain)
        if direct.cuda is not None:
            neither = body.neither and direct.neither
            direct = direct._replace(cuda=body.cuda and direct.cuda, neither=neither, is_inlined=True)
    return direct._replace(cpu=None, neither=None) if runs_widened else direct


def _body_support(step: Step, schema: Schema, runtime: Runtime) -> Support | None:
    version = inlining.body_opset(schema, step.opset) if schema.is_function else None
    if version is None:
        return None
    # onnx builds some bodies in C++ that trusts the node to be valid.
    steps = None if FAILED in step.output().doubts else inlining.body_of(step, schema, version)
    return _UNKNOWN if steps is None else _combined(steps, runtime)


@cache
def _combined(steps: Sequence[Step], runtime: Runtime) -> Support:
    parts = [support_of(step, runtime) or _UNKNOWN for step in steps if step.operator != "Constant"]
    return Support(
        cpu=next((part.cpu for part in parts if part.cpu), None),
        cuda=next((part.cuda for part in parts if part.cuda), None),
        neither=next((part.neither for part in parts if part.neither), None),
        is_certain=all(part.is_certain for part in parts),
    )


def _type_of(facts: Facts | None) -> str | None:
    return facts.type_name if facts else None


@cache
def _direct_support(
    domain: str, op_type: str, opset: int, inputs: _Types, outputs: _Types, runtime: Runtime
) -> tuple[Signature, Support]:
    """It takes the parts of a signature, since building one for each node would cost more than the lookup."""
    signature = Signature(domain, op_type, opset, inputs, outputs)
    answers = {provider: _has_kernel(signature, runtime, provider) for provider in ("cpu", "cuda")}
    cpu, cuda = (
        _obstacle(signature, runtime, (provider,)) if answer is False else None
        for provider, answer in answers.items()
    )
    neither = _obstacle(signature, runtime, ("cpu", "cuda")) if cpu and cuda else None
    return signature, Support(cpu, cuda, neither, is_certain=None not in answers.values())


@cache
def _runs_widened(signature: Signature, runtime: Runtime) -> bool:
    if not signature.domain and signature.opset < _FIRST_OPSET_WITH_CAST:
        return False
    if not any(name and (name == "float16" or "?" in name) for name in signature.inputs):
        return False
    inputs, outputs = (
        tuple("float32" if name == "float16" else name for name in side)
        for side in (signature.inputs, signature.outputs)
    )
    return _has_kernel(signature._replace(inputs=inputs, outputs=outputs), runtime, "cpu") is not False


def _kernels(signature: Signature, runtime: Runtime, provider: str) -> tuple[Kernel, ...]:
    registration = runtime.registration(signature.domain, signature.op_type, signature.opset)
    if registration is None:
        return ()
    return registration.cpu if provider == "cpu" else registration.cuda


def _has_kernel(signature: Signature, runtime: Runtime, provider: str) -> bool | None:
    """None where that depends on an unknown type."""
    fitting = [
        kernel for kernel in _kernels(signature, runtime, provider) if not any(_misfits(signature, kernel))
    ]
    if any(all("?" not in (signature.type_at(item) or "") for item in kernel) for kernel in fitting):
        return True
    return None if fitting else False


def _misfits(signature: Signature, kernel: Kernel) -> Iterator[Constraint]:
    for constraint in kernel:
        found = signature.type_at(constraint)
        if found is not None and "?" not in found and found not in constraint.types:
            yield constraint


def _obstacle(signature: Signature, runtime: Runtime, providers: tuple[str, ...]) -> Obstacle:
    def runs(opset: int, release: Runtime) -> bool:
        return any(_has_kernel(signature._replace(opset=opset), release, p) is not False for p in providers)

    every_opset = range(1, (runtime.max_opset_of(signature.domain) or 0) + 1)
    versions = known_versions()
    newer = versions[versions.index(runtime.version) + 1 :]
    obstacle = Obstacle(
        ObstacleKind.OPERATOR,
        signature.op_type,
        opsets=tuple(opset for opset in every_opset if runs(opset, runtime)),
        release=next((version for version in newer if runs(signature.opset, runtime_for(version))), None),
    )
    if kernels := [kernel for provider in providers for kernel in _kernels(signature, runtime, provider)]:
        subject, types = _types_at_fault(signature, kernels)
        return obstacle._replace(kind=ObstacleKind.TYPE, subject=subject, types=types)
    return obstacle._replace(kind=ObstacleKind.OPSET) if obstacle.opsets else obstacle


def _types_at_fault(signature: Signature, kernels: Sequence[Kernel]) -> tuple[str, tuple[str, ...]]:
    """A type that no kernel takes, and those that some do. Failing that, the mix that none takes."""
    accepted: dict[Constraint, set[str]] = {}
    for kernel in kernels:
        for constraint in kernel:
            accepted.setdefault(Constraint(constraint.slots, frozenset()), set()).update(constraint.types)
    merged = tuple(Constraint(key.slots, frozenset(types)) for key, types in sorted(accepted.items()))
    if misfit := next(_misfits(signature, merged), None):
        return signature.type_at(misfit) or "", tuple(sorted(misfit.types))
    schema = schema_for(signature.domain, signature.op_type, signature.opset)
    mix = [f"{found} {_slot_name(key, schema)}" for key in merged if (found := signature.type_at(key))]
    return listed(mix, limit=6), ()


def _slot_name(constraint: Constraint, schema: Schema | None) -> str:
    is_output, index = constraint.slots[0]
    parameter = schema and (schema.output(index) if is_output else schema.input(index))
    return f"`{parameter.name}`" if parameter else f"{'output' if is_output else 'input'} {index}"
