"""The examples of the rules that follow values hold wherever their nodes stand."""

import onnx
import pytest
from onnx import helper

import onnxlint
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model

RULES = [
    rule for rule in load_catalog().rules.values() if rule.category in ("silent", "numerics", "efficiency")
]


def move_nodes_out(model):
    """Empty the main graph, and return its nodes with their results renamed."""
    names = {info.name: f"inner_{info.name}" for info in model.graph.output}
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    del model.graph.node[:]
    return nodes, names


def into_function(model):
    graph = model.graph
    nodes, names = move_nodes_out(model)
    inputs = [item.name for item in (*graph.input, *graph.initializer)]
    function = helper.make_function("local", "Body", inputs, names.values(), nodes, model.opset_import)
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    graph.node.append(helper.make_node("Body", inputs, list(names), domain="local"))


def into_branches(model):
    nodes, names = move_nodes_out(model)
    branch = helper.make_graph(
        nodes, "branch", [], [onnx.ValueInfoProto(name=name) for name in names.values()]
    )
    model.graph.input.append(helper.make_tensor_value_info("switch", onnx.TensorProto.BOOL, []))
    model.graph.node.append(
        helper.make_node("If", ["switch"], list(names), then_branch=branch, else_branch=branch)
    )


@pytest.mark.parametrize("move", [into_function, into_branches])
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_examples_hold_in_functions_and_subgraphs(rule, move):
    wrong = []
    for example in (*rule.failing, *rule.passing):
        model = build_model(example)
        move(model)
        report = onnxlint.lint(model, select=[rule.name], **example.lint)
        assert report.complete
        if bool(report.findings) != (example in rule.failing):
            wrong.append(example.text)
    assert wrong == []
