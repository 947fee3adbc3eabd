import json
import os
import shutil
import subprocess
import sys

from onnxlint.engine.catalog import load_catalog
from tests.command_line import GALLERY, ROOT


def test_an_installed_copy_has_every_rule_and_data_file(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    install = [
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run([sys.executable, "-m", *install], check=True)
    assert {path.name for path in site.iterdir() if "-" not in path.name} == {
        "bin",
        "onnxlint",
        "onnxlint_rules",
    }
    assert (site / "onnxlint" / "py.typed").exists()

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    assert python("-c", "import onnxlint_rules; print(onnxlint_rules.__file__)").startswith(str(site))
    rules = json.loads(python("-m", "onnxlint", "rules", "--format", "json"))["rules"]
    assert {rule["name"] for rule in rules} == set(load_catalog().rules)
    assert "dynamic-axis-pinned" in python("-m", "onnxlint", GALLERY, "--format", "html")
