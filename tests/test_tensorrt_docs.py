import json
import shutil
from importlib.util import find_spec

import pytest

from tests.command_line import ROOT, onnxlint
from tests.test_docs import blocks

BLOCKS = blocks("docs/tensorrt.md", "console")


@pytest.mark.parametrize(
    ("block", "status"), list(zip(BLOCKS, (1, 0, 0), strict=True)), ids=("target", "run", "trtexec")
)
def test_shown_output_is_real(block, status, tmp_path, monkeypatch):
    command, *shown = block.splitlines()
    if "--run" in command and find_spec("tensorrt") is not None:
        pytest.skip("the page shows the RTX edition")
    (package := tmp_path / "tensorrt_rtx").mkdir()
    shutil.copy(ROOT / "tests" / "execution" / "tensorrt" / "mock_package.py", package / "__init__.py")
    (package / "script.json").write_text(json.dumps({"version": "1.7.1.116"}))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = onnxlint(*command.split()[2:], cwd=ROOT)
    assert result.returncode == status and "\n".join(shown) in result.stdout, result.stdout + result.stderr
