import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.command_line import GALLERY

MODELS = sorted(GALLERY.rglob("*.onnx"))
EXPECTED = {
    "baked_batch": {"dynamic-axis-pinned"},
    "channels_last_unet": {"pool-kernel-exceeds-input"},
    "dangling_label": {"dangling-label-input"},
    "dice_flatten": {"flatten-hides-mismatch"},
    "label_batch_mismatch": {"broadcast-batch-mismatch"},
    "map_shrinks_to_nothing": {"conv-kernel-exceeds-input", "stride-drops-input"},
    "misspelt_shared_weight": {"unknown-training-binding"},
    "scan_float_bound": {"invalid-slice-bound"},
    "unet": {"input-size-constraint"},
}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_each_model_of_the_gallery_shows_its_fault_and_no_other(path):
    report = onnxlint.lint(path)
    assert report.skipped == ()
    assert {f.rule for f in report.findings if f.severity != "info"} == EXPECTED.get(path.stem, set())


def test_the_gallery_is_what_its_script_builds():
    from models.build_faulty import BUILDERS

    for builder in BUILDERS:
        assert onnx.load(GALLERY / "faulty" / f"{builder.__name__}.onnx").graph.node == builder().graph.node


def test_a_report_reads_like_a_compiler_s():
    report = onnxlint.lint((GALLERY / "faulty" / "channels_last_unet.onnx").read_bytes(), select=["shapes"])
    assert str(report).splitlines() == [
        "error[pool-kernel-exceeds-input]: 2x2 pooling window does not fit its 101x1 input",
        "  --> node `pool1` (MaxPool)",
        "  note: width 1 comes from axis 3 of input `data` [batch, 101, 101, 1], unchanged through `conv1`",
        "  note: onnxruntime's CPU kernel does not refuse this: it clips the window, and returns size 1 or 0",
        "  help: `data` looks channels-last (NHWC), but convolutions and pools read channels-first; "
        "transpose it with perm=[0, 3, 1, 2]",
        "",
        "model: 1 error",
    ]
    with pytest.raises(onnxlint.LintError, match="pool1"):
        report.raise_for_errors()


def test_the_keys_of_a_finding():
    (finding,) = onnxlint.lint(GALLERY / "faulty" / "baked_batch.onnx", select=["sizes"]).to_dict()[
        "findings"
    ]
    assert {
        "rule",
        "severity",
        "message",
        "notes",
        "help",
        "node",
        "tensor",
        "source",
        "witness",
    } <= finding.keys()
    assert (finding["node"], finding["witness"]) == ("/Reshape", {"image": [2, 3, 16, 16]})


def test_independent_faults_are_each_reported_once():
    text = """
        g (float[2, 3] a, float[2, 4] b) => (float[2, 3] y, float[2, 4] z) {
            [first] sum = Add(a, b)
            echo = MatMul(sum, a)
            y = Concat<axis = 0>(echo, b)
            [second] z = MatMul(a, b)
        }
    """
    assert [
        finding.node for finding in onnxlint.lint(build_model(text)).findings if finding.severity == "error"
    ] == ["first", "second"]


def test_a_finding_inside_a_function_gives_its_path():
    text = """
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2, 3] x) => (float[2, 3] y) { [block] y = local.Square(x) }
        <domain: "local", opset_import: ["": 18]>
        Square (a) => (b) { [product] b = MatMul(a, a) }
    """
    (finding,) = onnxlint.lint(build_model(text)).findings
    assert "`block` (function Square) > node `product` (MatMul)" in str(finding)


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_lint_many_gives_the_same_reports_on_any_executor(kind):
    options = {"mp_context": multiprocessing.get_context("spawn")} if kind is ProcessPoolExecutor else {}
    with kind(2, **options) as executor:
        reports = onnxlint.lint_many(MODELS, executor=executor, target="cpu")
    assert reports == [onnxlint.lint(path, target="cpu") for path in MODELS]
    assert pickle.loads(pickle.dumps(reports)) == reports


def test_a_size_that_no_model_has_a_name_for_fails_the_gate():
    assert all(report.complete for report in onnxlint.lint_many(MODELS, dims={"seq": (1, 8)}))
    assert not any(report.ok for report in onnxlint.lint_many(MODELS, dims={"sqe": (1, 8)}))


@pytest.mark.parametrize(
    "arguments",
    [
        {"shapes": {"imag": [1, 3, 16, 16]}},
        {"shapes": {"image": "1x3x16x16"}},
        {"shapes": {"image": [2, 3, 16, 16]}, "dims": {"batch": 3}},
        {"dims": {"batch": -1}},
        {"values": {"image": "text"}},
        {"target": "tpu"},
        {"run": "gpu"},
        {"atol": 1.0},
    ],
)
def test_bad_arguments_raise(arguments):
    with pytest.raises(onnxlint.UsageError):
        onnxlint.lint(GALLERY / "healthy" / "classifier.onnx", **arguments)


def test_a_misspelt_argument_is_not_ignored():
    with pytest.raises(TypeError, match="did you mean `shapes`"):
        onnxlint.lint(MODELS[0], shape={})


def test_a_failed_run_is_one_error_whatever_is_selected():
    model = GALLERY / "faulty" / "map_shrinks_to_nothing.onnx"

    def errors(**arguments):
        return [
            f.rule for f in onnxlint.lint(model, run="cpu", **arguments).findings if f.severity == "error"
        ]

    assert errors() == ["conv-kernel-exceeds-input"]
    assert (
        errors(ignore=["shapes"]) == errors(select=["runtime"]) == errors(select=["sizes"]) == ["run-failure"]
    )
