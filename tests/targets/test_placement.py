"""The predictions for CUDA, against the real provider under the stand-in libraries."""

import random
from pathlib import Path

import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.targets.onnxruntime.releases import runtime_for
from scripts.compare_with_runtime import placements, sessions
from scripts.operator_cases import Case

GALLERY = sorted(Path(__file__).parents[2].glob("models/**/*.onnx"))
POOL = "g (float[N, 3, 8, 8] x) => (y) { h = Relu(x) [pool] y = MaxPool <kernel_shape = [2, 2]> (h) }"


@pytest.fixture(scope="module")
def runtime():
    installed = runtime_for(pytest.importorskip("onnxruntime").__version__)
    if installed.version != "1.32":
        pytest.skip("these cases were chosen for onnxruntime 1.32")
    return installed


def recurrent(operator, attributes="", rest=""):
    rows = {"RNN": 2, "GRU": 6, "LSTM": 8}[operator]
    text = f"g (float[T, N, 4] x) => (y) {{ y = {operator} <hidden_size = 2{attributes}> (x, w, r{rest}) }}"
    return build_model(text, weights={"w": (1, rows, 4), "r": (1, rows, 2), "p": (1, 6)})


def upsampling(attributes):
    text = f"g (float[N, 1, 8] x) => (y) {{ y = ConvTranspose <{attributes}> (x, w) }}"
    return build_model(text, weights={"w": (1, 1, 3)})


def fallbacks(model, **arguments):
    report = onnxlint.lint(model, select=["cuda-cpu-fallback"], **arguments)
    assert report.complete
    return tuple(finding for finding in report.findings if finding.rule == "cuda-cpu-fallback")


def test_attributes_that_cuda_declines(cuda_stand_in, runtime):
    declined = [
        recurrent("GRU"),
        recurrent("LSTM", ", clip = 1.0"),
        recurrent("LSTM", ", input_forget = 1"),
        recurrent("LSTM", rest=", , , , , p"),
        recurrent("RNN", ', activations = ["Sigmoid"]'),
        upsampling("pads = [0, 1]"),
        upsampling('auto_pad = "SAME_UPPER"'),
        upsampling('auto_pad = "SAME_LOWER"'),
        build_model("g (float[N] x) => (y) { y = ArgMin <select_last_index = 1> (x) }"),
        build_model("g (float[N] x) => (y) { y = Cast <to = 8> (x) }"),
    ]
    taken = [
        recurrent("GRU", ", linear_before_reset = 1"),
        recurrent("LSTM", ', activations = ["Sigmoid", "Tanh", "Tanh"]'),
        recurrent("RNN"),
        upsampling("pads = [1, 1]"),
        build_model("g (float[N] x) => (y) { y = ArgMin(x) }"),
    ]
    cases = [Case(str(index), model) for index, model in enumerate(declined + taken)]
    nodes = list(placements(cases, cuda_stand_in, runtime, optimised=True))
    assert [node.real for node in nodes] == ["cpu"] * len(declined) + ["cuda"] * len(taken)
    assert [bool(fallbacks(model)) for _, model in cases] == [node.real == "cpu" for node in nodes]


def test_nodes_that_follow_their_inputs_to_the_host(cuda_stand_in, runtime):
    model = build_model(
        """
        g (float[N, 8] x) => (flat, scaled, mixed) <int64[1] first = {0}, int64[1] rest = {-1}> {
            sizes = Shape(x) rows = Gather(sizes, first) target = Concat <axis = 0> (rows, rest)
            h = Relu(x) flat = Reshape(h, target)
            count = Cast <to = 1> (rows) scaled = Div(x, count) mixed = Div(h, count)
        }"""
    )
    nodes = list(placements([Case("", model)], cuda_stand_in, runtime, optimised=False))
    assert [node.operator for node in nodes if node.real == "cpu"] == ["Gather", "Concat", "Cast", "Div"]
    assert [node.predicted for node in nodes] == [node.real for node in nodes]
    assert [finding.message for finding in fallbacks(model)] == ["Div will run on the CPU"]


@pytest.mark.parametrize("optimised", [False, True])
def test_the_gallery(cuda_stand_in, runtime, optimised):
    cases = [Case(path.name, onnx.load(path)) for path in GALLERY]
    nodes = [
        node for node in placements(cases, cuda_stand_in, runtime, optimised=optimised) if node.is_compute
    ]
    assert len(nodes) > 50
    assert [node for node in nodes if node.predicted != node.real] == []


def test_the_remedy_names_an_opset_or_a_release():
    (finding,) = fallbacks(build_model(POOL, opset=22))
    assert finding.message == "MaxPool at opset 22 will run on the CPU, for lack of a CUDA kernel"
    assert finding.help == "export at opset 21"
    padding = build_model("g (float[N] x, int64[2] pads) => (y) { y = Pad(x, pads) }", opset=19)
    assert fallbacks(padding) == ()
    assert fallbacks(padding, runtime_version="1.20")[0].help.startswith("export at opset 18; or deploy")


def test_nodes_with_one_cause_are_one_finding():
    model = build_model("g (float[N] x) => (y) { a = Tan(x) b = Relu(a) c = Atan(b) y = Tan(c) }")
    (finding,) = fallbacks(model)
    assert finding.message.startswith("Tan and Atan will run on the CPU")
    assert "2 more nodes" in finding.notes[-1]


def test_a_run_on_cuda_reports_the_real_placement(cuda_stand_in, runtime, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stand_in))
    # 1.20 has no CUDA kernel for Pad at this opset, but the installed release does.
    text = """
        g (float[N, 8] x) => (float[A, B] y) <int64[4] pads = {0, 1, 0, 1}> {
            h = Pad(x, pads) [angle] y = Tan(h)
        }"""
    model = build_model(text, opset=19)
    assert len(fallbacks(model, runtime_version="1.20")) == 2
    (finding,) = fallbacks(model, runtime_version="1.20", run="cuda")
    assert (finding.node, finding.message) == ("angle", "Tan ran on the CPU, for lack of a CUDA kernel")


def test_loads_that_fail_only_with_cuda(cuda_stand_in, runtime):
    models = [
        build_model("g (float[N] x) => (y) { sizes = Shape(x) wide = Cast <to = 11> (sizes) y = Erf(wide) }"),
        build_model(
            "g (float[N, 4] x) => (y) { y, a, b = BatchNormalization <training_mode = 1> (x, k, k, k, k) }",
            weights={"k": (4,)},
        ),
        build_model("g (double[N] x) => (y) { y = Erf(x) }"),
    ]
    outcomes = sessions([Case("", model) for model in models], cuda_stand_in, optimised=True)
    assert [outcome.error is not None for outcome in outcomes] == [True, True, False]
    reports = [onnxlint.lint(model, select=["cuda-load-failure"]) for model in models]
    assert [bool(report.findings) for report in reports] == [True, True, False]


def high_rank_case(generator):
    rank = generator.choice([5, 6, 8, 9, 9, 9, 10, 10, 11])
    ones = generator.choice([0, 0.1, 0.5, 0.9])
    first, second = ([1 if generator.random() < ones else 2 for _ in range(rank)] for _ in range(2))
    order = generator.sample(range(rank), rank)
    twos = [2] * rank

    def ints(name, values):
        return f"{name} = Constant <value_ints = {values}> ()"

    other = generator.choice([second, second[generator.randrange(rank) :], first])
    left, right = generator.sample(["a", "b"], 2)
    body = generator.choice(
        [
            f"y = {generator.choice(['Add', 'Div', 'Pow', 'Max', 'Sum', 'Less'])}({left}, {right})",
            "c = Cast <to = 9> (a) y = Where(c, b, b)",
            f"y = Transpose <perm = {order}> (a)",
            f"{ints('k', twos)} y = Expand(a, k)",
            f"{ints('k', second)} y = Tile(a, k)",
            f"{ints('k', [0] * rank)} {ints('m', second)} y = Slice(a, k, m)",
            f"{ints('k', [size - 1 for size in second] * 2)} y = Pad(a, k)",
            f"{ints('k', second)} y = Resize(a, , , k)",
            f"{ints('k', [1])} y, places = TopK(a, k)",
        ]
    )
    text = f"g (float{first} a, float{other} b) => (y) {{ {body} }}"
    return Case(text, build_model(text))


def test_rank_limits(cuda_stand_in, runtime):
    generator = random.Random(0)
    cases = [high_rank_case(generator) for _ in range(300)]
    outcomes = sessions(cases, cuda_stand_in, optimised=True, run=True)
    failing = {
        case.name for case, outcome in zip(cases, outcomes, strict=True) if "TArray" in str(outcome.error)
    }
    reported = {
        name
        for name, model in cases
        if not onnxlint.lint(model, select=["cuda-rank-limit"], target="cuda").ok
    }
    assert reported - failing == set()
    assert len(reported) > 0.95 * len(failing) > 50
