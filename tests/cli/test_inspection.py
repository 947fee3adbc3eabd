import json

import onnxlint as library
from tests.command_line import GALLERY, onnxlint

UNET = GALLERY / "healthy" / "unet.onnx"


def test_shapes_as_json_are_the_library_s():
    printed = json.loads(onnxlint("shapes", UNET, "--dim", "height=32", "--format", "json").stdout)
    assert printed == library.infer(UNET, dims={"height": 32}).to_dict()
    assert printed["tensors"]["max_pool2d"] == {"dtype": "float32", "shape": ["batch", 4, 16, "width // 2"]}


def test_shapes_say_where_inference_stopped():
    result = onnxlint("shapes", GALLERY / "faulty" / "channels_last_unet.onnx")
    assert "[batch, 2, 101, 1]" in result.stdout
    assert "`pool1` fails" in result.stderr


def test_contract():
    assert "4, 8, 12, ...  (height % 4 == 0)" in onnxlint("contract", UNET).stdout
    printed = json.loads(onnxlint("contract", UNET, "--format", "json").stdout)
    assert printed["valid_shapes"] == {"image": [1, 1, 32, 32]}


def test_an_unreadable_model_exits_1(tmp_path):
    (tmp_path / "empty.onnx").touch()
    result = onnxlint("contract", tmp_path / "empty.onnx")
    assert (result.returncode, result.stderr.splitlines()[0]) == (1, "onnxlint: error: the file is empty")


def test_rules_and_explain():
    listed = json.loads(onnxlint("rules", "--format", "json").stdout)["rules"]
    summary = next(rule["summary"] for rule in listed if rule["name"] == "dynamic-axis-pinned")
    assert summary in onnxlint("rules").stdout
    assert summary in onnxlint("explain", "dynamic-axis-pinned").stdout
    assert "did you mean `dynamic-axis-pinned`" in onnxlint("explain", "dynamic-axis-pined").stderr


def test_version():
    assert onnxlint("--version").stdout == f"onnxlint {library.__version__}\n"
