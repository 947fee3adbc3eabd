import json
from xml.etree import ElementTree

import pytest

import onnxlint as library
from onnxlint.engine.examples import write_folder
from onnxlint.formats import Presentation, render
from onnxlint.plugin import Example
from onnxlint_rules.triton._examples import BATCHED, RELU
from onnxlint_rules.triton.triton_ensemble_mismatch import _ENSEMBLE
from tests.command_line import onnxlint

CONFIG = "repo/m/config.pbtxt"
RULE = "triton-tensor-mismatch"
FAULTY = BATCHED.replace('"y" data_type: TYPE_FP32', '"y" data_type: TYPE_FP16')
PLUGIN = '''
from onnxlint.plugin import BundleRule, Severity, Spot, triton


class Ours(BundleRule):
    """A model is served in a way that we do not want."""

    name = "ours"
    category = "team"
    severity = Severity.WARNING
    kind = triton.ModelFolder

    def check_bundle(self, context):
        folder = context.bundle
        {}
'''


@pytest.fixture
def root(tmp_path, monkeypatch):
    write_folder(tmp_path, {CONFIG: FAULTY, "repo/m/1/model.onnx": Example(RELU)})
    monkeypatch.chdir(tmp_path)
    return tmp_path


def found(reports):
    return [(report.path, item.rule, item.line) for report in reports for item in report.findings]


def checked(*arguments):
    """The exit status, and the rules that spoke of each file."""
    ran = onnxlint("check", *arguments, "--format", "json")
    reports = json.loads(ran.stdout)["models"]
    return ran.returncode, {
        item["path"]: [finding["rule"] for finding in item["findings"]] for item in reports
    }


def with_plugin(root, statement):
    (root / "ours.py").write_text(PLUGIN.format(statement))
    return library.lint_folder("repo", plugins=["ours.py"])


def rendered(format):
    return render(format, library.lint_folder("repo"), Presentation())


def test_each_file_has_a_report(root):
    model, config = json.loads(rendered("json"))["models"]
    assert (model["path"], model["is_model"], model["findings"]) == ("repo/m/1/model.onnx", True, [])
    assert (config["path"], config["is_model"], config["findings"][0]["line"]) == (CONFIG, False, 4)


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_reader_is_shown_the_file_and_line(root, format):
    assert f"{CONFIG}:4" in rendered(format).replace("\\", "")


def test_annotations_stand_at_the_line(root):
    assert f"::error file={CONFIG},line=4," in rendered("github")
    (result,) = json.loads(rendered("sarif"))["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == (CONFIG, 4)
    (case,) = ElementTree.fromstring(rendered("junit")).findall(".//testcase[failure]")
    assert (case.get("file"), case.get("line")) == (CONFIG, "4")


def test_summarised_findings_keep_their_lines(root):
    reports = library.lint_folder("repo", severities={RULE: "info"})
    assert f"(in {CONFIG}:4)" in render("text", reports, Presentation())
    (root / CONFIG).write_text(BATCHED + "".join(f"later_{number}: 1\n" for number in range(9)))
    assert "of this rule, at line 8, 9, 10 and 3 more" in rendered("text")


def test_a_baseline_survives_a_moved_line_and_shows_a_new_fault(root):
    onnxlint("repo", "--write-baseline", "known.json")
    (root / CONFIG).write_text(f"# moved\n\n{FAULTY}")
    assert onnxlint("repo", "--baseline", "known.json").returncode == 0
    (root / CONFIG).write_text(BATCHED.replace("FP32", "FP16"))
    ran = onnxlint("repo", "--baseline", "known.json")
    assert ran.returncode == 1
    assert f"{CONFIG}:3" in ran.stdout
    assert f"{CONFIG}:4" not in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "severities"),
    [
        ({"select": ["triton"]}, ["error"]),
        ({"select": [RULE]}, ["error"]),
        ({"select": ["shapes"]}, []),
        ({"ignore": ["triton"]}, []),
        ({"ignore": ["shapes", "sizes"]}, ["error"]),
        ({"severities": {"triton": "warning"}}, ["warning"]),
        ({"ignores": [{"rules": [RULE], "nodes": ["y"]}]}, []),
    ],
)
def test_selection_and_severities_apply(root, arguments, severities):
    reports = library.lint_folder("repo", **arguments)
    assert [item.severity for report in reports for item in report.findings] == severities


@pytest.mark.parametrize(
    ("glob", "left"),
    [("repo/m", []), ("repo/m/1/*", []), ("repo/m/*.pbtxt", ["repo/m/1/model.onnx"])],
)
def test_what_is_excluded_is_not_reported(root, glob, left):
    write_folder(root, {"repo/ok/1/model.onnx": Example(RELU), "onnxlint.toml": f'exclude = ["{glob}"]'})
    assert checked("repo") == (0, {path: [] for path in [*left, "repo/ok/1/model.onnx"]})


def test_an_override_applies_to_the_configuration(root):
    (root / "onnxlint.toml").write_text('[[overrides]]\nmodels = ["repo/m/**"]\nignore = ["triton"]')
    assert checked("repo")[0] == 0


@pytest.mark.parametrize("changed", [CONFIG, "repo/m/1/model.onnx"])
def test_a_change_reaches_the_bundle_and_the_ensembles_that_use_it(root, changed):
    write_folder(
        root, {"repo/e/config.pbtxt": _ENSEMBLE, "repo/e/1/.keep": "", "repo/other/config.pbtxt": BATCHED}
    )
    expected = {
        "repo/m/1/model.onnx": [],
        CONFIG: [RULE],
        "repo/e/config.pbtxt": ["triton-ensemble-mismatch"],
    }
    assert checked("--changed", changed) == (1, expected)


def test_jobs_and_overlapping_paths_change_nothing(root):
    write_folder(root, {"repo/m/2/model.onnx": Example(RELU)})
    expected = {"repo/m/1/model.onnx": [], "repo/m/2/model.onnx": [], CONFIG: [RULE]}
    assert checked("repo", "repo/m", "--jobs", "2") == (1, expected)


def test_a_plugin_has_its_own_bundle_rule(root):
    reports = with_plugin(root, 'yield self.finding("too large", folder.config.at("max_batch_size"))')
    assert found(reports) == [(CONFIG, RULE, 4), (CONFIG, "ours", 2)]


def test_a_finding_on_a_file_without_a_report_is_not_lost(root):
    reports = with_plugin(root, 'yield self.finding("it is missing", Spot(folder.path + "/OWNERS"))')
    assert (CONFIG, "ours", None) in found(reports)
    assert "repo/m/OWNERS" in str(reports[-1])


@pytest.mark.parametrize(
    ("statement", "reason"), [("yield 1 / 0", "ZeroDivisionError"), ("yield 1", "must yield")]
)
def test_a_rule_that_raises_blocks_the_gate_and_the_others_still_report(root, statement, reason):
    reports = with_plugin(root, statement)
    (skipped,) = reports[-1].skipped
    assert (skipped.check, skipped.blocking) == ("ours", True)
    assert reason in skipped.reason
    assert found(reports) == [(CONFIG, RULE, 4)]


def test_a_broken_plugin_blocks_a_folder_without_models(root):
    write_folder(
        root, {"only/e/config.pbtxt": _ENSEMBLE, "only/e/1/.keep": "", "broken.py": "import nowhere"}
    )
    assert onnxlint("only", "--plugin", "broken.py").returncode == 2
