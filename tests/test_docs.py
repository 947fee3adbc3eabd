import re
import shutil
import subprocess
import sys

import pytest

import onnxlint as library
from onnxlint import limits
from scripts.write_rule_index import INDEX, rule_index
from tests.command_line import GALLERY, ROOT, onnxlint

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_rule_index_is_fresh():
    assert INDEX.read_text(encoding="utf-8") == rule_index(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["README.md", "docs/contract.md"])
def test_shown_output_is_real(page):
    (block, *_) = blocks(page, "console")
    command, *shown = block.splitlines()
    assert "\n".join(shown) in onnxlint(*command.split()[2:], cwd=ROOT).stdout


def test_the_library_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks("docs/library.md", "python")[0], {})
    assert "input-size-constraint" in capsys.readouterr().out


def test_the_configuration_example_is_valid(tmp_path):
    (tmp_path / "onnxlint.toml").write_text(blocks("docs/configuration.md", "toml")[0])
    (tmp_path / "exports" / "llm").mkdir(parents=True)
    model = shutil.copy(GALLERY / "healthy" / "cached_decoder.onnx", tmp_path / "exports" / "llm")
    report = library.lint(model, config=tmp_path / "onnxlint.toml")
    assert report.ok
    assert set(report.contracts) == {"prefill", "decode"}


def test_every_limit_is_documented():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [name for name in vars(limits) if name.isupper() and f"`{name}`" not in page] == []


@pytest.mark.parametrize(("model", "status"), [("healthy/classifier", 0), ("faulty/baked_batch", 1)])
def test_the_pytest_recipe(tmp_path, model, status):
    (tmp_path / "exports").mkdir()
    shutil.copy(GALLERY / f"{model}.onnx", tmp_path / "exports")
    shutil.copy(ROOT / "examples" / "test_models.py", tmp_path)
    assert (
        subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True).returncode
        == status
    )
