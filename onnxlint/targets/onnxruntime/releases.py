"""What each release of onnxruntime knows: its version limits, its operators and their kernels.

`scripts/generate_kernel_table.py` writes kernels.json from the releases' own registries:

- `releases`: for each minor version, its limits.
- `operators`: rows of [since opset, first release, last release, CPU kernels, CUDA kernels]. The last two
  index `kernels`, and are absent where the operator is deprecated.
- `kernels`: lists of kernels. Each maps slots (`i0 i1 o0`: inputs and outputs) to an index of `types`.

It also writes schemas.json, the signatures of the operators that onnxruntime defines itself, as rows of
[since opset, first release, last release, signature]. A parameter is [name, type variable, index of `types`, option].
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from onnxlint.errors import UsageError
from onnxlint.inference.facts import Step
from onnxlint.inference.schemas import Parameter, Schema, newest_opset, schema_for
from onnxlint.inference.signatures import bind_types, form_flaw

TABLE = Path(__file__).with_name("kernels.json")
SCHEMA_TABLE = TABLE.with_name("schemas.json")

_UNLIMITED = 2**31 - 1
# Its wheels cannot list their registry. It has the limits of 1.16, whose kernels stand in for its own.
_OLDEST = 1, 15


class Constraint(NamedTuple):
    slots: tuple[tuple[bool, int], ...]
    """Whether each is an output, and its position. The first that a node fills decides."""
    types: frozenset[str]


Kernel = tuple[Constraint, ...]


class Registration(NamedTuple):
    """One version of an operator, and the kernels for it."""

    since: int
    deprecated: bool
    cpu: tuple[Kernel, ...] = ()
    cuda: tuple[Kernel, ...] = ()


class Runtime:
    """One release of onnxruntime. One that is newer than the table is given the benefit of every doubt."""

    def __init__(self, release: tuple[int, int], minor: int) -> None:
        self.release = release
        self.version = "{}.{}".format(*release)
        """Such as "1.20"."""
        self.described_by = f"1.{minor}"
        """The release whose operators and kernels stand for its own: itself, if the table has it."""
        self.is_known = release <= (1, minor)
        """False for a release newer than the table, whose limits are unknown."""
        self._minor = minor
        self._limits = _table()["releases"][str(minor)]
        self.max_opset: int = self._limits["opsets"][""] if self.is_known else _UNLIMITED
        self.max_ir_version: int = self._limits["ir_version"] if self.is_known else _UNLIMITED

    def __repr__(self) -> str:
        return f"Runtime({self.version!r})"

    def max_opset_of(self, domain: str) -> int | None:
        """The newest version of a domain that it loads; None where it sets no limit, as for a custom one."""
        return self._limits["opsets"].get(domain) if self.is_known else None

    def knows(self, domain: str, op_type: str, opset: int) -> bool:
        """Whether it has a schema for the operator at this opset, be it deprecated or without a kernel."""
        if self.registration(domain, op_type, opset) is not None:
            return True
        if self.is_known:
            return False
        is_beyond_onnx = opset > (newest_opset(domain) or _UNLIMITED)
        return domain == "com.microsoft" or is_beyond_onnx or schema_for(domain, op_type, opset) is not None

    def registration(self, domain: str, op_type: str, opset: int) -> Registration | None:
        """The version of an operator that holds at this opset."""
        return _registration(self._minor, domain, op_type, opset)

    def schema(self, domain: str, op_type: str, opset: int) -> Schema | None:
        """The signature that it holds a node against: the specification's, or else its own."""
        return schema_for(domain, op_type, opset) or self.own_schema(domain, op_type, opset)

    def own_schema(self, domain: str, op_type: str, opset: int) -> Schema | None:
        """The signature of an operator that it defines itself. They change freely from release to release."""
        registration = self.registration(domain, op_type, opset) if self.is_known else None
        if registration is None:
            return None
        return _own_schema(self._minor, _qualified(domain, op_type), registration.since)

    def releases_taking(self, step: Step) -> list[str]:
        """The known releases, oldest first, whose own signature for its operator a node meets."""
        key = step.node.domain, step.node.op_type, step.opset
        return [
            version
            for version in known_versions()
            if (schema := runtime_for(version).own_schema(*key))
            and not (form_flaw(step, schema) or bind_types(step, schema)[1])
        ]


@cache
def runtime_for(version: str | None = None) -> Runtime:
    """The release that a version such as "1.20" or "1.20.1" names; by default the newest in the table."""
    known = known_versions()
    numbers = re.fullmatch(r"(\d{1,9})\.(\d{1,9})(\..+)?", version or known[-1])
    if numbers is None:
        raise UsageError(f"the runtime version must look like 1.20, not `{version}`")
    release = int(numbers[1]), int(numbers[2])
    if release < _OLDEST:
        raise UsageError(
            f"onnxruntime {version} is too old: onnxlint knows {_OLDEST[0]}.{_OLDEST[1]} to {known[-1]}"
        )
    minors = list(map(int, _table()["releases"]))
    return Runtime(release, next((minor for minor in minors if (1, minor) >= release), minors[-1]))


def known_versions() -> list[str]:
    """The releases in the table, oldest first."""
    return [f"1.{minor}" for minor in _table()["releases"]]


@cache
def _table() -> Any:
    return json.loads(TABLE.read_bytes())


@cache
def _registration(minor: int, domain: str, op_type: str, opset: int) -> Registration | None:
    if "." in op_type:
        return None
    rows = _table()["operators"].get(_qualified(domain, op_type), ())
    row = max((row for row in rows if row[0] <= opset and row[1] <= minor <= row[2]), default=None)
    return None if row is None else Registration(row[0], len(row) == 3, *map(_kernels, row[3:]))


def _qualified(domain: str, op_type: str) -> str:
    return f"{domain}.{op_type}" if domain else op_type


@cache
def _schema_table() -> Any:
    return json.loads(SCHEMA_TABLE.read_bytes())


@cache
def _own_schema(minor: int, name: str, since: int) -> Schema | None:
    rows = _schema_table()["operators"].get(name, ())
    found = next((row[3] for row in rows if row[0] == since and row[1] <= minor <= row[2]), None)
    if found is None:
        return None
    fewest_inputs, most_inputs, fewest_outputs, most_outputs = found["counts"]
    return Schema(
        since,
        tuple(_parameter(*formal) for formal in found["inputs"]),
        tuple(_parameter(*formal) for formal in found["outputs"]),
        range(fewest_inputs, most_inputs + 1),
        range(fewest_outputs, most_outputs + 1),
        found["attributes"],
        tuple(found["required"]),
        found["takes_any_attribute"],
    )


def _parameter(name: str, variable: str, types: int, option: str) -> Parameter:
    allowed = frozenset(_schema_table()["types"][types].split("|"))
    return Parameter(name, variable, allowed, option == "optional", option == "variadic")


def _kernels(index: int) -> tuple[Kernel, ...]:
    return tuple(
        tuple(_constraint(slots, types) for slots, types in kernel.items())
        for kernel in _table()["kernels"][index]
    )


@cache
def _constraint(slots: str, types: int) -> Constraint:
    places = tuple((slot[0] == "o", int(slot[1:])) for slot in slots.split())
    return Constraint(places, frozenset(_table()["types"][types].split("|")))
