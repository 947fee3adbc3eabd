import re

from onnxlint.diagnostics.findings import Severity, Skipped
from onnxlint.graph import Source
from tests.formats.samples import CRASH, GAP, finding, rendered, report


def test_layout():
    error = finding(
        notes=("width 1 comes from `data`",),
        help="transpose it",
        source=Source("model.py", 41, "Head.forward"),
        witness={"data": (2, 3)},
    )
    info = finding("info", "size-limit", message="at most 512", help="not shown")
    runs = ({"scenario": None, "summary": ["ran on cpu"]},)
    assert rendered("text", report(error, info, skipped=(GAP,), runs=runs, baselined=2)) == (
        "error[window-too-big]: the window does not fit\n"
        "  --> unet.onnx, node `pool1` (MaxPool), from model.py:41 in Head.forward\n"
        "  note: width 1 comes from `data`\n"
        "  fails with: --shape data=2x3\n"
        "  help: transpose it\n"
        "\n"
        "info[size-limit]: at most 512\n"
        "\n"
        "ran on cpu\n"
        "\n"
        "skipped[shape-inference]: `acme.Warp` is unknown\n"
        "\n"
        "for more on a rule, run `onnxlint explain window-too-big`\n"
        "to see everything in full, add `--verbose`\n"
        "failed: 1 error, 1 info in unet.onnx; 2 findings hidden by the baseline\n"
    )


def test_colour_adds_nothing_but_colour():
    sample = report(finding(help="mend it"), finding("info"), skipped=(CRASH, GAP))
    coloured = rendered("text", sample, color=True)
    assert "\x1b[1;31merror[window-too-big]\x1b[0m" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == rendered("text", sample)


def test_a_thousand_clean_models_take_one_line():
    reports = [report(path=f"{index}.onnx") for index in range(1000)]
    assert rendered("text", *reports) == "passed: no findings in 1,000 models\n"


def test_a_thousand_passing_models_with_remarks_take_one_screen():
    reports = [
        report(
            finding("warning"),
            finding("info", message=f"at most {index}"),
            path=f"{index}.onnx",
            skipped=(GAP, Skipped("contract", f"tried up to {index}")),
            runs=({"summary": ["ran"]},),
        )
        for index in range(1000)
    ]
    text = rendered("text", *reports)
    assert len(text.splitlines()) < 40
    assert "also in: 1.onnx, 2.onnx, 3.onnx and 996 more" in text
    assert "at most 0 (in 0.onnx), and 999 more of this rule" in text
    assert "skipped[contract]: for 997 more reasons" in text
    assert "run: 990 more models" in text


def test_repeats_fold_unless_verbose():
    sample = report(*(finding(node=f"n{index}") for index in range(10)), finding(rule="other"))
    text = rendered("text", sample)
    assert text.count("error[window-too-big]") == 3
    assert "repeats: 7 more errors of this rule, at `n3`, `n4`, `n5` and 4 more" in text
    assert "error[other]" in text
    assert "failed: 11 errors" in text
    assert rendered("text", sample, verbose=True).count("error[window-too-big]") == 10


def test_every_model_that_holds_up_the_gate_is_named():
    reports = [report(finding(), path=f"{index}.onnx") for index in range(20)]
    lines = rendered("text", *reports, report(path="fine.onnx")).splitlines()
    assert all(f"failed: 1 error in {index}.onnx" in lines for index in range(20))
    assert lines[-1] == "failed: 20 errors in 20 of 21 models"


def test_infos_are_in_full_when_asked_for_or_when_they_fail_the_gate():
    sample = report(finding("info", help="the remedy"))
    assert "the remedy" not in rendered("text", sample)
    assert "the remedy" in rendered("text", sample, verbose=True)
    strict = rendered("text", sample, fail_on=Severity.INFO)
    assert "the remedy" in strict
    assert strict.endswith("failed: 1 info in unet.onnx\n")


def test_checks_that_could_not_run_are_never_folded():
    crashes = tuple(Skipped("rule", f"reason {index}", blocking=True) for index in range(9))
    assert rendered("text", report(skipped=crashes)).count("not run[rule]") == 9
