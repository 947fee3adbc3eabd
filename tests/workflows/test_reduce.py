import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxlint

BIG = {"w": (512, 512)}


def padded(middle, inputs="float[batch, 512] x"):
    """The middle reads `p20` and writes `q0`, among nodes that have nothing to do with it."""
    before = " ".join(f"p{i + 1} = Tanh(p{i})" for i in range(20))
    after = " ".join(f"q{i + 1} = Tanh(q{i})" for i in range(20))
    return f"g ({inputs}) => (float[?, ?] q20) {{ p0 = MatMul(x, w) {before} {middle} {after} }}"


def operators(path="out.onnx"):
    return [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Constant"]


def rules(path="out.onnx"):
    return [finding.rule for finding in onnxlint.lint(path).findings]


@pytest.mark.parametrize(
    ("middle", "rule", "left"),
    [
        ("q0 = MatMul(w, p20)", "dynamic-axis-pinned", ["MatMul"]),
        ("s = Constant <value_ints = [1, 512]> () q0 = Reshape(p20, s)", "dynamic-axis-pinned", ["Reshape"]),
        ("s = Softmax(p20) q0 = Softmax(s)", "softmax-applied-twice", ["Softmax", "Softmax"]),
        ("q0 = Add(p20, nowhere)", "undefined-tensor", ["Add"]),
        ("c = Add(p20, q0) q0 = Neg(c)", "graph-cycle", ["Add", "Neg"]),
        ("q0 = Neg(p20) dead = Abs(p20)", "dead-node", ["Tanh", "Abs"]),
    ],
)
def test_only_what_matters_is_left(cli, save, middle, rule, left):
    status, out, _ = cli("reduce", save("m.onnx", padded(middle), weights=BIG), "-o", "out.onnx")
    assert (status, f"[{rule}]" in out) == (0, True)
    assert rules()[0] == rule
    assert operators() == left
    assert Path("out.onnx").stat().st_size < 1000


def test_a_size_finding_keeps_its_path_and_its_axes(cli, save):
    text = """g (float[batch, 1, height, 8] x) => (float[batch, 2, height, 8] y) <float[4] s = {1, 1, 2, 2}> {
        a = Relu(x)
        down = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
        up = Resize(down, , s)
        joined = Concat <axis = 1> (a, up)
        y = Relu(joined)
    }"""
    cli("reduce", save("m.onnx", text), "-o", "out.onnx")
    assert operators() == ["MaxPool", "Resize", "Concat"]
    assert onnxlint.lint("out.onnx").findings[0].message == onnxlint.lint("m.onnx").findings[0].message


def test_a_finding_at_named_sizes_comes_with_the_command_that_shows_it(cli, save):
    text = "g (float[n] x) => (float[?] a, float[?] b) { a, b = Split(x) }"
    _, out, _ = cli("reduce", save("m.onnx", text, opset=13), "-o", "out.onnx", "--shape", "x=3")
    command = shlex.split(out.partition("to see the finding: onnxlint ")[2])
    assert command == ["check", "out.onnx", "--shape", "x=3"]
    assert cli(*command).status == 1


def test_a_branch_is_lifted_out(cli, save):
    middle = """q0 = If(c) <
        then_branch = t () => (float[?, ?] r) { u = Neg(p20) s = Softmax(u) r = Softmax(s) },
        else_branch = e () => (float[?, ?] k) { k = MatMul(p20, w) }>"""
    cli(
        "reduce", save("m.onnx", padded(middle, "float[batch, 512] x, bool c"), weights=BIG), "-o", "out.onnx"
    )
    assert (operators(), rules()) == (["Softmax", "Softmax"], ["softmax-applied-twice"])


def test_a_function_comes_along_and_unused_ones_do_not(cli, save):
    text = f"""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        {padded("q0 = local.Bad(p20)")}
        <domain: "local", opset_import: ["": 18]> Bad (a) => (b) {{ b = Transpose <perm = [0, 1, 2]> (a) }}
        <domain: "local", opset_import: ["": 18]> Spare (a) => (b) {{ b = Neg(a) }}"""
    cli("reduce", save("m.onnx", text, weights=BIG), "-o", "out.onnx")
    assert (operators(), [function.name for function in onnx.load("out.onnx").functions]) == (
        ["Bad"],
        ["Bad"],
    )


@pytest.mark.parametrize("external", [None, "w.bin"])
def test_of_a_large_weight_only_the_nan_is_kept(cli, save, external):
    weight = np.full((512, 512), 0.123, np.float32)
    weight[300, 7] = np.nan
    save("m.onnx", padded("q0 = Neg(p20)"), external, weights={"w": weight})
    _, out, _ = cli("reduce", "m.onnx", "-o", "small/out.onnx")
    data = Path("small/out.onnx").read_bytes()
    assert rules("small/out.onnx")[0] == "nan-weight"
    assert (len(data) < 1000, weight[0, 0].tobytes() in data) == (True, False)
    assert "none of the original's weights" in out


@pytest.mark.parametrize("external", [None, "w.bin"])
def test_weights_whose_values_matter_are_cropped_and_owned_up_to(cli, save, external):
    weight = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32)
    save("m.onnx", padded("q0 = MatMul(p20, v)"), external, weights={"w": weight, "v": weight.T})
    _, out, _ = cli("reduce", "m.onnx", "-o", "small/out.onnx")
    assert "untied-shared-weights" in rules("small/out.onnx")
    assert Path("small/out.onnx").stat().st_size < 20_000
    assert "real values of 2 weights" in out


@pytest.mark.parametrize(
    ("size", "rule"), [(None, "missing-external-data"), (100, "truncated-external-data")]
)
def test_faults_of_the_weight_file(cli, save, size, rule):
    save("m.onnx", padded("q0 = Neg(p20)"), "w.bin", weights=BIG)
    Path("w.bin").unlink() if size is None else Path("w.bin").write_bytes(bytes(size))
    assert cli("reduce", "m.onnx", "-o", "small/out.onnx").status == 0
    assert rules("small/out.onnx")[0] == rule


def test_metadata_is_removed(cli, save):
    def annotate(model):
        model.doc_string = model.graph.input[0].doc_string = "private"
        for holder in (model, *model.graph.node):
            holder.metadata_props.add(key="note", value="private")

    cli("reduce", save("m.onnx", padded("q0 = MatMul(w, x)"), weights=BIG, edit=annotate), "-o", "out.onnx")
    assert b"private" not in Path("out.onnx").read_bytes()


def test_choosing_the_finding(cli, save):
    save("m.onnx", padded("s = Softmax(p20) [again] t = Softmax(s) q0 = MatMul(w, t)"), weights=BIG)
    for flags in (("--rule", "softmax-applied-twice"), ("--node", "again")):
        assert cli("reduce", "m.onnx", "-o", "out.onnx", *flags).status == 0
        assert operators() == ["Softmax", "Softmax"]
    assert "did you mean `again`" in cli("reduce", "m.onnx", "-o", "out.onnx", "--node", "agian").err
    assert "no finding of `dead-node`" in cli("reduce", "m.onnx", "-o", "out.onnx", "--rule", "dead-node").err
    assert "did you mean" in cli("reduce", "m.onnx", "-o", "out.onnx", "--rule", "dead-nod").err
    status, _, err = cli("reduce", save("ok.onnx", padded("q0 = Neg(p20)"), weights=BIG), "-o", "none.onnx")
    assert (status, "no finding to show" in err, Path("none.onnx").exists()) == (2, True, False)
