import json
import random
import resource

import onnx
import pytest
from onnx import TensorProto, helper

import onnxlint as library
from onnxlint.engine.examples import build_model
from tests import mutated_text, mutation
from tests.command_line import onnxlint

GIB = 1 << 30


@pytest.mark.parametrize("batch", range(10))
def test_any_bytes_give_a_report(batch):
    reports = [mutation.check(mutation.mutant(seed)) for seed in range(150 * batch, 150 * (batch + 1))]
    assert any(finding.rule != "unreadable-model" for report in reports for finding in report.findings)


def huge_declarations():
    text = """
        g (float[1000000, 1000000] x) => (float[a, b] y, int64[c] z, int64[d] t)
        <int64[2] size = {1000000, 1000000}, int64 zero = {0}, int64 one = {1}, int64 far = {1000000000000},
         int64[1] times = {1000000000000}> {
            filled = ConstantOfShape(size)
            y = Sum(x, filled, w)
            z = Range(zero, far, one)
            t = Tile(size, times)
        }
    """
    model = build_model(text)
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[10**6, 10**6], raw_data=b"1234")
    return model


def exponential_functions():
    header = '<domain: "f", opset_import: ["": 18, "f": 1]>'
    functions = [f"{header} F{n} (a) => (c) {{ b = f.F{n + 1}(a) c = f.F{n + 1}(b) }}" for n in range(50)]
    main = '<ir_version: 10, opset_import: ["": 18, "f": 1]> g (float[n] x) => (float[n] y) { y = f.F0(x) }'
    return build_model("\n".join([main, *functions, f"{header} F50 (a) => (c) {{ c = Relu(a) }}"]))


def exploding_expressions():
    nodes = "".join(
        f"h{n} = Div(s{n}, three) m{n} = Mul(s{n}, h{n}) s{n + 1} = Add(m{n}, s{n}) " for n in range(300)
    )
    text = "g (float[n] x) => (float[m] y) <int64 three = {3}> { s0 = Shape(x) %s y = ConstantOfShape(s300) }"
    return build_model(text % nodes)


def nested_loops(depth=28):
    def value(name, dtype=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, dtype, None)

    node = helper.make_node("Concat", [f"x{depth}"] * 2, [f"y{depth}"], axis=0)
    for level in range(depth, 0, -1):
        inputs = [
            value(f"i{level}", TensorProto.INT64),
            value(f"c{level}", TensorProto.BOOL),
            value(f"x{level}"),
        ]
        nodes = [node, helper.make_node("Identity", [f"c{level}"], [f"d{level}"])]
        body = helper.make_graph(
            nodes, "body", inputs, [value(f"d{level}", TensorProto.BOOL), value(f"y{level}")]
        )
        node = helper.make_node("Loop", ["trips", "", f"x{level - 1}"], [f"y{level - 1}"], body=body)
    model = build_model("g (float[n] x0, int64 trips) => (float[m] y0) { y0 = Relu(x0) }")
    model.graph.node[0].CopyFrom(node)
    return model


def many_dynamic_axes():
    axes = [", ".join(f"{name}{axis}" for axis in range(40)) for name in "ab"]
    text = f"g (float[{axes[0]}] x, float[{axes[1]}] z) => (float[] y) {{"
    return build_model(text + "sum = Add(x, z) flat = Squeeze(sum) size = Shape(z) y = Reshape(flat, size) }")


@pytest.mark.parametrize(
    ("build", "finishes"),
    [
        (huge_declarations, True),
        (exponential_functions, False),
        (exploding_expressions, True),
        (nested_loops, None),
        (many_dynamic_axes, True),
    ],
)
def test_a_tiny_file_cannot_ask_for_unbounded_work(tmp_path, build, finishes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    onnx.save(build(), tmp_path / "model.onnx")
    result = onnxlint(tmp_path / "model.onnx", "--format", "json", preexec_fn=limit)
    (report,) = json.loads(result.stdout)["models"]
    assert " raised " not in str(report["skipped"])
    assert finishes is None or (result.returncode < 2) == finishes


def test_an_operator_too_new_for_its_opset_may_also_lack_its_inputs():
    model = build_model("g (float[2] x) => (bool[2] y) { y = GreaterOrEqual() }", opset=9)
    assert not mutation.check(model.SerializeToString()).ok


def test_a_long_chain_stays_off_the_stack():
    nodes = " ".join(
        f"t{index + 1} = MaxPool<kernel_shape = [1]>(t{index})" for index in reversed(range(5000))
    )
    text = f"g (float[1, 1, 2] t0) => (float[1, 1, 1] y) {{ [last] y = MaxPool<kernel_shape = [3]>(t5000) {nodes} }}"
    report = library.lint(build_model(text))
    assert report.complete
    assert [finding.node for finding in report.findings if finding.severity == "error"] == ["last"]


@pytest.mark.parametrize(
    "name", ["__import__('os').abort()", "n + 1", "max", "lambda", "2 * n", "\u00b2", "\n"]
)
def test_the_name_of_an_axis_is_never_code(name):
    model = build_model("g (float[n] a, float[m] b) => (float[k] y) { y = Concat<axis = 0>(a, b) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = name
    tensors = library.infer(model).to_dict()["tensors"]
    (symbol,) = tensors["b"]["shape"]
    assert symbol.isidentifier()
    assert eval(tensors["y"]["shape"][0], {"__builtins__": {}}, {"n": 2, symbol: 5}) == 7
    assert library.infer(model, dims={name: 5, "n": 2}).to_dict()["tensors"]["y"]["shape"] == [7]


@pytest.mark.parametrize("name", mutated_text.TARGETS)
def test_damaged_text_crashes_no_check(name, tmp_path):
    target, chance = mutated_text.TARGETS[name](), random.Random(0)
    for _ in range(60):
        target.check(mutation.flip_bytes(chance.choice(target.seeds), chance), tmp_path)


def test_text_in_a_constant_of_numbers_breaks_no_check():
    model = build_model('g (float[2] x) => (y) { at = Constant<value_ints = "a">()\n y = Gather(x, at) }')
    model.opset_import[0].version = -1
    assert not mutation.check(model.SerializeToString()).ok
