import numpy as np
import pytest

import onnxlint
from onnxlint import limits
from onnxlint.dataflow.flow import DataFlow
from onnxlint.dataflow.solver import BudgetSpent
from onnxlint.engine.examples import build_model
from onnxlint.graph import load
from onnxlint.inference import infer
from onnxlint.plugin import Trait
from tests.inference.support import REGISTRY

LOOP = """
    g (float[2] x, float[2] other, int64 n, bool c) => (float[2] y, float[2] z, float[2] fixed) {
        y = Loop(n, , x) <body = body (int64 i, bool go, float[2] s) => (bool more, float[2] r) {
            more = Identity(go)  inner = Neg(s)  r = Relu(inner)
        }>
        z, fixed = If(c) <
            then_branch = then () => (float[2] a, float[2] b) { a = Neg(y)  b = Neg(other) },
            else_branch = else () => (float[2] d, float[2] e) { d = Neg(other)  e = Abs(other) }
        >
    }"""


def flow_of(text, **arguments):
    return DataFlow(infer(load(build_model(text, **arguments)), REGISTRY))


def chain(operator, length, start):
    return " ".join(f"t{i + 1} = {operator}({f't{i}' if i else start})" for i in range(length))


def test_a_mark_goes_into_a_loop_and_out_of_the_branch_that_returns_it():
    flow = flow_of(LOOP)
    marks = flow.propagate({flow.inference.main.facts["x"]: "mark"}, lambda step, facts, mark: mark)
    names = {facts.name for facts in marks}
    assert {"s", "inner", "y", "a", "z"} <= names
    assert names.isdisjoint({"other", "fixed", "d"})


def test_the_weightier_mark_goes_on():
    flow = flow_of("g (float[2] a, float[2] b) => (y) { s = Add(a, b) y = Neg(s) }")
    facts = flow.inference.main.facts
    marks = flow.propagate({facts["a"]: 1, facts["b"]: 5}, lambda step, _, mark: mark + 1, weight=int)
    assert marks[facts["y"]] == 7


def test_sizes_vary_without_depending_on_data():
    flow = flow_of(
        "g (float[N] x) => (s, r, k, y) { s = Shape(x) r = RandomNormal<shape = [2]>() k = Neg(w) y = Neg(x) }",
        weights={"w": (2,)},
    )
    answers = [(flow.depends_on_data(facts), flow.may_vary(facts)) for facts in flow.inference.main.results]
    assert answers == [(False, True), (False, True), (False, False), (True, True)]


def test_walks_have_no_length_of_their_own():
    flow = flow_of(f"g (float[2, 2] x) => (y) {{ {chain('Transpose', 500, 'x')} y = Relu(t500) }}")
    facts = flow.inference.main.facts
    assert flow.source_of(facts["t500"]) is facts["x"]
    assert list(flow.upstream(facts["t500"], Trait.MOVES))[-1] is facts["x"]
    assert list(flow.downstream(facts["x"], Trait.MOVES))[-1][1].operator == "Relu"


def test_a_spent_budget_ends_the_walk_aloud(monkeypatch):
    monkeypatch.setattr(limits, "FLOW_VISITS", 0.01)
    flow = flow_of(f"g (float[2] x) => (t50) {{ {chain('Neg', 50, 'x')} }}")
    with pytest.raises(BudgetSpent):
        list(flow.downstream(flow.inference.main.facts["x"], "Neg"))


def test_a_rule_whose_budget_is_spent_fails_the_gate(monkeypatch):
    monkeypatch.setattr(limits, "FLOW_VISITS", 0.01)
    model = build_model(
        f"g (float[2] x) => (y) {{ {chain('Neg', 50, 'd')} y = Div(x, t50) }}",
        weights={"d": np.zeros((16, 2), np.float32)},
    )
    report = onnxlint.lint(model, select=["division-by-zero"])
    assert [(item.check, item.blocking) for item in report.skipped] == [("division-by-zero", True)]
