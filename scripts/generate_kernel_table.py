"""Write onnxlint/targets/onnxruntime/kernels.json and schemas.json from the registries of onnxruntime's releases.

    python scripts/generate_kernel_table.py              add or renew the installed release
    python scripts/generate_kernel_table.py 1.20 1.21    add or renew these, installed into a scratch folder

What the tables say of the other releases is kept. No GPU is needed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from onnxlint.inference.schemas import type_name
from onnxlint.targets.onnxruntime.releases import SCHEMA_TABLE, TABLE
from scripts import cuda_stand_in, schema_table

PROVIDERS = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda"}
OPEN_ENDED = 2**31 - 1
LAST_RELEASE_WITH_NUMPY_1 = 18

Release = dict[str, Any]
"""`version`, `ir_version`, `opsets` and `operators`, which maps (operator, since) to its kernels."""


def read_release(package: Path, stand_in: Path) -> tuple[Release, schema_table.Signatures]:
    """What the onnxruntime-gpu package in this folder says of itself."""
    environment = {**os.environ, "LD_LIBRARY_PATH": str(stand_in), "PYTHONPATH": str(package.parent)}
    reader = Path(__file__).with_name("read_registry.py")
    registry = json.loads(subprocess.check_output([sys.executable, reader], env=environment))
    by_operator = defaultdict(list)
    for kernel in registry.pop("kernels"):
        if kernel["provider"] in PROVIDERS:
            by_operator[kernel["domain"], kernel["op_type"]].append(kernel)
    operators, signatures = {}, {}
    for schema in registry.pop("schemas"):
        name = ".".join(filter(None, (schema["domain"], schema["op_type"])))
        kernels = by_operator[schema["domain"], schema["op_type"]]
        operators[name, schema["since"]] = None if schema["deprecated"] else _kernels_of(schema, kernels)
        if schema["signature"]:
            signatures[name, schema["since"]] = schema_table.spelled(schema["signature"])
    return {**registry, "operators": operators}, signatures


def _kernels_of(schema: dict[str, Any], kernels: list[dict[str, Any]]) -> tuple[tuple[Any, ...], ...]:
    """For the CPU and for CUDA, each kernel as pairs of the slots and the types that it takes there."""
    found: dict[str, set[Any]] = {provider: set() for provider in PROVIDERS}
    for kernel in kernels:
        first, last = kernel["versions"]
        # An open-ended range matches only the version at which it starts.
        if first == schema["since"] or first < schema["since"] <= last < OPEN_ENDED:
            constraints = {
                _slots(schema, variable): frozenset(map(type_name, types))
                for variable, types in kernel["types"].items()
            }
            found[kernel["provider"]].add(frozenset(item for item in constraints.items() if item[0]))
    return tuple(tuple(sorted(map(_spelled, _merged(each)))) for each in found.values())


def _slots(schema: dict[str, Any], variable: str) -> str:
    """`i0 i1 o0`. A kernel names a type variable or, failing that, a parameter."""
    slots = [
        (f"{side[0]}{index}", formal)
        for side in ("inputs", "outputs")
        for index, formal in enumerate(schema[side])
    ]
    by_type = [slot for slot, (_, typed) in slots if typed == variable]
    return " ".join(by_type or [slot for slot, (name, _) in slots if name == variable])


def _merged(kernels: set[Any]) -> set[Any]:
    """Joins the kernels that differ in one constraint only, as most differ just in their float type."""
    for slots in sorted({slots for kernel in kernels for slots, _ in kernel}):
        unions: dict[Any, frozenset[str]] = defaultdict(frozenset)
        others = {kernel for kernel in kernels if slots not in dict(kernel)}
        for kernel in kernels - others:
            unions[frozenset(item for item in kernel if item[0] != slots)] |= dict(kernel)[slots]
        kernels = others | {rest | {(slots, types)} for rest, types in unions.items()}
    return kernels


def _spelled(kernel: Any) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((slots, "|".join(sorted(types))) for slots, types in kernel))


def minor_of(version: str) -> int:
    return int(version.split(".")[1])


def pack(releases: dict[int, Release]) -> dict[str, Any]:
    """The table. Equal type lists and kernel lists are stored once, and a row spans releases that agree."""
    types: dict[str, int] = {}
    lists: dict[Any, int] = {}
    rows = defaultdict(list)
    for key in sorted({key for release in releases.values() for key in release["operators"]}):
        history = [(minor, releases[minor]["operators"].get(key, "absent")) for minor in sorted(releases)]
        for kernels, run in groupby(history, key=lambda item: item[1]):
            minors = [minor for minor, _ in run]
            if kernels != "absent":
                indices = [lists.setdefault(each, len(lists)) for each in kernels or ()]
                rows[key[0]].append([key[1], minors[0], minors[-1], *indices])
    kernel_lists = [
        [{slots: types.setdefault(names, len(types)) for slots, names in kernel} for kernel in each]
        for each in lists
    ]
    return {
        "releases": {
            str(minor): {name: value for name, value in releases[minor].items() if name != "operators"}
            for minor in sorted(releases)
        },
        "operators": rows,
        "kernels": kernel_lists,
        "types": list(types),
    }


def unpack(table: dict[str, Any]) -> dict[int, Release]:
    lists = [
        tuple(tuple((slots, table["types"][index]) for slots, index in kernel.items()) for kernel in each)
        for each in table["kernels"]
    ]
    releases = {int(minor): {**limits, "operators": {}} for minor, limits in table["releases"].items()}
    for name, rows in table["operators"].items():
        for since, first, last, *indices in rows:
            for minor in releases.keys() & range(first, last + 1):
                releases[minor]["operators"][name, since] = tuple(lists[index] for index in indices) or None
    return releases


def _lines(table: dict[str, Any]) -> Iterator[str]:
    """One entry a line, so that the file can be searched and its changes read."""
    for section, contents in table.items():
        if isinstance(contents, dict):
            entries, (opening, closing) = (
                [_compact({key: value})[1:-1] for key, value in contents.items()],
                "{}",
            )
        else:
            entries, (opening, closing) = list(map(_compact, contents)), "[]"
        yield f'"{section}":{opening}\n' + ",\n".join(entries) + f"\n{closing}"


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def save(path: Path, table: dict[str, Any]) -> None:
    path.write_text("{\n" + ",\n".join(_lines(table)) + "\n}\n")


def _install(version: str, folder: Path) -> Path:
    numpy = ["numpy<2"] if minor_of(version) <= LAST_RELEASE_WITH_NUMPY_1 else []
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
    subprocess.run([*pip, f"onnxruntime-gpu=={version}.*", *numpy], check=True)
    return folder / "onnxruntime"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("versions", nargs="*", metavar="VERSION")
    releases = unpack(json.loads(TABLE.read_text())) if TABLE.exists() else {}
    schemas = schema_table.unpack(json.loads(SCHEMA_TABLE.read_text())) if SCHEMA_TABLE.exists() else {}
    for version in parser.parse_args().versions or [None]:
        with tempfile.TemporaryDirectory() as scratch:
            package = _install(version, Path(scratch)) if version else cuda_stand_in.installed_package()
            if (reason := cuda_stand_in.obstacle(package)) or package is None:
                sys.exit(reason)
            release, signatures = read_release(
                package, cuda_stand_in.build(Path(scratch, "stand-in"), package)
            )
        minor = minor_of(release["version"])
        releases[minor], schemas[minor] = release, signatures
        save(TABLE, pack(releases))
        save(SCHEMA_TABLE, schema_table.pack(schemas))
        print(f"read onnxruntime {release['version']}")


if __name__ == "__main__":
    main()
