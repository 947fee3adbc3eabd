"""Whatever `onnx.checker` rejects has a finding, and an error only where onnxruntime fails."""

import os
from collections import Counter
from functools import cache

import onnx
import pytest

import onnxlint
from tests.inference.sketches import Runtime
from tests.rules.mutants import ORIGINALS, Mutant
from tests.versions import judged_by_the_target

SEEDS = range(int(os.environ.get("ONNXLINT_PARITY_SEEDS", 600)))
CATEGORIES = ["structure", "files", "opsets", "types", "interface", "shapes", "kernels"]


@pytest.fixture(scope="module")
def runtime():
    child = Runtime()
    yield child
    child.close()


def rejection(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


@cache
def rules_of_original(index):
    return {finding.rule for finding in onnxlint.lint(ORIGINALS[index], select=CATEGORIES).findings}


def compare(seed, runtime):
    """What became of one mutant, and the evidence."""
    mutant = Mutant(seed)
    report = onnxlint.lint(mutant.model, select=CATEGORIES, target="cpu")
    findings = [item for item in report.findings if item.rule not in rules_of_original(mutant.original)]
    # An oversized pool is an error by design, although onnxruntime returns something.
    errors = [
        item for item in findings if item.severity == "error" and item.rule != "pool-kernel-exceeds-input"
    ]
    rejected, outcome = rejection(mutant.model), runtime.run(mutant.model, mutant.feed())
    failure = outcome if isinstance(outcome, str) else None
    if any(" raised " in item.reason for item in report.skipped):
        verdict = "crash"
    elif errors:
        verdict = "error" if failure else "false error"
    elif rejected and not findings:
        verdict = "missed"
    else:
        verdict = "no error" if failure else "tolerated" if rejected else "harmless"
    return verdict, f"{mutant.description}\nchecker: {rejected}\nruntime: {failure}\n{report}"


@pytest.mark.parametrize("index", range(len(ORIGINALS)))
def test_the_originals_are_sound(index):
    assert rejection(ORIGINALS[index]) is None
    assert rules_of_original(index) <= {"nonstandard-operator"}


@judged_by_the_target
def test_findings_agree_with_the_checker_and_the_runtime(runtime):
    results = [compare(seed, runtime) for seed in SEEDS]
    wrong = [
        f"{verdict}: {text}" for verdict, text in results if verdict in ("crash", "false error", "missed")
    ]
    assert not wrong, "\n\n".join(wrong[:5])
    tally = Counter(verdict for verdict, _ in results)
    assert min(tally["error"], tally["tolerated"], tally["harmless"]) > len(SEEDS) // 20
    assert tally["no error"] < tally["error"] / 15, "most of what the runtime refuses is an error"
