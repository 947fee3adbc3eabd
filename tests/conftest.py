import os
from pathlib import Path

import pytest

from scripts import cuda_stand_in as stand_in
from tests.execution.running import RELU, reasons, run


@pytest.fixture(scope="session")
def cuda_stand_in(tmp_path_factory) -> Path:
    """A folder for a child's LD_LIBRARY_PATH, with which the real CUDA provider starts without a GPU."""
    package = stand_in.installed_package()
    if reason := stand_in.obstacle(package):
        pytest.skip(reason)
    return stand_in.build(tmp_path_factory.mktemp("cuda-stand-in"), package)


@pytest.fixture(scope="session")
def webgpu() -> None:
    """Skips a test where the provider does not start, unless ONNXLINT_NEEDS_WEBGPU says that it must."""
    report = run(RELU, "webgpu")
    if not report.complete:
        (pytest.fail if os.environ.get("ONNXLINT_NEEDS_WEBGPU") else pytest.skip)(reasons(report, "run"))
