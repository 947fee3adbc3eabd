import copy

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from onnxlint.engine.examples import build_model
from onnxlint.graph import load
from onnxlint.surgery.draft import Draft
from onnxlint.surgery.edits import Edit, apply_edits

X = np.arange(12, dtype=np.float32).reshape(3, 4)
TABLE = np.arange(16, dtype=np.float32).reshape(4, 4)
LOCAL = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def edited(model, *edits):
    """The result, and whether each edit changed anything."""
    draft = Draft.of(load(model))
    changed = apply_edits(draft, draft.view(), [Edit(*edit) for edit in edits])
    return draft.full_proto(), changed


def operators(graph):
    return [node.op_type for node in graph.node]


def run(model, **feed):
    onnx.checker.check_model(model)
    return ReferenceEvaluator(model).run(None, feed)


def branch(body):
    return f"""If(c) <then_branch = t () => (float[3, 4] r) {{ {body} }},
                      else_branch = e () => (float[3, 4] k) {{ k = Neg(x) }}>"""


def test_everything_else_survives(tmp_path):
    model = build_model(
        f"""{LOCAL}
        g (float[3, 4] x, seq(float[2]) s, map(int64, float) m, optional(float[1]) o, float[1] d = {{1}})
            => (float[3, 4] y, seq(float[2]) t) <float[3, 4] a, seq(float[2]) u> {{
            a = local.F:first <alpha = 0.5> (x, , w, packed, sparse)
            y = Relu(a) u = Identity(s) t = Identity(u)
        }}
        <domain: "local", overload: "first", opset_import: ["": 18], doc_string: "doc">
        F <alpha: float = 2.0> (p, q, r, s, t) => (z) {{ z = LeakyRelu <alpha: float = @alpha> (p) }}""",
        weights={"w": (64, 64), "trained": (4,), "seen": (4,)},
    )
    graph = model.graph
    graph.initializer.append(helper.make_tensor("packed", TensorProto.FLOAT, [1000], np.arange(1000.0)))
    values, indices = numpy_helper.from_array(X[0], "sparse"), numpy_helper.from_array(np.arange(4))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [100]))
    graph.node[1].attribute.append(helper.make_attribute("type", graph.input[1].type))
    graph.node.append(helper.make_node("Neg", ["seen"], ["for_training"]))
    algorithm = onnx.parser.parse_graph("step () => (float[4] new) { new = Abs(for_training) }")
    model.training_info.append(helper.make_training_info(algorithm, [("trained", "new")], None, None))
    for holder in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.value_info,
        *graph.initializer,
        *model.functions,
    ):
        holder.doc_string = "doc"
        holder.metadata_props.add(key="key", value="value")
    model.model_version, model.domain = 7, "org.example"
    littered = copy.deepcopy(model)
    littered.graph.node.insert(1, helper.make_node("Add", ["a", "spare"], ["dead"]))
    littered.graph.initializer.append(numpy_helper.from_array(np.ones(30_000, np.float32), "spare"))
    littered.graph.value_info.append(helper.make_tensor_value_info("dead", TensorProto.FLOAT, None))
    onnx.save(littered, tmp_path / "m.onnx")
    assert edited(tmp_path / "m.onnx", ("remove-dead", {})) == (model, [True])


def test_sorting_reaches_branches_and_respects_what_they_read():
    unsorted = branch("r = Abs(v) v = Neg(a) d = Neg(x)")
    model = build_model(f"g (float[3, 4] x, bool c) => (float[3, 4] y) {{ y = {unsorted} a = Relu(x) }}")
    result, changed = edited(model, ("sort-nodes", {}), ("remove-dead", {}))
    assert changed == [True, True]
    assert operators(result.graph.node[1].attribute[0].g) == ["Neg", "Abs"]
    np.testing.assert_array_equal(run(result, x=X, c=np.array(True))[0], X)


def test_a_long_reversed_chain_is_sorted_and_a_cycle_is_left():
    model = build_model("g (float[1] t0) => (float[1] t3000) {}")
    model.graph.node.extend(helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(3000)))
    assert list(edited(model, ("sort-nodes", {}))[0].graph.node) == list(model.graph.node)[::-1]
    cycle = build_model("g (float[1] x) => (float[1] y) { y = Add(x, a) a = Neg(y) }")
    assert edited(cycle, ("sort-nodes", {})) == (cycle, [False])


def test_dead_nodes_go_from_the_inside_out():
    body = "r = Abs(x) dead = Neg(only_for_dead)"
    model = build_model(
        f"g (float[3, 4] x, bool c) => (float[3, 4] y) {{ only_for_dead = Mul(x, w) y = {branch(body)} }}",
        weights={"w": (4,)},
    )
    result, _ = edited(model, ("remove-dead", {}))
    assert (operators(result.graph), list(result.graph.initializer)) == (["If"], [])


def test_an_old_file_loses_the_input_of_a_dead_weight():
    model = build_model("g (float[1] x, float[1] w = {1}) => (float[1] y) { y = Neg(x) }", opset=8)
    assert edited(model, ("remove-dead", {})) == (model, [False])
    model.ir_version = 3
    result, _ = edited(model, ("remove-dead", {}))
    assert (len(result.graph.input), len(result.graph.initializer)) == (1, 0)


def test_unused_functions_and_opsets():
    model = build_model(
        f"""<ir_version: 10, opset_import: ["": 18, "local": 1, "spare": 1]>
        g (float[1] x) => (float[1] y) {{ y = local.A(x) }}
        {FUNCTION} A (p) => (q) {{ q = local.B(p) }}
        {FUNCTION} B (p) => (q) {{ q = Neg(p) }}
        {FUNCTION} C (p) => (q) {{ q = local.C(p) }}"""
    )
    result, _ = edited(
        model, ("remove-unused-functions", {}), ("remove-unused-opsets", {"domains": ["spare", "local"]})
    )
    assert [function.name for function in result.functions] == ["A", "B"]
    assert [entry.domain for entry in result.opset_import] == ["", "local"]


def test_declarations():
    model = build_model(
        "g (float[n] x) => (double[1] y) <float[9] a, float[n] b> { a = Neg(x) b = Neg(a) y = Neg(b) }"
    )
    declare = "declare-output", {"tensor": "y", "dtype": "float32", "shape": ["n"]}
    result, _ = edited(model, ("drop-annotations", {"tensors": ["a"]}), declare)
    assert [info.name for info in result.graph.value_info] == ["b"]
    assert result.graph.output[0].type == result.graph.input[0].type
    assert edited(result, declare)[1] == [False]


def test_bypassing_reaches_branches_and_clears_only_its_own_leavings():
    model = build_model(
        f"""g (float[3, 4] x, bool c) => (float[3, 4] y, float[3, 4] b) {{
            dead = Abs(x) s = Shape(x) a = Reshape(x, s) b = Reshape(a, s) y = {branch("r = Add(a, b)")}
        }}"""
    )
    result, _ = edited(model, ("bypass-nodes", {"outputs": ["b", "a"]}))
    assert operators(result.graph) == ["Abs", "Identity", "If"]
    np.testing.assert_array_equal(run(result, x=X, c=np.array(True)), [2 * X, X])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("as_nodes", [False, True])
def test_tying_weights(transposed, as_nodes):
    weights = {"copy": TABLE.T if transposed else TABLE, "table": TABLE}
    text = "g (float[3, 4] x) => (float[3, 4] y) { a = MatMul(x, copy) y = MatMul(a, table) }"
    model = build_model(text, weights={} if as_nodes else weights)
    for index, (name, value) in enumerate(weights.items() if as_nodes else ()):
        model.graph.node.insert(
            2 * index, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
        )
    result, _ = edited(model, ("tie-weights", {"keep": "table", "drop": "copy", "transposed": transposed}))
    assert len(list(load(result).tensors())) == 1
    np.testing.assert_array_equal(run(result, x=X), run(model, x=X))


def test_a_weight_that_can_be_fed_is_not_tied():
    model = build_model("g (float[1] a = {1}) => (float[1] y) <float[1] b = {1}> { y = Add(a, b) }")
    for keep, drop in ("ab", "ba"):
        assert edited(model, ("tie-weights", {"keep": keep, "drop": drop})) == (model, [False])


def test_an_input_goes_with_its_dead_readers_but_not_if_it_is_needed():
    model = build_model("g (float[1] x, float[1] label) => (float[1] y) { y = Neg(x) loss = Sub(y, label) }")
    result, _ = edited(model, ("remove-input", {"name": "label"}))
    assert (operators(result.graph), len(result.graph.input)) == (["Neg"], 1)
    assert edited(model, ("remove-input", {"name": "x"})) == (model, [False])


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Reshape(x, s)", 18),
        ("y = Reshape <allowzero = 1> (x, s)", 18),
        ("t = Constant <value_ints = [1, 2, 2]> () y = Reshape(x, t)", 18),
        ("t = Abs(s) y = Reshape(x, t)", 18),
        ("t = Abs(s) y = Reshape(x, t)", 9),
    ],
)
@pytest.mark.parametrize("value", [0, -1])
def test_freeing_a_reshape_leaves_other_readers_of_its_shape(nodes, opset, value):
    text = f"g (float[n, 4] x) => (float[n, 2, 2] y, int64[3] z) <int64[3] s = {{1, 2, 2}}> {{ {nodes} z = Abs(s) }}"
    result, _ = edited(
        build_model(text, opset=opset), ("set-reshape-size", {"output": "y", "axis": 0, "value": value})
    )
    y, z = run(result, x=X)
    assert (y.shape, z.tolist()) == ((3, 2, 2), [1, 2, 2])


def test_inference_mode():
    model = build_model(
        """g (float[3, 4] x) => (float[3, 4] y, float[4] mean) <float ratio = {0.5}, bool on = {1}> {
            a = Dropout(x, ratio, on)
            y, mean, variance = BatchNormalization <training_mode = 1, epsilon = 0.0> (a, one, zero, zero, one)
        }""",
        weights={"one": np.ones(4, np.float32), "zero": np.zeros(4, np.float32)},
    )
    result, changed = edited(model, ("inference-mode", {"output": "a"}), ("inference-mode", {"output": "y"}))
    y, mean = run(result, x=X)
    assert (changed, y.tolist(), mean.tolist()) == ([True, True], X.tolist(), [0] * 4)
    assert "on" not in [tensor.name for tensor in result.graph.initializer]
    assert edited(result, ("inference-mode", {"output": "y"}))[1] == [False]


def test_a_name_that_two_graphs_define_is_left_alone():
    both = branch("v = Abs(x) r = Abs(v)").replace("k = Neg(x)", "v = Neg(x) k = Abs(v)")
    model = build_model(f"g (float[3, 4] x, bool c) => (float[3, 4] y) {{ y = {both} }}")
    assert edited(model, ("bypass-nodes", {"outputs": ["v", "absent"]})) == (model, [False])
