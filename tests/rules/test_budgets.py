import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.plugin import UsageError

BUDGETS = ["file-too-large", "forbidden-operator", "missing-metadata", "opset-out-of-range"]


@pytest.fixture
def model():
    text = "g (float[N, 64] x) => (float[N, 64] y) { a = MatMul(x, w) y = MatMul(a, v) }"
    return build_model(text, weights={"w": (64, 64), "v": (64, 64)})


def over_budget(model, rule, **options):
    report = onnxlint.lint(model, options={rule: {key.replace("_", "-"): v for key, v in options.items()}})
    return [finding for finding in report.findings if finding.rule in BUDGETS]


def test_a_budget_is_off_until_it_has_options(model):
    assert not {finding.rule for finding in onnxlint.lint(model).findings} & set(BUDGETS)
    (finding,) = over_budget(model, "opset-out-of-range", max=17)
    assert (finding.severity, finding.message) == (
        "error",
        "the model uses opset 18, but the newest allowed is 17",
    )


@pytest.mark.parametrize("rule", BUDGETS)
def test_a_budget_with_nothing_to_check_is_a_usage_error(model, rule):
    with pytest.raises(UsageError, match=f"`{rule}` has nothing to check against"):
        onnxlint.lint(model, select=[rule])


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        *(("file-too-large", {"max_size": v}) for v in ("big", "5 MBs", 0, -1, True, [5], float("nan"))),
        *(("opset-out-of-range", {"min": v}) for v in ("17", 17.5, 0, True)),
        ("opset-out-of-range", {"min": 18, "max": 13}),
        *(("forbidden-operator", {"operators": v}) for v in ("Loop", [3], [""], [])),
        *(("missing-metadata", {"keys": v}) for v in ("license", [None], [])),
    ],
)
def test_a_malformed_option_is_a_usage_error(model, rule, options):
    with pytest.raises(UsageError, match=f"`{rule}`"):
        over_budget(model, rule, **options)


@pytest.mark.parametrize("external", [False, True])
def test_the_size_is_that_of_all_files_to_the_byte(model, tmp_path, external):
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    size = sum(file.stat().st_size for file in tmp_path.iterdir())
    assert over_budget(path, "file-too-large", max_size=size) == []
    assert len(over_budget(path, "file-too-large", max_size=size - 1)) == 1


def test_missing_external_data_does_not_bring_a_model_under_budget(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()
    assert len(over_budget(tmp_path / "model.onnx", "file-too-large", max_size="30 kB")) == 1


def test_a_forbidden_operator_is_one_finding_for_all_its_nodes(model):
    (finding,) = over_budget(model, "forbidden-operator", operators=["matmul", "Loop"])
    assert finding.notes[0].startswith("it is used by 2 nodes")


def test_a_misspelt_metadata_key_is_pointed_out(model):
    model.metadata_props.add(key="licence", value="MIT")
    (finding,) = over_budget(model, "missing-metadata", keys=["license"])
    assert "`licence`" in finding.notes[0]
