"""Run healthy models on a provider, in float32 and converted to float16, and print the margins as a table.

    python -m scripts.calibrate cuda [MODEL...]

Without MODEL it builds its own, and adds a published one if that can be downloaded. A MODEL is in float32, and is fed
the .npz file beside it, if there is one. It exits 1 if a healthy model fails or an overflowing one passes.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import onnxlint
from scripts import calibration_models

_PUBLISHED = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
_OVERFLOWING = "loud norm"

Subject = tuple[str, onnx.ModelProto, dict[str, Any]]


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(deepcopy(model), keep_io_types=True)


def subjects(paths: Sequence[Path]) -> Iterator[Subject]:
    for path in paths:
        feed = path.with_suffix(".npz")
        yield path.stem, onnx.load(path), dict(np.load(feed)) if feed.exists() else {}
    if not paths:
        for make in (*calibration_models.HEALTHY, calibration_models.loud_norm):
            yield make.__name__.replace("_", " "), make(), {}
        yield from _published()


def _published() -> Iterator[Subject]:
    try:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(*_PUBLISHED)
    except (ImportError, OSError) as error:
        print(f"{_PUBLISHED[0]} is left out: {error}", file=sys.stderr)
    else:
        yield _PUBLISHED[0], onnx.load(path), {}


def cell(report: onnxlint.Report) -> str:
    if not report.complete:
        sys.exit(str(report))
    ratios = [kept["snr"] for kept in report.runs[0]["provider_signals"].values() if kept["snr"] is not None]
    parts = (
        [f"{min(ratios):.0f} dB" if ratios else "paired"] if report.runs[0]["compared"] else ["not compared"]
    )
    for finding in (item for item in report.findings if item.severity != "info"):
        parts.append(
            f"{finding.severity} `{finding.rule}`" + (f" at {finding.place.op_type}" if finding.place else "")
        )
    return ", ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("provider")
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    arguments = parser.parse_args()
    print("| Model | float32 | float16 |\n|---|---|---|")
    is_calibrated = True
    for name, model, feed in subjects(arguments.models):
        wide, narrow = (
            onnxlint.lint(form, run=arguments.provider, select=["runtime"], feed=feed)
            for form in (model, in_float16(model))
        )
        print(f"| {name} | {cell(wide)} | {cell(narrow)} |", flush=True)
        is_calibrated &= wide.ok and narrow.ok != (name == _OVERFLOWING)
    sys.exit(0 if is_calibrated else 1)


if __name__ == "__main__":
    main()
