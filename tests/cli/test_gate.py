"""A model's verdict is its own, and no setting is dropped in silence."""

import json
import re
from pathlib import Path

import pytest

import onnxlint
from tests.command_line import ROOT

WARNED = "g (float[n] x, float[n] softmax_label) => (float[n] y) { y = Relu(x) }"
WEIGHTED = "g (float[n, 32] x) => (float[n, 32] y) { y = MatMul(x, w) }"


def taking(shape):
    return f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def reports(outcome):
    return {model["path"]: model for model in json.loads(outcome.out)["models"]}


@pytest.mark.parametrize(
    ("shape", "flags", "status"),
    [
        ("1, 4", "--dim batch=1..32", 1),
        ("1, 4", "--dim batch=4", 1),
        ("1, 4", "--dim batch=1", 0),
        ("1, 4", "--dim x_dim1=1", 1),
        ("1, 4", "--dim batch=1..32 --ignore missing-dynamic-axis", 0),
        ("1, 4", "--dim batch=9..2", 2),
        ("1", "--dim batch=1..32", 1),
        ("1, seq", "--dim batch=1..32", 1),
        ("1, n", "--dim batch=1..32 --dim n=1..9", 1),
        ("batch, 128", "--dim seq=1..512", 1),
        ("batch, 128", "--dim seq=128 --dim batch=1..4", 0),
        ("s0, 4", "--dim batch=1..32", 2),
        ("N, 4", "--dim batch=1..32 --dim N=1..32", 0),
        ("batch, 4", "--dim bacth=4", 2),
        ("batch, length", "--dim past=0..9", 2),
        ("batch, seq", "--dim past=0..9 --dim batch=1..4 --dim seq=1..9", 0),
        ("batch, length", "--assume past+length<=9", 2),
        ("batch, seq", "--assume past+seq<=9 --dim batch=1..4 --dim seq=1..9", 0),
        ("batch, seq", "--assume sqe<=9 --dim batch=1..4 --dim seq=1..99", 2),
        ("batch, 4", "--shape cache=1x2x3", 2),
        ("1, 4", "--shape cache=1x2x3", 2),
        ("batch, 4", "--shape cache=1x2x3 --shape x=1x4", 0),
    ],
)
def test_a_name_that_a_model_lacks_means_the_same_in_any_company(cli, save, shape, flags, status):
    save("m.onnx", taking(shape))
    save("other.onnx", "g (float[batch, seq] x, float[batch, past, 3] cache) => (y) { y = Relu(x) }")
    alone, together = (cli(path, "--format", "json", *flags.split()) for path in ("m.onnx", "."))
    assert alone.status == status
    assert reports(alone)["m.onnx"] == reports(together)["m.onnx"]


def test_a_lost_axis_fails_the_library_and_fix_too(cli, save):
    write("onnxlint.toml", 'scenarios.one.dims = { batch = 1 }\nscenarios.many.dims = { batch = "1..8" }')
    (finding,) = onnxlint.lint(save("m.onnx", taking("1, 4")), config="onnxlint.toml").findings
    assert (finding.rule, finding.scenarios) == ("missing-dynamic-axis", ("many",))
    assert cli("fix", "m.onnx", "-o", "out.onnx").status == 1
    assert "nothing to cut out" in cli("reduce", "m.onnx", "-o", "out.onnx").err


def test_shapes_shows_a_model_that_lacks_a_configured_axis(cli, save):
    write("onnxlint.toml", 'dims = { batch = "1..8" }')
    assert cli("shapes", save("m.onnx", taking("1, 4"))).status == 0
    assert cli("shapes", "m.onnx", "--dim", "batch=2").status == 2


def test_each_model_is_held_to_its_own_threshold(cli, save):
    save("lax/m.onnx", WARNED)
    save("strict/m.onnx", taking("n"))
    write("strict/onnxlint.toml", 'fail-on = "warning"')
    outcome = cli(".", "--format", "junit")
    assert (outcome.status, "<failure" in outcome.out) == (0, False)
    save("strict/m.onnx", WARNED)
    assert cli(".").status == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "") for name in ("Onnxlint.toml", "onnx-lint.toml", ".onnx_lint.toml", "onxlint.toml")),
        *((name, "") for name in ("onnxlint.TOML", "onnxlint.toml.txt", "onnxlint.yaml", ".onnxlintrc")),
        *(
            ("pyproject.toml", f"[{table}]")
            for table in ("tool.onnx-lint", "tool.ONNXLint", "tool.onnxlnit", "tools.onnxlint", "onnxlint")
        ),
        ("pyproject.toml", '["tool.onnxlint"]'),
        ("pyproject.toml", "[tool.onnx.lint]"),
        ("pyproject.toml", "[tool.onnxlint]\n[tool.onnx_lint.dims]"),
        ("pyproject.toml", '[tool.onnxlint]\n[[overrides]]\nmodels = ["*"]'),
        ("PyProject.toml", "[tool.onnxlint.dims]"),
        ("onnxlint.toml", 'fail-on = "info"\n[tool.onnxlint]'),
        ("setup.cfg", "[tool:onnxlint]"),
    ],
)
def test_a_configuration_that_is_nearly_ours_exits_2(cli, save, name, text):
    save("exports/m.onnx", taking("n"))
    write(name, text)
    status, _, err = cli("exports")
    assert (status, name in err, "is not read" in err) == (2, True, True)
    assert cli("exports", "--isolated").status == 0


def test_a_link_to_a_configuration_that_is_gone_exits_2(cli, save):
    Path("onnxlint.toml").symlink_to("gone.toml")
    assert cli(save("m.onnx", taking("n"))).status == 2


def test_the_files_of_others_are_left_alone(cli, save):
    for name in ("onnxlint-ci.toml", "onnxlint2.toml", "onnxlint.json", "onnxslim.toml", ".oxlintrc.json"):
        write(name, "?")
    write("setup.cfg", "[options]\ninstall_requires = onnxlint")
    write("pyproject.toml", '[tool.onnxsim]\n[tool.poetry.dependencies]\nonnxlint = "*"')
    Path("exports").mkdir()
    Path("exports/pyproject.toml").write_bytes("# caf\xe9 [".encode("latin-1"))
    assert cli(save("exports/m.onnx", taking("n"))).status == 0


def test_an_override_that_matches_no_file_is_listed(cli, save):
    write("onnxlint.toml", '[[overrides]]\nmodels = ["llm/*.onnx", "lmm/*.onnx", "./.new"]\ndims = { n = 1 }')
    save("llm/decoder.onnx", taking("n"))
    save(".new/decoder.onnx", taking("n"))
    outcome = cli(save("m.onnx", taking("n")), "--format", "json")
    (item,) = reports(outcome)["m.onnx"]["skipped"]
    assert (outcome.status, item["check"], "`lmm/*.onnx`" in item["reason"]) == (0, "overrides", True)
    assert onnxlint.lint("m.onnx", config="onnxlint.toml").to_dict()["skipped"] == [item]


@pytest.mark.parametrize(
    ("changed", "checked"),
    [
        ("a/m.onnx", ["a/m.onnx"]),
        ("a/m.onnx.data", ["a/m.onnx"]),
        ("a/parts/w.bin", ["a/n.onnx"]),
        ("a/unrelated.bin", []),
        ("old/m.onnx", []),
        ("b/onnxlint.toml", ["b/m.onnx"]),
        ("b/pyproject.toml", []),
        ("pyproject.toml", ["a/m.onnx", "a/n.onnx", "b/m.onnx"]),
        ("onnxlint-baseline.json", ["a/m.onnx", "a/n.onnx", "b/m.onnx"]),
    ],
)
def test_the_hook_checks_the_models_that_a_change_affects(cli, save, changed, checked):
    Path("a/parts").mkdir(parents=True)
    for name, data in (("a/m.onnx", "m.onnx.data"), ("a/n.onnx", "parts/w.bin"), ("b/m.onnx", "m.onnx.data")):
        save(name, WEIGHTED, data, weights={"w": (32, 32)})
    write("pyproject.toml", '[tool.onnxlint]\nexclude = ["old"]\nbaseline = "onnxlint-baseline.json"')
    write("onnxlint-baseline.json", '{"kind": "onnxlint baseline", "format": 1, "models": {}}')
    for name in ("b/onnxlint.toml", "b/pyproject.toml", "a/unrelated.bin", "old/m.onnx"):
        write(name)
    hook = (ROOT / ".pre-commit-hooks.yaml").read_text()
    pattern = hook.partition("files: |")[2].partition("require_serial")[0].strip()
    assert re.search(pattern, changed)
    assert not re.search(pattern, "docs/README.md")
    outcome = cli(*re.findall("entry: onnxlint (.*)", hook)[0].split(), changed, "--format", "json")
    assert (outcome.status, list(reports(outcome))) == (0, checked)
