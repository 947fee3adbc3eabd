import json
import re
import shutil

import pytest

import onnxlint as library
from onnxlint.config.configuration import read_configuration
from tests.command_line import GALLERY, ROOT, onnxlint


@pytest.fixture
def project(tmp_path):
    (tmp_path / "exports" / "old").mkdir(parents=True)
    shutil.copy(GALLERY / "faulty" / "baked_batch.onnx", tmp_path / "exports" / "old" / "baked.onnx")
    shutil.copy(GALLERY / "healthy" / "cached_decoder.onnx", tmp_path / "exports" / "decoder.onnx")
    return tmp_path


def loud(project, text, model="old/baked.onnx", **arguments):
    (project / "onnxlint.toml").write_text(text)
    report = library.lint(project / "exports" / model, config=project / "onnxlint.toml", **arguments)
    return [f"{finding.severity} {finding.rule}" for finding in report.findings if finding.severity != "info"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ["error dynamic-axis-pinned"]),
        ('ignore = ["sizes"]', []),
        ('select = ["dynamic-axis-pinned"]\nignore = ["sizes"]', ["error dynamic-axis-pinned"]),
        ("dims = { batch = 1 }", []),
        ('shapes = { image = "2x3x16x16" }', ["error reshape-size-mismatch"]),
        ('severities = { dynamic-axis-pinned = "warning" }', ["warning dynamic-axis-pinned"]),
        ('[[ignores]]\nrules = ["sizes"]\nnodes = ["/Re*"]', []),
        ('[[ignores]]\nrules = ["shapes"]\nnodes = ["/Re*"]', ["error dynamic-axis-pinned"]),
        ('[[overrides]]\nmodels = ["exports/old/*.onnx"]\ndims = { batch = 1 }', []),
        ('[[overrides]]\nmodels = ["baked.onnx"]\ndims = { batch = 1 }', []),
        ('[[overrides]]\nmodels = ["exports/*.onnx"]\ndims = { batch = 1 }', ["error dynamic-axis-pinned"]),
    ],
)
def test_settings_take_effect(project, text, expected):
    assert loud(project, text) == expected


def test_arguments_win(project):
    assert loud(project, "dims = { batch = 1 }", dims={"batch": 2}) == ["error reshape-size-mismatch"]
    assert loud(project, "dims = { batch = 1 }", shapes={"image": [2, 3, 16, 16]}) == [
        "error reshape-size-mismatch"
    ]
    assert loud(project, 'ignore = ["sizes"]', select=["sizes"]) == ["error dynamic-axis-pinned"]


def test_later_dims_set_an_earlier_shape_aside(project):
    assert loud(project, 'shapes = { image = "1x3x16x16" }', dims={"batch": 4}) == [
        "error reshape-size-mismatch"
    ]


def test_scenarios(project):
    text = '[scenarios.prefill]\ndims = { past = 0, seq = "1..128" }\n[scenarios.decode.dims]\nseq = 1\npast = "1..%d"'
    assert loud(project, text % 127, "decoder.onnx") == []
    assert loud(project, text % 4095, "decoder.onnx") == ["error input-size-constraint"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('selct = ["sizes"]', "did you mean `select`"),
        ('fail_on = "info"', "did you mean `fail-on`"),
        ('ignore = ["unused-inptu"]', "did you mean `unused-input`"),
        ('severities = { sizes = "warn" }', "did you mean `warning`"),
        ('severities = { size = "info" }', "did you mean `sizes`"),
        ("options = { unused-input = { limit = 1 } }", "unknown option `limit`"),
        ("[scenarios.a]\ndim = {}", "did you mean `dims`"),
        ("runtime-version = 1.20", "a string in quotes"),
        ("[shapes]\npast.0.key = [1]", "in quotes"),
        ("[[overrides]]\nselect = []", "needs `models`"),
        ("select = []", "no rule is left"),
        ("select = [", "onnxlint.toml"),
        ('target =\u00a0"cpu"', "invisible `\\xa0`"),
    ],
)
def test_mistakes_are_named(project, text, complaint):
    with pytest.raises(library.UsageError, match=re.escape(complaint)):
        loud(project, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pyproject_as_windows_saves_it_is_found_upwards(project, encoding):
    (project / "exports" / "pyproject.toml").write_text('[project]\nname = "other"\n')
    (project / "pyproject.toml").write_bytes("[tool.onnxlint]\r\ndims = { batch = 1 }\r\n".encode(encoding))
    assert onnxlint("baked.onnx", cwd=project / "exports" / "old").returncode == 0
    assert onnxlint("baked.onnx", "--isolated", cwd=project / "exports" / "old").returncode == 1


def test_exclude_holds_for_folders_and_not_for_named_files(project):
    (project / "onnxlint.toml").write_text('exclude = ["exports/old"]\nfail-on = "info"')
    result = onnxlint(".", "--format", "json", cwd=project)
    assert [model["path"] for model in json.loads(result.stdout)["models"]] == ["exports/decoder.onnx"]
    assert result.returncode == 1
    assert onnxlint(".", "--fail-on", "error", cwd=project).returncode == 0
    assert onnxlint("exports/old/baked.onnx", "--fail-on", "error", cwd=project).returncode == 1


def test_plugins_that_came_with_a_model_are_not_run(project):
    (project / "exports" / "onnxlint.toml").write_text('plugins = ["rule.py"]')
    (project / "exports" / "rule.py").write_text("open('ran', 'w')")
    result = onnxlint("exports", cwd=project)
    assert (result.returncode, (project / "ran").exists()) == (2, False)
    assert "if you trust them" in result.stderr


def test_a_configuration_of_the_first_release_opens_whole():
    configuration = read_configuration(ROOT / "tests" / "config" / "onnxlint-1.toml")
    arguments = configuration.arguments_for(str(ROOT / "tests" / "config" / "llm" / "decoder.onnx"), {})
    assert (configuration.fail_on, configuration.baseline.name) == ("warning", "onnxlint-baseline.json")
    assert configuration.exclude == ("archive/**",)
    assert arguments.pop("plugins") == (str(ROOT / "tests" / "config" / "team_rules"),)
    assert arguments == {
        "select": ("shapes", "sizes"),
        "ignore": ("stride-drops-input",),
        "target": "cpu",
        "runtime_version": "1.20",
        "custom_domains": ("com.example",),
        "weights": False,
        "shapes": {"image": (1, 3, 8, 8), "mask": [1, 8]},
        "dims": {"batch": (1, 64), "seq": 128},
        "values": {"flag": True},
        "severities": {"sizes": "error"},
        "options": {"team-rule": {"limit": 3}},
        "ignores": ({"rules": ("shapes",), "nodes": ("/head/*",), "reason": "known"},),
        "scenarios": {"decode": {"dims": {"past": (1, None)}}},
    }
