"""Lints a folder of models on a local Dask cluster: `python lint_on_dask.py FOLDER`."""

import sys
from pathlib import Path

from distributed import Client

import onnxlint

if __name__ == "__main__":
    models = sorted(Path(sys.argv[1]).rglob("*.onnx"))
    with Client(threads_per_worker=1, dashboard_address=None) as client:
        reports = onnxlint.lint_many(models, executor=client.get_executor(pure=False))
    failed = [report for report in reports if not report.ok]
    print(*failed, f"{len(failed)} of {len(reports)} models failed", sep="\n\n")
    sys.exit(bool(failed) or not reports)
