"""Work must grow no faster than the model. These count calls, which a busy machine does not change."""

from collections import Counter

import onnx
import pytest

import onnxlint
from benchmarks import growing
from benchmarks.growing import repeated
from onnxlint.config.settings import Exemption, Settings
from onnxlint.contract import proofs
from onnxlint.contract.sizes import Sizes
from onnxlint.engine.examples import build_model
from onnxlint.inference.dims import Expr
from onnxlint.inference.engine import Engine
from onnxlint.inference.evaluation import Evaluator
from onnxlint.targets.onnxruntime.loader import OnnxruntimeLoader
from onnxlint.workflows import fix
from onnxlint.workflows.diff import diff_models
from onnxlint.workflows.reduce import reduce_model

COUNTED = (
    (Engine, "visit"),
    (Engine, "fed"),
    (Evaluator, "dim"),
    (Sizes, "__contains__"),
    (Expr, "__init__"),
    (OnnxruntimeLoader, "sizes"),
    (fix, "lint_fully"),
)


@pytest.fixture
def work(monkeypatch):
    """Runs a job, and gives the calls that it made by name."""
    calls = Counter()

    def counting(function, name):
        def counted(*arguments, **keywords):
            calls[name] += 1
            return function(*arguments, **keywords)

        return counted

    for owner, name in COUNTED:
        monkeypatch.setattr(owner, name, counting(getattr(owner, name), name))
    # Running the result takes a second, and is the same work however it came about.
    monkeypatch.setattr(fix, "compare_fixed", lambda *_: ())

    def measure(job):
        calls.clear()
        job()
        return calls.copy()

    return measure


@pytest.fixture
def saved(tmp_path):
    def save(model):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.onnx"
        onnx.save(model, path)
        return str(path)

    return save


def assert_linear(work, job, size):
    small, large = work(lambda: job(size)), work(lambda: job(3 * size))
    assert small["visit"]
    assert {name: (small[name], count) for name, count in large.items() if count > 4 * small[name]} == {}


def squeeze_and_excite(count):
    """Each flatten takes any batch, and the MatMul after it trips."""
    block = """
        mean@ = GlobalAveragePool(x@)  flat@ = Reshape(mean@, row)  gate@ = MatMul(flat@, w)
        wide@ = Reshape(gate@, channels)  x# = Mul(x@, wide@)
    """
    text = f"""
        g (float[batch, 8, 4, 4] x0) => (float[?, 8, 4, 4] x{count})
        <int64[2] row = {{1, -1}}, int64[4] channels = {{1, 8, 1, 1}}> {{ {repeated(block, count)} }}
    """
    return build_model(text, weights={"w": (8, 8)})


def dropouts(count):
    body = repeated("x# = Dropout(x@, ratio, on)", count)
    return build_model(
        f"g (float[n] x0) => (float[n] x{count}) <float ratio = {{0.5}}, bool on = {{1}}> {{ {body} }}"
    )


@pytest.mark.parametrize("build", [growing.axes, growing.columns, growing.decoder_layers])
def test_check(work, build):
    assert_linear(work, lambda size: onnxlint.lint(build(size)), 12)


def test_a_proof_makes_no_normal_form_for_each_step(work):
    assert work(lambda: onnxlint.lint(growing.slices(12)))["__init__"] < 2000


def test_proofs_from_a_part_of_the_model_are_those_from_all_of_it(monkeypatch):
    from_parts = onnxlint.lint(growing.axes(8)).to_dict()
    monkeypatch.setattr(proofs, "_FEW", 1000)
    assert from_parts == onnxlint.lint(growing.axes(8)).to_dict()
    assert len(from_parts["findings"]) == 8


def test_counts_that_do_no_harm_leave_the_rest_of_the_model_alone(work):
    searches = repeated("found@ = NonZero(x) row@ = Reshape(found@, flat) y@ = ReduceSum(row@)", 2)
    model = build_model(f"""
        g (float[n] x, float[n] z0) => (int64[1] y0, int64[1] y1, float[n] z50) <int64[1] flat = {{-1}}> {{
            {searches}  size = Shape(row0)  again = Reshape(row0, size)  {repeated("z# = Relu(z@)", 50)}
        }}
    """)
    assert 58 < work(lambda: onnxlint.lint(model))["visit"] < 2 * 58


def test_an_empty_operand_that_fits_does_not_ask_the_loader(work):
    model = build_model("g (float[n, 0] a, float[n, 3] b) => (float[n, 3] y) { y = Concat<axis = 1>(a, b) }")
    assert work(lambda: onnxlint.lint(model))["sizes"] == 0


@pytest.mark.parametrize(
    ("build", "fixes"),
    [
        (growing.baked_reshapes, 6),
        (growing.baked_layers, 6),
        (growing.equal_weights, 5),
        (squeeze_and_excite, 12),
        (dropouts, 6),
        (growing.wide_constants, 6),
        (growing.forgotten_casts, 6),
        (growing.frozen_outputs, 6),
    ],
)
def test_fix_makes_the_same_model_in_a_few_rounds(work, saved, tmp_path, monkeypatch, build, fixes):
    path, results = saved(build(6)), []

    def run(name):
        results.append(fix.fix_model(path, tmp_path / name, Settings(), unsafe=True))

    assert work(lambda: run("at-once.onnx"))["lint_fully"] <= 5
    monkeypatch.setattr(fix, "with_chains", lambda offers, *_: offers)
    monkeypatch.setattr(fix, "type_repairs", lambda *_: [])
    assert work(lambda: run("in-turn.onnx"))["lint_fully"] > fixes
    assert [len(result.applied) for result in results] == [fixes, fixes]
    assert (tmp_path / "at-once.onnx").read_bytes() == (tmp_path / "in-turn.onnx").read_bytes()


@pytest.mark.parametrize("build", [growing.wide_constants, growing.forgotten_casts, growing.frozen_outputs])
def test_fix(work, saved, tmp_path, build):
    assert_linear(work, lambda size: fix.fix_model(saved(build(size)), tmp_path / "out.onnx", Settings()), 6)


def test_fix_stops_at_a_weight_that_is_exempt(work, saved, tmp_path):
    settings = Settings(exemptions=(Exemption(rules=("untied-shared-weights",), names=("w4",)),))
    result = fix.fix_model(saved(growing.equal_weights(8)), tmp_path / "out.onnx", settings)
    assert [finding.tensor for finding in result.applied] == ["w1", "w2", "w3"]


def test_reduce(work, saved, tmp_path):
    def job(size):
        reduction = reduce_model(saved(growing.convs(size)), tmp_path / f"out{size}.onnx", Settings())
        assert reduction.nodes == (size, size)

    assert_linear(work, job, 6)


@pytest.mark.parametrize("is_batch_fixed", [False, True])
def test_diff(work, saved, is_batch_fixed):
    def job(size):
        old, new = growing.decoder_layers(size), growing.decoder_layers(size)
        for info in new.graph.input if is_batch_fixed else ():
            info.type.tensor_type.shape.dim[0].dim_value = 1
        assert diff_models(saved(old), saved(new), Settings()).breaking == is_batch_fixed

    assert_linear(work, job, 16 if is_batch_fixed else 6)
