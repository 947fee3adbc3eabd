import json
from pathlib import Path

import numpy as np
import pytest

import onnxlint
from onnxlint.config.settings import Settings
from onnxlint.inference import Scenario
from onnxlint.workflows.diff import diff_models

PAIR = "g (float[n, 4] a, float[n, 4] b) => (float[n, 4] y, float[n, 4] z) { y = Relu(a) z = Neg(b) }"
FREE = "g (float[n, m] x) => (float[n, m] y) { y = Relu(x) }"
FREE_PAIR = "g (float[n] a, float[m] b) => (float[n] y) { y = Relu(a) }"


def table(rows, name="m"):
    """It takes up to `rows` on axis 1."""
    return f"""g (float[n, {name}] x) => (float[n, {name}] y) <int64[1] zero = {{0}}> {{
        end = Shape <start = 1> (x)
        size = Constant <value_ints = [{rows}]> ()
        all = ConstantOfShape(size)
        part = Slice(all, zero, end)
        y = Add(x, part)
    }}"""


def switched(body):
    return f"""g (float[n, 4] x, bool flag) => (float[n, 4] y) <int64[2] one = {{1, 4}}> {{
        y = If(flag) <then_branch = t () => (float[n, 4] a) {{ a = {body} }},
                      else_branch = e () => (float[n, 4] b) {{ b = Neg(x) }}>
    }}"""


@pytest.fixture
def diff(save):
    def compare(old, new, sizes=None, **arguments):
        return diff_models(save("old.onnx", old), save("new.onnx", new, **arguments), Settings(), sizes)

    return compare


def breaks(result):
    return [change.kind for change in result.changes if change.breaking]


@pytest.mark.parametrize(
    ("edits", "kinds"),
    [
        ({}, []),
        ({", float[n, 4] b": "", "Neg(b)": "Neg(a)"}, ["input-removed"]),
        ({"] b)": "] c)", "(b)": "(c)"}, ["input-renamed"]),
        ({"] a, float[n, 4] b": "] b, float[n, 4] a"}, ["inputs-reordered"]),
        ({"float[n, 4] b": "int64[n, 4] b", "Neg(b)": "Cast <to = 1> (b)"}, ["input-retyped"]),
        ({"] b)": "] b, float c)"}, ["input-added"]),
        ({"] b)": "] b, float c = {1})"}, []),
        ({"[n, 4] b": "[n, 4, 1] b", "Neg(b)": "Flatten(b)"}, ["input-rank"]),
        ({"[n, 4] b": "[n, 5] b", "Neg(b)": "Neg(a)"}, ["input-resized"]),
        ({"[n, 4] b": "[1, 4] b", "Neg(b)": "Neg(a)"}, ["input-axis-fixed"]),
        ({"[n, 4]": "[n, width]"}, []),
        ({"[n,": "[batch,"}, []),
        ({", float[n, 4] z": ""}, ["output-removed"]),
        ({" z": " w"}, ["output-renamed"]),
        ({"] y, float[n, 4] z": "] z, float[n, 4] y"}, ["outputs-reordered"]),
        ({"] z)": "] z, float[n, 4] w)", "}": "w = Abs(a) }"}, []),
        ({"=> (": "=> (float[n, 4] w, ", "}": "w = Abs(a) }"}, ["outputs-reordered"]),
        ({"float[n, 4] z": "int64[n, 4] z", "Neg(b)": "Cast <to = 7> (b)"}, ["output-retyped"]),
        ({"[n, 4] z": "[] z", "Neg(b)": "ReduceSum <keepdims = 0> (b)"}, ["output-rank"]),
        ({"[n, 4] z": "[n, 8] z", "Neg(b)": "Concat <axis = 1> (a, b)"}, ["output-resized"]),
        ({"Neg(b)": "Concat <axis = 0> (a, b)"}, ["output-resized"]),
        ({"[n, 4] z": "[1, 4] z"}, ["output-axis-fixed"]),
        ({"Neg(b)": "Neg(nowhere)"}, ["no-longer-loads"]),
    ],
)
def test_interface_changes(diff, edits, kinds):
    new = PAIR
    for old_text, new_text in edits.items():
        assert old_text in new
        new = new.replace(old_text, new_text)
    assert breaks(diff(PAIR, new)) == kinds


def test_a_default_that_goes_makes_an_input_required(diff):
    optional = PAIR.replace("] b)", "] b, float c = {1})")
    assert breaks(diff(optional, PAIR.replace("] b)", "] b, float c)"))) == ["input-added"]
    assert breaks(diff(optional, PAIR)) == ["input-removed"]


def test_only_higher_versions_break(diff):
    assert breaks(diff(FREE, FREE, opset=19)) == ["opset"]
    assert breaks(diff(FREE, FREE, opset=17)) == []
    assert breaks(diff(FREE, FREE, edit=lambda model: setattr(model, "ir_version", 11))) == ["ir-version"]
    assert breaks(diff(FREE, FREE, edit=lambda model: setattr(model, "ir_version", 9))) == []


@pytest.mark.parametrize(
    ("old", "new", "needs"),
    [
        (FREE, table(64), "m <= 64"),
        (FREE, table(20_000), "m <= 20000"),
        (table(64), table(32, name="seq"), "m <= 32"),
        (FREE, table(64).replace("[n, m]", "[m, n]"), "m <= 64"),
        (FREE, FREE.replace("Relu(x)", "MatMul(x, x)"), "=="),
        (FREE_PAIR, FREE_PAIR.replace("[m]", "[n]").replace("Relu(a)", "Add(a, b)"), "=="),
        (FREE, FREE.replace("Relu(x)", "Transpose <perm = [0, 1, 2]> (x)"), "every size"),
        (switched("Relu(x)"), switched("Reshape(x, one)"), "n == 1"),
        (switched("Relu(x)").replace("[n, 4] x", "[2, 4] x"), switched("Reshape(x, one)"), "every size"),
    ],
)
def test_a_narrowed_contract_comes_with_a_true_witness(diff, old, new, needs):
    (change,) = (item for item in diff(old, new).changes if item.kind == "contract-narrowed")
    assert needs in change.message
    sizes = {"shapes": change.witness.shapes, "values": change.witness.values}
    assert onnxlint.lint("old.onnx", **sizes).ok
    assert not onnxlint.lint("new.onnx", **sizes).ok


@pytest.mark.parametrize(
    ("old", "new"),
    [(table(32), table(64)), (table(64), FREE), (table(64), table(64, name="seq"))],
)
def test_widening_is_no_break(diff, old, new):
    assert breaks(diff(old, new)) == []


def test_a_shared_name_alone_is_only_mentioned(diff):
    (change,) = diff(FREE_PAIR, FREE_PAIR.replace("[m]", "[n]")).changes
    assert (change.kind, change.breaking) == ("axes-tied", False)


def test_only_the_sizes_that_callers_use_count(diff):
    assert breaks(diff(FREE, table(64, name="seq"), Scenario(dims={"m": (1, 64)}))) == []
    assert breaks(diff(FREE, table(64, name="seq"), Scenario(dims={"m": (1, 65)}))) == ["contract-narrowed"]
    assert breaks(diff(FREE, table(64), Scenario(shapes={"x": (1, 70)}))) == ["contract-narrowed"]
    fixed = FREE.replace("[n,", "[1,")
    assert breaks(diff(FREE, fixed, Scenario(dims={"n": 1}))) == []
    assert "input-axis-fixed" in breaks(diff(FREE, fixed, Scenario(dims={"n": 2})))


def test_a_fixed_axis_has_a_witness_and_hides_no_narrowing(diff):
    fixed, narrowed, *_ = diff(FREE, table(64).replace("[n,", "[1,")).changes
    assert fixed.witness.shapes["x"][0] == 2
    assert narrowed.witness.shapes == {"x": (1, 65)}


def test_summary_and_json(cli, save):
    save("old.onnx", FREE)
    save("new.onnx", FREE.replace("y = Relu(x)", "y = Abs(x) [a] dead = Abs(x)"))
    status, out, _ = cli("diff", "old.onnx", "new.onnx")
    assert status == 0
    assert "operators: Abs +2 and Relu -1" in out
    assert "new warning[dead-node]" in out
    document = json.loads(cli("diff", "old.onnx", "new.onnx", "--format", "json").out)
    assert document["new"] == {
        "path": "new.onnx",
        "bytes": Path("new.onnx").stat().st_size,
        "nodes": 2,
        "operators": {"Abs": 2},
    }
    assert [finding["rule"] for finding in document["new_findings"]] == ["dead-node"]
    assert json.loads(cli("diff", "new.onnx", "new.onnx", "--format", "json").out)["new_findings"] == []


def test_names_stay_text(cli, save):
    def rename(model):
        model.graph.input[0].name = model.graph.node[0].input[0] = "x\x1b[31m\n::error"

    _, out, _ = cli("diff", save("old.onnx", FREE), save("new.onnx", FREE, edit=rename))
    assert "`x\\x1b[31m\\n::error`" in out


def test_running_both(cli, save):
    pytest.importorskip("onnxruntime")
    text = "g (float[n, 4] x) => (float[n, 4] y) { y = Add(x, w) }"
    save("old.onnx", text, weights={"w": np.full(4, 1, np.float32)})
    save("new.onnx", text, weights={"w": np.full(4, 1.25, np.float32)})
    status, out, _ = cli("diff", "old.onnx", "new.onnx", "--run", "cpu")
    assert (status, "breaking[results-differ]" in out) == (1, True)
    assert cli("diff", "old.onnx", "new.onnx", "--run", "cpu", "--atol", "0.5").status == 0
    save("broken.onnx", text.replace("w", "nowhere"))
    status, out, _ = cli("diff", "broken.onnx", "new.onnx", "--run", "cpu")
    assert (status, "not run[run]" in out) == (2, True)


def test_bad_requests(cli, save):
    save("m.onnx", FREE)
    Path("junk.onnx").write_text("<html>")
    assert cli("diff", "m.onnx", "junk.onnx").status == 1
    assert cli("diff", "junk.onnx", "m.onnx").status == 2
    assert cli("diff", "m.onnx", "missing.onnx").status == 2
    assert cli("diff", "m.onnx", "m.onnx", "--dim", "nothing=1").status == 2
    assert "no effect without --run" in cli("diff", "m.onnx", "m.onnx", "--atol", "1").err
