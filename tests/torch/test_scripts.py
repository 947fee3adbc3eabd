"""The example, the README, and a reference that is named on the command line."""

import json
import runpy
import sys

import pytest

import onnxlint
from tests.command_line import ROOT
from tests.command_line import onnxlint as command
from tests.test_docs import blocks
from tests.torch.exporting import export, torch

pytestmark = pytest.mark.filterwarnings("ignore")
EXAMPLE = ROOT / "examples" / "export_torch.py"
SCRIPT = """
import torch

class Halves(torch.nn.Module):
    def forward(self, x):
        return x / 2 if x.shape[0] > 5 else x + 1

def model():
    print("loading the checkpoint")
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 4), Halves()).eval()

if __name__ == "__main__":
    raise SystemExit("the export must not run again")
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_passes(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "they agree on" in capsys.readouterr().out


def test_the_readme_shows_what_the_faulty_example_raises(monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), "--traced-branch"])
    with pytest.raises(onnxlint.LintError) as raised:
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    lines = str(raised.value).replace(f"{ROOT}/", "").splitlines()
    for shown in blocks("README.md", "text")[0].splitlines():
        assert any(line.startswith(shown.removesuffix(" ...")) for line in lines), str(raised.value)


def test_a_builder_on_the_command_line_and_a_replay(tmp_path):
    (tmp_path / "export.py").write_text(SCRIPT)
    export(runpy.run_path("export.py")["model"](), {"x": torch.randn(2, 4)}, "m.onnx", dynamo=False)
    check = ("m.onnx", "--reference", "export.py:model")

    done = command(*check, "--save-inputs", "inputs.npz", "--format", "json")
    (finding,) = json.loads(done.stdout)["models"][0]["findings"]
    assert done.returncode == 1
    assert (finding["source"]["module"], finding["witness"]) == ("1", {"x": [6, 4]})

    done = command(*check, "--feed", "inputs.npz")
    assert (done.returncode, "they differ on the feed itself" in done.stdout) == (1, True)
