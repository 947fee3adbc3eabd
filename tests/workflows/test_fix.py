import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxlint.execution.comparison.models import ModelComparison
from onnxlint.workflows import equivalence

DEAD = "g (float[n, 32] x) => (float[n, 32] y) { y = MatMul(x, w) dead = Mul(x, spare) }"
WEIGHTS = {"spare": (32,), "w": (32, 32)}
CHAIN = """g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) {
    a = Neg(x) b = Relu(a) y = Abs(b) z = Tanh(x)
}"""
PLUGIN = '''
from onnxlint.plugin import Fix, Rule, Severity

class Meddler(Rule):
    """Offers a fix."""
    name, category, severity = "meddler", "custom", Severity.WARNING

    def check(self, context):
        for node in context.model.nodes:
            if node.op_type == {operator!r}:
                yield self.finding("meddle", node, fix=Fix({action!r}, "meddle", {safe}, {arguments}))
'''


def meddler(operator, action, arguments, safe=True):
    path = Path("meddler.py").absolute()
    path.write_text(PLUGIN.format(operator=operator, action=action, arguments=arguments, safe=safe))
    return "--plugin", path


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def without_runtime(monkeypatch):
    missing = ModelComparison(compared=False, reason="onnxruntime is not installed", environment_problem=True)
    monkeypatch.setattr(equivalence, "compare_models", lambda *_, **__: missing)


@pytest.fixture
def runtime():
    pytest.importorskip("onnxruntime")


def test_safe_fixes_are_made_and_compared(cli, save, runtime):
    status, out, _ = cli("fix", save("m.onnx", DEAD, weights=WEIGHTS), "-o", "out.onnx")
    fixed = onnx.load("out.onnx")
    assert (status, "the results are the same" in out) == (0, True)
    assert [node.op_type for node in fixed.graph.node] == ["MatMul"]
    assert list(fixed.graph.initializer) == [onnx.load("m.onnx").graph.initializer[1]]


def test_without_a_runtime_it_says_so(cli, save, without_runtime):
    status, out, _ = cli("fix", save("m.onnx", DEAD, weights=WEIGHTS), "-o", "out.onnx")
    assert status == 0
    assert "not compared with the original: onnxruntime is not installed" in out


def test_a_healthy_model_is_copied_as_it_is(cli, save):
    assert "nothing to fix" in cli("fix", save("m.onnx", CHAIN), "-o", "out.onnx").out
    assert Path("out.onnx").read_bytes() == Path("m.onnx").read_bytes()


def test_one_fix_uncovers_the_next(cli, save, without_runtime):
    text = """g (float[batch, 4] x) => (float[batch, 4] y) <int64[3] s = {1, 2, 2}, int64[2] t = {1, 4}> {
        a = Reshape(x, s) b = Relu(a) c = Reshape(b, t) d = Reshape(c, s) y = Reshape(d, t)
    }"""
    status, out, _ = cli("fix", save("m.onnx", text), "-o", "out.onnx")
    assert (status, "--unsafe would fix" in out) == (1, True)
    assert cli("fix", "m.onnx", "-o", "out.onnx", "--unsafe").status == 0
    assert cli("check", "out.onnx", "--shape", "x=3x4", "--fail-on", "warning").status == 0
    assert onnx.load("out.onnx").graph.output == onnx.load("m.onnx").graph.output


PADLESS = "g (float[n, 1, {0}] x) => (float[{1}] y) {{ y = Conv(x, w) }}"
BAKED_RESIZE = """g (float[1, 1, {0}] x) => (float[1, 1, {1}] y) <int64[3] s = {{1, 1, 32}}> {{
    y = Resize(x, "", "", s)
}}"""


@pytest.mark.parametrize(
    "text",
    [
        PADLESS.format(12, "n, 1, 12"),
        PADLESS.format(12, "1, 1, 12"),
        PADLESS.format(12, "n, 10"),
        PADLESS.format("width", "n, 1, width"),
        PADLESS.format("width", "n, 1, 12"),
        PADLESS.format(12, "n, 1, 12").replace("=> (float", "=> (double"),
        BAKED_RESIZE.format("width", "width"),
        BAKED_RESIZE.format(64, 64),
    ],
)
def test_no_fix_declares_another_output_size(cli, save, without_runtime, text):
    cli("fix", save("m.onnx", text, weights={"w": (1, 1, 3)}), "-o", "out.onnx", "--unsafe")
    before, after = (onnx.load(name).graph.output[0].type.tensor_type for name in ("m.onnx", "out.onnx"))
    assert after.shape == before.shape
    assert "declared-shape-mismatch" in cli("check", "out.onnx").out


@pytest.mark.parametrize(("declared", "flags"), [("1, seq", []), ("1, 8", ["--unsafe"])])
def test_an_output_axis_that_follows_an_input_is_freed(cli, save, without_runtime, declared, flags):
    save("m.onnx", f"g (float[batch, seq] x) => (float[{declared}] y) {{ y = Relu(x) }}")
    assert ("nothing to fix" in cli("fix", "m.onnx", "-o", "out.onnx").out) == bool(flags)
    cli("fix", "m.onnx", "-o", "out.onnx", *flags)
    graph = onnx.load("out.onnx").graph
    assert graph.output[0].type == graph.input[0].type


def test_an_input_goes_only_when_asked_even_if_a_shape_names_it(cli, save, without_runtime):
    save("m.onnx", CHAIN.replace("] x)", "] x, float[k] extra)"))
    cli("fix", "m.onnx", "-o", "out.onnx", *meddler("Neg", "remove-input", {"name": "extra"}, safe=True))
    assert len(onnx.load("out.onnx").graph.input) == 2
    assert cli("fix", "m.onnx", "-o", "out.onnx", "--unsafe", "--shape", "extra=3").status == 0
    assert len(onnx.load("out.onnx").graph.input) == 1


def test_a_safe_fix_that_changes_results_is_refused(cli, save, runtime):
    plugin = meddler("Neg", "bypass-nodes", {"outputs": ["a"]})
    status, _, err = cli("fix", save("m.onnx", CHAIN), "-o", "out.onnx", *plugin)
    assert (status, "changed what the model does" in err) == (2, True)
    assert not [name for name in os.listdir() if "out" in name or name.startswith(".")]


def test_an_unsafe_fix_excuses_only_the_outputs_after_it(cli, save, runtime):
    text = """g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) {
        y, m, v = BatchNormalization <training_mode = 1> (x, w, w, mean, variance) a = Neg(x) z = Relu(a)
    }"""
    status, out, _ = cli(
        "fix",
        save("m.onnx", text, weights=dict.fromkeys(("w", "mean", "variance"), (4,))),
        "-o",
        "out.onnx",
        "--unsafe",
    )
    assert (status, "unsafe fixes changed the results" in out) == (0, True)
    plugin = meddler("Neg", "bypass-nodes", {"outputs": ["a"]})
    status, _, err = cli("fix", "m.onnx", "-o", "out.onnx", "--unsafe", *plugin)
    assert (status, "`z`" in err) == (2, True)


def test_a_new_error_is_refused_whatever_is_selected(cli, save):
    text = "g (float[2, 3] x) => (float[3, 3] y) { t = Transpose(x) y = MatMul(t, x) }"
    plugin = meddler("Transpose", "bypass-nodes", {"outputs": ["t"]})
    status, _, err = cli("fix", save("m.onnx", text), "-o", "out.onnx", *plugin, "--select", "meddler")
    assert (status, "an error that the original lacks" in err) == (2, True)
    assert not Path("out.onnx").exists()


def test_fixes_that_never_settle_are_refused(cli, save):
    shape = "['p' if context.model.graph.outputs[0].shape[0] != 'p' else 'q', 4]"
    plugin = meddler("Abs", "declare-output", f"dict(tensor='y', dtype='float32', shape={shape})")
    status, _, err = cli("fix", save("m.onnx", CHAIN), "-o", "out.onnx", *plugin)
    assert (status, "never settle" in err) == (2, True)


@pytest.mark.parametrize(
    ("action", "complaint"), [("bypass-node", "did you mean"), ("bypass-nodes", "outputs")]
)
def test_a_broken_fix_names_its_rule(cli, save, action, complaint):
    status, _, err = cli("fix", save("m.onnx", CHAIN), "-o", "out.onnx", *meddler("Neg", action, {}))
    assert (status, "`meddler`" in err, complaint in err) == (2, True, True)


def test_a_fix_lands_in_the_branch_of_its_finding(cli, save, without_runtime):
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] r) { v = Neg(x) r = Relu(v) },
                   else_branch = e () => (float[4] r) { v = Abs(x) r = Relu(v) }>
    }"""
    cli("fix", save("m.onnx", text), "-o", "out.onnx", *meddler("Abs", "bypass-nodes", {"outputs": ["v"]}))
    branches = [
        [node.op_type for node in item.g.node] for item in onnx.load("out.onnx").graph.node[0].attribute
    ]
    assert branches == [["Neg", "Relu"], ["Relu"]]


@pytest.mark.parametrize("out", ["a/out.onnx", "b/c/out.onnx"])
def test_external_data_is_copied(cli, save, runtime, out):
    save("a/m.onnx", DEAD, external="weights.bin", weights=WEIGHTS)
    before = snapshot()
    for _ in range(2):
        status, text, _ = cli("fix", "a/m.onnx", "-o", out)
        assert (status, "the results are the same" in text) == (0, True)
    after = snapshot()
    assert after.keys() - before.keys() == {Path(out), Path(f"{out}.data")}
    assert all(after[path] == data for path, data in before.items())
    assert len(after[Path(f"{out}.data")]) == 32 * 32 * 4
    weights = (
        onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[-1]) for path in ("a/m.onnx", out)
    )
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize("command", ["fix", "reduce"])
@pytest.mark.parametrize(
    "out",
    [
        "m.onnx",
        "./b/../m.onnx",
        "w.onnx.data",
        "soft.onnx",
        "hard.onnx",
        "link/m.onnx",
        "notes.txt",
        "b",
        "x.json",
    ],
)
def test_nothing_of_the_users_is_overwritten(cli, save, command, out):
    save("m.onnx", DEAD, external="w.onnx.data", weights=WEIGHTS)
    Path("b").mkdir()
    Path("soft.onnx").symlink_to("w.onnx.data")
    Path("link").symlink_to(".")
    os.link("m.onnx", "hard.onnx")
    Path("notes.txt").write_text("mine")
    before = snapshot()
    assert cli(command, "m.onnx", "-o", out).status == 2
    assert snapshot() == before


@pytest.mark.parametrize(
    ("out", "complaint"), [("w.onnx", "holds its weights"), ("x.onnx", "does not belong")]
)
def test_no_foreign_data_file_is_overwritten(cli, save, out, complaint):
    save("m.onnx", DEAD, external="w.onnx.data", weights=WEIGHTS)
    Path("x.onnx.data").write_text("mine")
    before = snapshot()
    status, _, err = cli("fix", "m.onnx", "-o", out)
    assert (status, complaint in err, snapshot()) == (2, True, before)


def test_a_failed_write_leaves_the_earlier_result(cli, save, monkeypatch, without_runtime):
    cli("fix", save("m.onnx", DEAD, external="w.bin", weights=WEIGHTS), "-o", "out.onnx")
    before = snapshot()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, _, err = cli("fix", "m.onnx", "-o", "out.onnx")
    assert (status, "No space left" in err, snapshot()) == (2, True, before)


@pytest.mark.parametrize("weight", ["w", "spare"])
@pytest.mark.parametrize("spelling", ["dots", "absolute", "link"])
def test_data_out_of_bounds_is_never_read(cli, save, monkeypatch, weight, spelling):
    secret = Path("secret.bin").absolute()
    secret.write_bytes(b"SECRET!!" * 512)
    location = {"dots": "../secret.bin", "absolute": str(secret), "link": "link.bin"}[spelling]

    def point_outside(model):
        tensor = next(item for item in model.graph.initializer if item.name == weight)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)

    save("a/m.onnx", DEAD, weights=WEIGHTS, edit=point_outside)
    Path("a/link.bin").symlink_to(secret)
    monkeypatch.setattr(equivalence, "compare_models", lambda *_, **__: pytest.fail("the original was run"))
    status, out, err = cli("fix", "a/m.onnx", "-o", "b/fixed.onnx")
    if weight == "w":
        assert (status, "cannot be copied" in err) == (2, True)
    else:
        assert (status, "not compared" in out) == (0, True)
    cli("reduce", "a/m.onnx", "-o", "b/small.onnx")
    assert not any(b"SECRET" in path.read_bytes() for path in Path("b").iterdir())
