"""Prints the tables of docs/measurements.md."""

import argparse
import compileall
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import Command, Cost, compare, tool

EXAMPLES = Path(__file__).parent.parent / "examples"
# The buffer starts at a page: into a bytearray, which starts 16 bytes later, AMD processors copy four times slower.
READ = (
    "import mmap, sys; f = open(sys.argv[1], 'rb', 0); b = mmap.mmap(-1, 1 << 20)\nwhile f.readinto(b): pass"
)
# The command, the builder in growing.py, and its size.
GROWING = (
    ("check", "slices", 30),
    ("check", "axes", 120),
    ("check", "columns", 1000),
    ("fix", "baked_reshapes", 100),
    ("fix", "baked_layers", 100),
    ("fix", "equal_weights", 100),
    ("fix", "wide_constants", 100),
    ("fix", "forgotten_casts", 100),
    ("fix", "frozen_outputs", 100),
    ("reduce", "convs", 80),
    ("diff", "decoder_layers", 80),
)


def build(kind: str, path: Path, size: int = 0) -> Path:
    subprocess.run([sys.executable, "-m", "benchmarks.inputs", kind, path, str(size)], check=True)
    return path


def onnxlint(*arguments: str | Path) -> Command:
    return [tool("onnxlint"), *arguments]


def checker(model: Path) -> Command:
    return [
        sys.executable,
        "-c",
        "import onnx, sys; onnx.checker.check_model(sys.argv[1], full_check=True)",
        model,
    ]


def show(rows: dict[str, dict[str, Cost]]) -> None:
    columns = list(next(iter(rows.values())))
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, costs in rows.items():
        print(f"| {name} | {' | '.join(map(str, costs.values()))} |", flush=True)


def peers(folder: Path) -> None:
    rows = {}
    for name in ("all-MiniLM-L6-v2", "Piper", "Kokoro"):
        model = build("published", folder / f"{name}.onnx")
        commands = {
            "onnxlint": onnxlint(model),
            "onnx.checker": checker(model),
            "Polygraphy": [tool("polygraphy"), "check", "lint", model],
            "onnx-doctor": [tool("onnx-doctor"), "check", model],
        }
        rows[name] = compare(commands, runs=5)
    show(rows)
    for peer in list(commands)[1:]:
        ratio = statistics.geometric_mean(
            row["onnxlint"].seconds / row[peer].seconds for row in rows.values()
        )
        print(f"onnxlint takes {ratio:.2f}x the time of {peer}")


def nodes(folder: Path) -> None:
    rows = {}
    for kind in ("chain", "transformer"):
        small, large = (build(kind, folder / f"{kind}{count}.onnx", count) for count in (10_000, 100_000))
        commands = {
            "10,000 nodes": onnxlint(small),
            "100,000 nodes": onnxlint(large),
            "checker": checker(large),
        }
        rows[kind] = compare(commands, runs=3)
    show(rows)


def million(folder: Path) -> None:
    model = build("transformer", folder / "million.onnx", 1_000_000)
    show({"1,000,000 nodes": compare({"onnxlint": onnxlint(model), "checker": checker(model)}, runs=1)})


def growth(folder: Path) -> None:
    small = onnxlint(EXAMPLES.parent / "models" / "healthy" / "cached_decoder.onnx")
    rows, ratios = {}, []
    for command, kind, size in GROWING:
        commands = {"checking a small model": small}
        for column, count in (("this size", size), ("ten times", 10 * size)):
            model = build(kind, folder / f"{kind}{count}.onnx", count)
            more: Command = {
                "fix": ["--unsafe", "-o", "out.onnx"],
                "reduce": ["-o", "out.onnx"],
                "diff": [model],
            }.get(command, [])
            commands[column] = onnxlint(command, model, *more)
        name = f"`{command}`, {size:,} {kind.replace('_', ' ')}"
        rows[name] = compare(commands, runs=3)
        base, once, tenfold = (cost.seconds for cost in rows[name].values())
        ratios.append(
            f"{name}: {once / base:.1f}x a small model; ten times the size takes {tenfold / once:.1f}x"
        )
    show(rows)
    print(*ratios, sep="\n")


def weights(folder: Path) -> None:
    model = build("external", folder / "large.onnx", 10)
    read: Command = [sys.executable, "-c", READ, model.with_suffix(".data")]
    commands = {
        "onnxlint": onnxlint(model),
        "--no-weights": onnxlint(model, "--no-weights"),
        "reading alone": read,
    }
    rows = {"10 GB, cached": compare(commands, runs=3)}
    if sys.platform == "linux":
        rows["10 GB, from disk"] = compare(commands, runs=2, uncached=model.with_suffix(".data"))
    show(rows)


def registry(folder: Path) -> None:
    models = build("folder", folder / "registry", 1000)
    dask: Command = [sys.executable, EXAMPLES / "lint_on_dask.py", models]
    commands = {"--jobs 1": onnxlint(models), "--jobs 0": onnxlint(models, "--jobs", "0"), "Dask": dask}
    show({"1,000 models": compare(commands, runs=1)})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, nodes, growth, weights, registry)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts) + "; million only if named")
    # pip compiles an installed package, as it did the peers, but not an editable one.
    for package in ("onnxlint", "rules"):
        compileall.compile_dir(EXAMPLES.parent / package, quiet=1)
    for chosen in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            (parts | {"million": million})[chosen](Path(scratch))
