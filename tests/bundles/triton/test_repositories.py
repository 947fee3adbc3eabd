import os
import random

import pytest

import onnxlint
from onnxlint import limits
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import write_folder
from onnxlint.plugin import Example
from onnxlint_rules.triton._examples import BATCHED, RELU
from onnxlint_rules.triton.triton_ensemble_mismatch import _ENSEMBLE
from onnxlint_rules.triton.triton_failing_size import _BAKED, _PAIRED, _PAIRS
from tests.bundles.triton.mutation import mutated

GOOD, WIDE = Example(RELU), Example(RELU.replace("4", "5"))
LISTS = Example("g (float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x) }")


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lint(files, folder=".", **arguments):
        write_folder(tmp_path, files)
        return onnxlint.lint_folder(folder, select=["triton"], **arguments)

    return lint


def severities(reports):
    assert [item for report in reports for item in report.skipped if item.blocking] == []
    return sorted({str(item.severity) for report in reports for item in report.findings})


def skipped(reports):
    return " ".join(item.reason for report in reports for item in report.skipped)


def one(config, model):
    return {"m/config.pbtxt": config, "m/1/model.onnx": Example(model) if isinstance(model, str) else model}


@pytest.mark.parametrize("folder", [".", "deploy/a", "deploy/a/m", "deploy/a/m/"])
def test_a_model_is_found_from_any_folder_above_it(lint, folder):
    assert severities(
        lint({"deploy/a/m/config.pbtxt": BATCHED, "deploy/a/m/1/model.onnx": WIDE}, folder)
    ) == ["error"]


def test_the_working_directory_may_be_the_model(lint, tmp_path, monkeypatch):
    write_folder(
        tmp_path, {**one(BATCHED, WIDE), "e/config.pbtxt": f'name: "e"\n{_ENSEMBLE}', "e/1/.keep": ""}
    )
    monkeypatch.chdir("e")
    (report,) = lint({})
    assert (report.findings, report.skipped) == ((), ())


@pytest.mark.parametrize(
    ("policy", "severity"),
    [
        ("", "info"),
        ("version_policy { all {} }", "error"),
        ("version_policy { latest { num_versions: 2 } }", "error"),
        ("version_policy { specific { versions: [9] } }", "error"),
        ("version_policy { specific { versions: 10 } }", "info"),
    ],
)
def test_only_a_served_version_is_an_error(lint, policy, severity):
    files = {
        "m/config.pbtxt": BATCHED + policy,
        "m/9/model.onnx": WIDE,
        "m/10/model.onnx": GOOD,
        "m/011/model.onnx": WIDE,
    }
    assert severities(lint(files)) == [severity]


@pytest.mark.parametrize(
    ("setting", "path"),
    [("", "model.onnx/model.onnx"), ('default_model_filename: "net.bin"', "net.bin")],
)
def test_the_model_is_where_triton_looks(lint, setting, path):
    assert "[-1, 5] in the model" in str(lint({"m/config.pbtxt": BATCHED + setting, f"m/1/{path}": WIDE})[-1])


def test_a_named_configuration_is_checked_too(lint):
    reports = lint({**one(BATCHED, GOOD), "m/configs/large.pbtxt": BATCHED.replace("FP32", "FP16")})
    assert [report.path for report in reports if report.findings] == ["m/configs/large.pbtxt"]


def test_numbered_folders_alone_prove_nothing(lint):
    assert severities(lint({"runs/1/model.onnx": LISTS})) == ["warning"]
    assert severities(lint(one(BATCHED, GOOD))) == ["error"]


def test_other_backends_are_passed_over_but_serve_ensembles(lint):
    python = BATCHED.replace("onnxruntime", "python").replace('"x"', '"text"')
    files = {
        "m/config.pbtxt": python,
        "m/1/model.py": "raise SystemExit",
        "llm/config.pbtxt": "max_batch_size: ${n}",
    }
    with pytest.raises(onnxlint.UsageError, match="no model found"):
        lint(files)
    reports = lint({"e/config.pbtxt": _ENSEMBLE, "e/1/.keep": ""})
    assert [(report.path, len(report.findings)) for report in reports if report.findings] == [
        ("e/config.pbtxt", 1)
    ]
    assert severities(reports) == ["error"]
    assert "passed over" in skipped(reports)
    assert severities(lint({"m/1/model.py": "def auto_complete_config(config): ..."})) == ["warning"]


def test_an_ensemble_alone_says_what_it_could_not_check(lint):
    reports = lint({"e/config.pbtxt": _ENSEMBLE, "e/1/.keep": ""})
    assert severities(reports) == []
    assert "`m` was not checked" in skipped(reports)


def test_a_configuration_inside_a_version_is_no_model(lint):
    reports = lint({**one(BATCHED, GOOD), "m/1/config.pbtxt": BATCHED})
    assert severities(reports) == []
    assert "does not read `1/config.pbtxt`" in skipped(reports)


def test_a_model_outside_the_folder_is_not_opened(lint):
    reports = lint({**one(BATCHED + 'default_model_filename: "../../secret"', GOOD), "secret": "text"})
    assert "secret" not in [os.path.basename(report.path) for report in reports]
    assert "inside the model's folder" in skipped(reports)


@pytest.mark.parametrize("kind", ["large", "pipe", "link"])
def test_a_configuration_that_is_not_read_blocks_the_gate(lint, tmp_path, kind):
    write_folder(tmp_path, {"m/1/model.onnx": GOOD})
    config = tmp_path / "m/config.pbtxt"
    if kind == "large":
        config.write_text("#" * (limits.PBTXT_BYTES + 1))
    else:
        os.mkfifo(config) if kind == "pipe" else config.symlink_to("nowhere")
    assert [item.blocking for item in lint({})[-1].skipped] == [True]


def test_a_configuration_that_breaks_off_early_is_not_taken_for_another_backend(lint):
    assert severities(lint({"e/config.pbtxt": f"name: e\n{_ENSEMBLE}", "e/1/.keep": ""})) == ["error"]


def test_a_newer_field_hides_no_fault(lint):
    assert severities(lint(one(f"later {{ a: 1 }}\n{BATCHED}", WIDE))) == ["error", "warning"]


def test_an_output_that_the_optimiser_may_size_is_no_error(lint):
    folded = """g (float[batch, 4] x) => (float[batch, n] y) <int64[2] a = {-1, 2}, int64[2] b = {1, 2}> {
        target = Mul(a, b)
        y = Reshape(x, target)
    }"""
    assert "error" not in severities(lint(one(BATCHED, folded)))


def test_axes_of_one_name_keep_their_own_sizes(lint):
    model = Example("g (float[n, n, n] x) => (float[n, 2, m] y) { y = Conv(x, w) }", weights={"w": (2, 3, 5)})
    for sizes, expected in [("3, 16", []), ("3, -1", []), ("3, 4", ["error"])]:
        assert (
            severities(lint(one(BATCHED.replace("[4]", f"[{sizes}]", 1).replace("[4]", "[2, -1]"), model)))
            == expected
        )


def test_the_largest_batch_limit_is_checked(lint):
    config = BATCHED.replace("size: 8", "size: 2147483647")
    assert severities(lint(one(config, GOOD))) == []
    assert severities(lint(one(config, _BAKED))) == ["error"]


def test_a_warm_up_must_work(lint):
    warmup = 'model_warmup { batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: 5 zero_data: true } } }'
    (finding,) = lint(one(_PAIRED % -1 + warmup, _PAIRS))[-1].findings
    assert (finding.rule, finding.line) == ("triton-failing-size", 5)


def test_a_run_confirms_a_failing_batch(lint):
    pytest.importorskip("onnxruntime")
    (finding,) = lint(one(BATCHED, _BAKED), run="cpu")[-1].findings
    assert finding.confirmed


def test_no_rule_crashes_on_a_damaged_configuration(tmp_path):
    rules = [rule for rule in load_catalog().rules.values() if rule.category == "triton"]
    cases, generator = (
        [item.files for rule in rules for item in (*rule.failing, *rule.passing)],
        random.Random(0),
    )
    for index in range(int(os.environ.get("ONNXLINT_SEEDS", 100))):
        files = generator.choice(cases)
        damaged = {name: mutated(text, generator) for name, text in files.items() if name.endswith(".pbtxt")}
        write_folder(tmp_path / str(index), {**files, **damaged})
        reports = onnxlint.lint_folder(tmp_path / str(index), select=["triton"])
        assert [item for report in reports for item in report.skipped if item.blocking] == [], damaged


def test_the_backend_is_onnxruntime_whatever_the_target(lint):
    assert severities(lint(one(BATCHED, GOOD), target="tensorrt")) == []
    assert severities(lint(one(BATCHED, _BAKED), target="tensorrt")) == ["error"]


def test_another_program_s_configs_folder_is_left_alone(lint):
    assert severities(lint({"m/configs/labels.pbtxt": "item { id: 1 }", "m/1/model.onnx": GOOD})) == []
