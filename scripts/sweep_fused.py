"""Hold onnxlint against onnxruntime on the nodes of fused_cases.py and llm_cases.py, and print where they disagree.

python scripts/sweep_fused.py                          every operator, on the CPU
python scripts/sweep_fused.py com.microsoft.Attention --seeds 1000
LD_LIBRARY_PATH=STAND_IN python scripts/sweep_fused.py --target cuda
"""

import argparse
import json
import pickle
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

from onnx import ModelProto

sys.path.insert(0, str(Path(__file__).parents[1]))

import onnxlint
from scripts import fused_cases, llm_cases
from scripts.seeded_nodes import Case, Recipes

RECIPES = Recipes(fused_cases.RECIPES | llm_cases.RECIPES)


class Verdict(StrEnum):
    RUNS = "runs"
    FORESEEN = "foreseen"
    MISSED = "missed"
    FALSE_ERROR = "false error"
    WRONG_SHAPE = "wrong shape"
    INCOMPLETE = "incomplete"


def verdicts(cases: list[Case], target: str = "cpu") -> Iterator[tuple[Verdict, str]]:
    """For each case, how the linter did, and the error of whichever gave one."""
    models = [case.model() for case in cases]
    jobs = pickle.dumps([case.job() for case in cases])
    command = [
        sys.executable,
        str(Path(__file__).with_name("run_cases.py")),
        f"{target.upper()}ExecutionProvider",
    ]
    lines = subprocess.run(command, input=jobs, capture_output=True, check=True).stdout.splitlines()
    for model, outcome in zip(models, map(json.loads, lines), strict=True):
        report = onnxlint.lint(model, target=target, ignore=["missing-type"])
        errors = [finding.message for finding in report.findings if finding.severity == "error"]
        if not report.complete:
            yield Verdict.INCOMPLETE, str(report.skipped)
        elif isinstance(outcome, str):
            yield Verdict.FORESEEN if errors else Verdict.MISSED, outcome
        elif errors:
            yield Verdict.FALSE_ERROR, errors[0]
        else:
            wrong = _wrong_shapes(model, outcome)
            yield Verdict.WRONG_SHAPE if wrong else Verdict.RUNS, wrong


def _wrong_shapes(model: ModelProto, computed: list[list[int] | None]) -> str:
    tensors, wrong = onnxlint.infer(model).to_dict()["tensors"], []
    for output, real in zip(model.graph.output, computed, strict=True):
        inferred = tensors[output.name]["shape"]
        if real is not None and inferred is not None and None not in inferred and inferred != real:
            wrong.append(f"{output.name} is {real}, not {inferred}")
    return "; ".join(wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    seeds, counts = range(arguments.first, arguments.first + arguments.seeds), Counter[str]()
    for name in arguments.operators or RECIPES:
        cases = [RECIPES.case_for(name, seed) for seed in seeds]
        for seed, case, (verdict, text) in zip(seeds, cases, verdicts(cases, arguments.target), strict=True):
            counts[verdict] += 1
            if verdict not in (Verdict.RUNS, Verdict.FORESEEN):
                print(f"{verdict}: {name}, seed {seed}, changed {case.change}: {text.strip()[-160:]}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))


if __name__ == "__main__":
    main()
