"""Models that are newer than the installed onnx or onnxruntime. `make test-oldest` is where that bites."""

import re
import subprocess
import sys
import tomllib

import numpy as np
import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.graph import dtypes
from onnxlint.graph.newer_syntax import parse_with_names
from onnxlint.plugin import is_beyond_onnx, runtime_for
from tests import command_line
from tests.command_line import GALLERY, ROOT
from tests.execution.running import RELU, is_clean, outline, reasons, run
from tests.versions import installed, needs

RUNTIME = installed("onnxruntime")
INSTALLED = "{}.{}".format(*RUNTIME)
ATTENTION = "g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) { y = Attention(x, x, x) }"


def test_the_oldest_stack_is_that_of_the_floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = dict(
        item.split(">=") for item in project["dependencies"] + project["optional-dependencies"]["cpu"]
    )
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / ".ci" / "oldest.txt").read_text(), re.MULTILINE)
    assert {name: pin.removesuffix(".0") for name, pin in pins} == floors


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (23, ATTENTION),
        (23, "g (float[2, 4] x, float[4] w) => (float[2, 4] y) { y = RMSNormalization(x, w) }"),
        (24, "g (float[2] x) => (float[2] y) { y = Swish(x) }"),
        (24, 'g (float[2] x) => (float16[2] y) { y = Cast<to = 10, round_mode = "up">(x) }'),
        (23, "g (int8[2] x, float s) => (float[2] y) { y = DequantizeLinear<output_dtype = 1>(x, s) }"),
    ],
)
def test_a_new_operator_or_attribute_is_skipped_and_never_a_finding(opset, text):
    report = onnxlint.lint(build_model(text, opset=opset), target="cpu")
    assert report.ok and not report.findings, str(report)
    assert bool(reasons(report, "operator-signatures")) == is_beyond_onnx("", opset)


def test_a_version_that_onnx_added_to_a_released_opset():
    text = ATTENTION.replace("Attention", "Attention<left_window_size = 1>")
    report = onnxlint.lint(build_model(text, opset=25), target="cpu")
    assert report.ok and not report.findings, str(report)
    assert report.skipped or not is_beyond_onnx("", 25, "Attention")


def test_faults_are_still_found_behind_a_new_operator():
    text = "g (float[2, 4] x, float[4] w) => (float[2, 4] y) { h = RMSNormalization(x, w) y = MatMul(h, x) }"
    report = onnxlint.lint(build_model(text, opset=23))
    assert [item.rule for item in report.findings] == ["matmul-inner-mismatch"]
    assert ("`RMSNormalization`" in reasons(report, "operator-signatures")) == is_beyond_onnx("", 23)


def test_a_new_operator_at_an_old_opset_is_named_as_such():
    (finding,) = onnxlint.lint(build_model(ATTENTION, opset=18)).findings
    assert finding.message == "`Attention` exists from opset 23 on, but the model has opset 18"


@pytest.mark.parametrize(("code", "ir_version"), [(dtypes.CODES["float4_e2m1fn"], 10), (99, 99)])
def test_a_new_element_type_is_no_fault(code, ir_version):
    model = build_model("g (float[2] x) => (float[2] y) { h = Cast<to = 1>(w) y = Add(x, h) }", opset=24)
    model.graph.initializer.add(name="w", data_type=code, dims=[2], raw_data=b"\x22")
    model.ir_version = ir_version
    report = onnxlint.lint(model, runtime_version="9.0", ignore=["kernels"])
    assert report.ok and not report.findings, str(report)
    assert bool(reasons(report, "element-types")) == (code not in dtypes.NAMES)


def test_node_names_in_text_need_no_new_parser():
    text = """<ir_version: 10, opset_import: ["": 18]> g (float[n] x, bool c) => (float[n] y) <float[1] k = {1}> {
        [first] h = Add(x, k)  # } [comment]
        s = Constant<value_string = "} [text]">()
        ["a/b"] y = If(c) <then_branch = t () => (float[n] a) { [inner] a = Neg(h) },
                           else_branch = e () => (float[n] b) { b = Abs(h) }>
    }"""
    first, constant, branch = parse_with_names(text).graph.node
    inner = branch.attribute[0].g.node[0]
    named = [(node.name, *node.output) for node in (first, constant, branch, inner)]
    assert named == [("first", "h"), ("", "s"), ("a/b", "y"), ("inner", "a")]
    assert constant.attribute[0].s == b"} [text]"


def test_text_of_a_newer_format_neither_passes_nor_fails(tmp_path):
    path = tmp_path / "model.json"
    path.write_text('{"irVersion": "99", "graph": {}, "futureField": 1}')
    for command in ("check", "shapes"):
        done = command_line.onnxlint(command, path)
        assert done.returncode == 2
        assert "upgrade onnx" in done.stdout + done.stderr


def test_names_in_quotes_need_no_new_parser():
    text = """<ir_version: 10, opset_import: ["": 18], producer_name: "p">
    g (float["n + 1"] "a/x") => (float[m] "a/y") <float "t:0" = {1}, string[2] s = {"a", "b"}> {
        "a/y" = Clip("a/x", "", "t:0")
        c = Constant<value_strings = ["c", "d"]>()
    }"""
    graph = parse_with_names(text).graph
    assert (*graph.node[0].input, *graph.node[0].output) == ("a/x", "", "t:0", "a/y")
    assert (graph.input[0].name, graph.input[0].type.tensor_type.shape.dim[0].dim_param) == ("a/x", "n + 1")
    assert [tensor.name for tensor in graph.initializer] == ["t:0", "s"]
    assert [*graph.initializer[1].string_data, *graph.node[1].attribute[0].strings] == [
        b"a",
        b"b",
        b"c",
        b"d",
    ]
    with pytest.raises(onnx.parser.ParseError, match='"a/y" = = Clip'):
        parse_with_names(text.replace("= Clip", "= = Clip"))


@needs("onnx", "1.24", "its printer and parser are the reference")
@pytest.mark.parametrize("path", sorted(GALLERY.glob("*/*.onnx")), ids=lambda path: path.stem)
def test_the_stand_in_for_the_new_parser_agrees_with_it(path):
    model = onnx.load(path, load_external_data=False)
    del model.graph.initializer[:]
    text = onnx.printer.to_text(model)
    assert parse_with_names(text) == onnx.parser.parse_model(text)


@pytest.mark.parametrize("field", ["opset", "IR version"])
def test_an_installed_runtime_that_is_older_than_the_target_is_no_fault_of_the_model(field):
    release = runtime_for(INSTALLED)
    if not release.is_known:
        pytest.skip("the limits of this onnxruntime are not in the table")
    model = build_model(RELU, opset=release.max_opset + (field == "opset"))
    model.ir_version = release.max_ir_version + (field == "IR version")
    report = run(model, runtime_version="9.0")
    assert not report.findings and not report.complete
    assert re.search(f"installed onnxruntime {INSTALLED}.* lacks {field}", reasons(report, "run"))
    assert outline(run(model, runtime_version=INSTALLED)) == [("load-failure", "error", None)]


def test_another_failure_on_an_older_runtime_names_the_release():
    model = "g (float[2] x, float[3] w) => (float[2] y) { y = Add(x, w) }"
    (finding,) = run(model, runtime_version="9.0").findings
    assert finding.severity == "error"
    assert any(f"installed onnxruntime {INSTALLED}" in note for note in finding.notes)


def test_narrow_outputs_are_read_on_every_runtime():
    model = "g (float[2] x) => (bfloat16[2] y) { y = Cast<to = 16>(x) }"
    x = np.array([1, -2], np.float32)
    assert is_clean(run(model, feed={"x": x}, expect={"y": x}))
    assert outline(run(model, feed={"x": x}, expect={"y": -x}))[0][0] == "expected-output-mismatch"


def test_narrow_inputs_are_run_or_skipped():
    report = run("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }")
    assert not report.findings
    assert report.complete == (RUNTIME >= (1, 20))
    assert report.complete or "cannot be given bfloat16 inputs" in reasons(report, "run")


def test_a_traced_copy_finds_its_external_data(tmp_path):
    text = "g (float[400] x) => (float[400] y) { [root] h = Sqrt(w) y = Add(x, h) }"
    model = build_model(text, weights={"w": np.full(400, -1, np.float32)})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    report = run(tmp_path / "model.onnx", feed={"x": np.ones(400, np.float32)})
    assert outline(report) == [("non-finite-output", "error", "root")]


def test_onnx_s_native_module_may_move():
    code = """
import sys, onnx, onnx.parser
for name in [name for name in sys.modules if name.startswith("onnx.onnx_cpp2py_export")]:
    sys.modules[name] = None
import onnxlint
from onnxlint.plugin import newest_opset
assert newest_opset("") == onnx.defs.onnx_opset_version()
report = onnxlint.lint(sys.argv[1])
print(report.complete, *(item.rule for item in report.findings))
"""
    command = [sys.executable, "-c", code, GALLERY / "faulty" / "baked_batch.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "dynamic-axis-pinned"], done.stderr
