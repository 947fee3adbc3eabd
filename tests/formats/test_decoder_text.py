"""A cached decoder has inputs for every layer, and must still fit the screen."""

import shlex

import onnx

import onnxlint
from onnxlint.diagnostics.plain_text import contract_text
from onnxlint.diagnostics.witnesses import with_witness_dims
from onnxlint.engine.examples import build_model
from onnxlint.graph import load
from tests.command_line import onnxlint as command

LAYERS = range(8)


def decoder(past=lambda layer: "past"):
    caches = ", ".join(f"float[batch, {past(layer)}] cache{layer}" for layer in LAYERS)
    outputs = ", ".join(f"float[batch, total] y{layer}" for layer in LAYERS)
    nodes = " ".join(
        f"[join{i}] all{i} = Concat<axis = 1>(cache{i}, x) [mask{i}] y{i} = Add(all{i}, mask)" for i in LAYERS
    )
    return build_model(
        f"g (float[batch, seq] x, float[batch, total] mask, {caches}) => ({outputs}) {{ {nodes} }}"
    )


def test_a_witness_names_axes_and_fails_when_pasted(tmp_path):
    onnx.save(decoder(), path := tmp_path / "decoder.onnx")
    (finding,) = onnxlint.lint(path, select=["sizes"]).findings
    flags = shlex.split(finding.witness_flags)
    assert flags[::2] == ["--dim"] * 4
    assert len(finding.to_dict()["witness"]) == 2 + len(LAYERS)
    assert command(str(path)).returncode == 0
    assert command(str(path), *flags).returncode == 1


def test_a_witness_in_which_axes_of_one_name_differ_keeps_its_shapes():
    shapes = {"x": (1, 2), "mask": (1, 5)} | {f"cache{layer}": (1, 3 + layer) for layer in LAYERS}
    finding = onnxlint.Finding(rule="any", severity=onnxlint.Severity.INFO, message="", witness=shapes)
    assert with_witness_dims(finding, load(decoder()).graph).witness_flags.startswith("--shape x=1x2")


def contract_of(model):
    return contract_text(onnxlint.lint(model).contracts[""]).splitlines()


def test_inputs_of_one_shape_share_a_line():
    lines = contract_of(decoder())
    assert lines[2] == "cache{0..7}: float32[batch, past]"
    assert "cache{0..7}" in lines[-1]


def test_the_axes_and_relations_of_each_layer_share_a_line():
    lines = [" ".join(line.split()) for line in contract_of(decoder(lambda layer: f"past{layer}"))]
    assert "batch, seq, total, past{0..7} any" in lines
    (relation,) = (line for line in lines if line.startswith("and "))
    assert relation.endswith("and 7 like it on other axes set by `mask0` ... `mask7`")
