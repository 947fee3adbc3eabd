"""Writes what each built-in rule reports on its failing examples to tests/rules/snapshots."""

from pathlib import Path

from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import lint_example
from onnxlint.engine.rule import Rule

SNAPSHOTS = Path(__file__).parent.parent / "tests" / "rules" / "snapshots"


def snapshot(rule: type[Rule]) -> str:
    findings = (finding for example in rule.failing for finding in lint_example(rule, example).findings)
    return "\n".join(f"{finding}\n" for finding in findings)


if __name__ == "__main__":
    SNAPSHOTS.mkdir(exist_ok=True)
    for stale in SNAPSHOTS.iterdir():
        stale.unlink()
    for name, rule in load_catalog().rules.items():
        if rule.failing:
            (SNAPSHOTS / f"{name}.txt").write_text(snapshot(rule), encoding="utf-8")
