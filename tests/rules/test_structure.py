"""What examples cannot show: how many findings a fault gives, with all rules on."""

import pytest
from onnx import helper

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint_rules._frames import in_branch, in_function


def graph(body):
    return f"g (float[2] x) => (float[2] y) {{ {body} }}"


def findings(text, **arguments):
    return onnxlint.lint(build_model(text, **arguments)).findings


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (graph("hidden = Relu(x) a = Neg(hiden) b = Abs(hiden) y = Add(a, b)"), "undefined-tensor"),
        (in_branch("a = Neg(ghost)"), "undefined-tensor"),
        (graph("result = Relu(x)"), "unproduced-output"),
        (graph("h = Relu(x) h = Neg(h) y = Abs(h)"), "duplicate-tensor"),
        (graph("x = Relu(x) y = Neg(x)"), "duplicate-tensor"),
        (graph("a = Add(x, c) b = Relu(a) c = Neg(b) y = Abs(c)"), "graph-cycle"),
        (in_branch("a = Neg(i) i = Abs(h) h = Relu(x)"), "unsorted-graph"),
        (in_branch("", before="h = Relu(x)", returns="float[2] h"), "outer-tensor-returned"),
        (in_function("b = local.F(a)", imports='"": 18, "local": 1'), "recursive-function"),
        (in_function("b = Relu(a)", call="h = local.F(x, x) y = local.F(h, h)"), "function-call-mismatch"),
    ],
)
def test_a_fault_has_no_echoes(text, rule):
    assert [item.rule for item in findings(text) if item.rule != "unused-input"] == [rule]


def test_a_misspelt_name_points_to_the_tensor_that_nothing_reads():
    (finding,) = findings(graph("hidden = Relu(x) y = Add(x, hiden)"))
    assert "`hidden`" in finding.notes[0]


def test_separate_cycles_are_separate_findings():
    text = graph("a = Add(x, b) b = Relu(a) c = Add(b, d) d = Relu(c) y = Neg(d)")
    assert [(item.rule, item.tensor) for item in findings(text)] == [
        ("graph-cycle", "b"),
        ("graph-cycle", "d"),
    ]


@pytest.mark.parametrize(("count", "expected"), [(2, 2), (40, 1)])
def test_a_fault_that_repeats_throughout_is_folded(count, expected):
    nodes = " ".join(f"t{i} = LeakyRelu<alpha = 1>(x)" for i in range(count))
    text = graph(f"{nodes} y = Sum({', '.join(f't{i}' for i in range(count))})")
    errors = [item for item in findings(text) if item.severity == "error"]
    assert [item.rule for item in errors] == ["attribute-type-mismatch"] * expected
    assert any("39 more places" in note for note in errors[0].notes) == (expected == 1)


def test_dead_nodes_are_one_finding_that_also_covers_their_weights():
    chain = " ".join(f"t{i + 1} = Mul(t{i}, w)" for i in range(300))
    (finding,) = findings(graph(f"y = Neg(x) t0 = Relu(x) {chain}"), weights={"w": (2,)})
    assert (finding.rule, finding.tensor, finding.fix.action) == ("dead-node", "t300", "remove-dead")
    assert "301 nodes" in finding.message


def test_what_only_training_reads_is_in_use():
    def add_training(model):
        step = helper.make_node("Mul", ["loss", "rate"], ["update"])
        outputs = [helper.make_tensor_value_info("update", 1, [2])]
        model.training_info.add().algorithm.CopyFrom(helper.make_graph([step], "train", [], outputs))

    model = build_model(graph("y = Neg(x) loss = Abs(y)"), weights={"rate": (2,)}, edit=add_training)
    assert onnxlint.lint(model, select=["structure"]).findings == ()


@pytest.mark.parametrize(
    ("node", "opset", "advice"),
    [
        ("y = ReduceMean<axes = [0]>(x)", 18, "from opset 18 on, `axes` is input 1"),
        ("y = Clip<min = 0.0>(x)", 13, "from opset 11 on, `min` is input 1"),
        ("k = Constant<value_ints = [0]>() y = ReduceMean(x, k)", 17, "the form of opset 18 and later"),
        ("y = Shape<start = 0>(x)", 13, "the form of opset 15 and later"),
        ("y = LeakyRelu<alfa = 0.1>(x)", 18, "did you mean `alpha`?"),
    ],
)
def test_a_node_in_the_wrong_form_gets_advice(node, opset, advice):
    (finding,) = findings(graph(node), opset=opset)
    assert advice in str(finding)


def test_a_long_chain_of_functions_does_not_exhaust_the_stack():
    model = build_model(in_function("b = Relu(a)", call="y = Neg(x)"))
    imports = list(model.opset_import)
    for index in range(2000):
        call = helper.make_node(f"F{(index + 1) % 2000}", ["a"], ["b"], domain="local")
        model.functions.append(helper.make_function("local", f"F{index}", ["a"], ["b"], [call], imports))
    (finding,) = onnxlint.lint(model, select=["recursive-function"]).findings
    assert "`F0` calls itself" in finding.message
