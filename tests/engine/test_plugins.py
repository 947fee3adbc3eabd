import gc
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import onnxlint as library
from onnxlint.engine.examples import build_model
from onnxlint.testing import check_examples
from tests.command_line import GALLERY, ROOT, onnxlint

GUIDE = dict(
    re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)
)
BAKED = GALLERY / "faulty" / "baked_batch.onnx"
PROJECTION = """
    <ir_version: 10, opset_import: ["": 18, "com.example": 1]>
    g (float[n, 5] x) => (float[] y) { [project] z = com.example.Project(x, w) y = Relu(z) }
"""


@pytest.fixture
def plugin(tmp_path):
    for name, code in GUIDE.items():
        (tmp_path / name).write_text(code)
    return tmp_path / "team_rules.py"


def test_the_guide_s_own_test_passes(plugin):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=plugin.parent, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout


def test_the_testing_helper_notices_a_rule_that_does_not_fire(plugin):
    plugin.write_text(plugin.read_text().replace('"largest": 7', '"largest": 9'))
    with pytest.raises(AssertionError, match="no warning at `wide`"):
        check_examples("oversized-kernel", plugins=[plugin])


def test_a_rule_takes_options(plugin):
    arguments = {"plugins": [plugin], "select": ["team"]}
    assert library.lint(BAKED, **arguments).findings == ()
    assert library.lint(BAKED, options={"oversized-kernel": {"largest": 2}}, **arguments).findings
    with pytest.raises(library.UsageError, match="must be a number"):
        library.lint(BAKED, options={"oversized-kernel": {"largest": "2"}}, **arguments)


def test_a_shape_function_gives_shapes_and_errors(plugin):
    fits, clashes = (build_model(PROJECTION, weights={"w": (rows, 3)}) for rows in (5, 4))
    assert library.infer(fits, plugins=[plugin]).to_dict()["tensors"]["y"]["shape"] == ["n", 3]
    (finding,) = library.lint(clashes, plugins=[plugin], select=["shapes"]).findings
    assert (finding.rule, finding.message) == (
        "unmet-requirement",
        "Project gets 5 features, but its weight takes 4",
    )


def test_an_operator_that_nothing_knows_is_listed_with_what_it_hid():
    report = library.lint(build_model(PROJECTION, weights={"w": (4, 3)}), select=["shapes"])
    assert report.ok
    assert "`com.example.Project`" in report.skipped[0].reason
    assert "2 of 2 tensors" in report.skipped[0].reason


def test_a_folder_is_a_plugin_whose_files_may_import_each_other(plugin):
    folder = plugin.parent / "more"
    folder.mkdir()
    (folder / "_limit.py").write_text("LARGEST = 2")
    (folder / "kernels.py").write_text(
        "from ._limit import LARGEST\n" + plugin.read_text().replace(": 7}", ": LARGEST}")
    )
    assert library.lint(BAKED, plugins=[folder], select=["team"]).findings


def test_an_installed_plugin_is_found_by_its_entry_point(plugin):
    metadata = plugin.parent / "team_rules-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: team-rules\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[onnxlint.rules]\nteam = team_rules\n")
    command = [sys.executable, "-m", "onnxlint", "explain", "oversized-kernel"]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(plugin.parent)}, capture_output=True, text=True
    )
    assert "Stack smaller kernels" in result.stdout


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("from onnxlint.plugin", "from nowhere", "team_rules.py"),
        ("class Over", "raise SystemExit(0)\nclass Over", "team_rules.py"),
        ('"oversized-kernel"', '"unused-input"', "already defined"),
        ('name = "oversized-kernel"', "", "name must be set"),
        ("kernel = (step", "kernel = 1 / 0 + (step", "oversized-kernel"),
    ],
)
def test_a_broken_plugin_is_named_and_exits_2_while_other_rules_report(plugin, old, new, named):
    plugin.write_text(plugin.read_text().replace(old, new))
    result = onnxlint(BAKED, "--plugin", plugin, "--format", "json")
    assert result.returncode == 2
    assert named in result.stderr
    assert json.loads(result.stdout)["models"][0]["findings"][0]["rule"] == "dynamic-axis-pinned"


def test_the_testing_helper_notices_a_duplicate_finding(plugin):
    plugin.write_text(plugin.read_text().replace('context.steps("Conv")', '[*context.steps("Conv")] * 2'))
    with pytest.raises(AssertionError, match="reported twice"):
        check_examples("oversized-kernel", plugins=[plugin])


def test_explain_shows_the_finding_of_the_example_or_why_it_cannot(plugin):
    assert (
        "warning[oversized-kernel]: the kernel is [9]"
        in onnxlint("explain", "oversized-kernel", "--plugin", plugin).stdout
    )
    plugin.write_text(plugin.read_text().replace("y = Conv", "y == Conv"))
    page = onnxlint("explain", "oversized-kernel", "--plugin", plugin).stdout
    assert "Stack smaller kernels" in page
    assert "the example could not be checked: ParseError" in page


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_mended_plugin_is_loaded_afresh(plugin, in_folder):
    (plugin.parent / "test_team_rules.py").unlink()
    arguments = {"plugins": [plugin.parent if in_folder else plugin], "select": ["team"]}
    sound = plugin.read_text()
    plugin.write_text(sound.replace("class ", "clasz "))
    assert not library.lint(BAKED, **arguments).complete
    for largest, is_found in ((7, False), (2, True)):
        plugin.write_text(sound.replace('"largest": 7', f'"largest": {largest}'))
        report = library.lint(BAKED, **arguments)
        assert (report.complete, bool(report.findings)) == (True, is_found)


def test_the_traits_of_a_plugin_s_operator_serve_the_built_in_rules(plugin):
    text = PROJECTION.replace(
        "[project] z = com.example.Project(x, w) y = Relu(z)", "k = com.example.Shuffle(w) y = Div(x, k)"
    )
    model = build_model(text, weights={"w": np.zeros((16, 5), np.float32)})
    for traits, expected in (("None", []), ("Trait.REARRANGES", ["division-by-zero"])):
        plugin.write_text(
            "from onnxlint.plugin import Trait, operator\n"
            f"@operator('Shuffle', domain='com.example', traits={traits})\n"
            "def shuffle(op): return op.shape(0)\n"
        )
        assert [
            f.rule for f in library.lint(model, plugins=[plugin], select=["numerics"]).findings
        ] == expected


def test_an_operator_that_a_plugin_defines_again_keeps_its_traits(plugin):
    plugin.write_text(
        "from onnxlint.plugin import operator\n@operator('Transpose')\ndef t(op): return op.shape(0)[::-1]\n"
    )
    model = build_model(
        "g (float[n, 5] x) => (y) { k = Transpose(w) y = Div(x, k) }",
        weights={"w": np.zeros((5, 16), np.float32)},
    )
    assert library.lint(model, plugins=[plugin], select=["division-by-zero"]).findings


def test_a_rule_leaves_the_garbage_collector_as_its_host_set_it(plugin):
    plugin.write_text(
        "import gc\n"
        + plugin.read_text().replace("the kernel is {list(kernel)}", "{gc.isenabled()} {gc.get_threshold()}")
    )
    report = library.lint(
        BAKED, plugins=[plugin], select=["team"], options={"oversized-kernel": {"largest": 2}}
    )
    assert report.findings[0].message == f"True {gc.get_threshold()}"
