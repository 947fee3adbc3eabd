import gzip
import io
import os
import pickle
import struct
import zipfile

import numpy as np
import onnx
import onnx_graphsurgeon
import pytest
from onnx import numpy_helper

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.graph import load
from tests.command_line import GALLERY

WEIGHT = np.random.default_rng(0).normal(size=(300, 100)).astype(np.float32)


def linear():
    return build_model("g (float[n, 300] x) => (float[n, 100] y) { y = MatMul(x, w) }", weights={"w": WEIGHT})


def weight_of(source):
    ((_, tensor, _),) = load(source).tensors()
    return tensor


def zipped(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(name, b"contents")
    return archive.getvalue()


def with_external_weight(folder, location="w.bin"):
    model = linear()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (linear().SerializeToString()[:70_000], "truncated"),
        (linear().SerializeToString()[:700], "truncated"),
        (zipped("checkpoint/data.pkl"), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch checkpoint"),
        (struct.pack("<Q", 9) + b'{"w": {}}', "safetensors"),
        (b"\n\x20\n\x01x\x12\x0bPlaceholder*\x0b\n\x05dtype\x12\x020\x01", "TensorFlow"),
        (b"\x14\x00\x00\x00ORTM\x00\x00", ".ort"),
        (gzip.compress(linear().SerializeToString()), "gzip"),
        (zipped("model.onnx"), "zip archive"),
        (b"just some words", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_gets_one_finding_with_cause_and_remedy(tmp_path, data, cause):
    (tmp_path / "model.onnx").write_bytes(data)
    (finding,) = onnxlint.lint(tmp_path / "model.onnx", select=["sizes"]).findings
    assert (finding.rule, finding.severity) == ("unreadable-model", "error")
    assert cause in finding.message
    assert finding.help


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "model.onnx")
    assert "not a regular file" in onnxlint.lint(tmp_path / "model.onnx").findings[0].message


@pytest.mark.parametrize("form", ["onnxtxt", "json", "textproto"])
@pytest.mark.parametrize("name", ["model.{}", "m\u00f6del \u6a21\u578b.ONNX"])
def test_text_forms_are_read_by_suffix_or_by_contents(tmp_path, form, name):
    path = tmp_path / name.format(form)
    onnx.save(onnx.load(GALLERY / "faulty" / "label_batch_mismatch.onnx"), path, format=form)
    assert [finding.rule for finding in onnxlint.lint(path).findings] == ["broadcast-batch-mismatch"]


def test_large_weights_stay_on_disk_until_asked_for(tmp_path):
    onnx.save(linear(), tmp_path / "model.onnx")
    model = load(tmp_path / "model.onnx")
    assert model.skeleton.ByteSize() < 300
    np.testing.assert_array_equal(model.graph.initializers["w"].array(), WEIGHT)
    assert model.full_proto() == linear()


@pytest.mark.parametrize("storage", ["typed", "constant", "sparse"])
def test_weights_are_found_wherever_they_are_stored(storage):
    model = linear()
    tensor = model.graph.initializer.pop()
    if storage == "typed":
        model.graph.initializer.append(onnx.helper.make_tensor("w", 1, WEIGHT.shape, WEIGHT.ravel()))
    elif storage == "constant":
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        parts = numpy_helper.from_array(WEIGHT.ravel(), "w"), numpy_helper.from_array(np.arange(WEIGHT.size))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, WEIGHT.shape))
    np.testing.assert_array_equal(weight_of(model.SerializeToString()).array(), WEIGHT)
    assert onnxlint.lint(model.SerializeToString()).ok


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "INT4", "UINT8", "BOOL"])
@pytest.mark.parametrize("raw", [True, False])
def test_small_types_decode(dtype, raw):
    code = getattr(onnx.TensorProto, dtype)
    values = np.array([1, 0, 1]).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    model = linear()
    tensor = (
        numpy_helper.from_array(values, "w") if raw else onnx.helper.make_tensor("w", code, [3], [1, 0, 1])
    )
    model.graph.initializer[0].CopyFrom(tensor)
    assert weight_of(model).array().tolist() == [1, 0, 1]


def test_external_data_is_read_through_the_links_of_a_hugging_face_cache(tmp_path):
    blob = with_external_weight(tmp_path / "blobs")
    (tmp_path / "blobs" / "0a1b").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to("../../blobs/0a1b")
    np.testing.assert_array_equal(weight_of(snapshot / "model.onnx").array(), WEIGHT)


@pytest.mark.parametrize(
    "location", ["../w.bin", "sub/../../w.bin", "..\\w.bin", "C:w.bin", "{}/w.bin", "link", "pipe"]
)
def test_external_data_out_of_bounds_is_not_read(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    path = with_external_weight(tmp_path / "model", location.format(tmp_path))
    (path.parent / "link").symlink_to("../w.bin")
    os.mkfifo(path.parent / "pipe")
    assert weight_of(path).problem.kind == "outside"
    with pytest.raises(onnxlint.OnnxlintError, match="cannot be read"):
        weight_of(path).array()


def test_every_kind_of_source_gives_the_same_findings_and_is_left_unchanged():
    path = GALLERY / "faulty" / "map_shrinks_to_nothing.onnx"
    proto = onnx.load(path)
    graph = onnx_graphsurgeon.import_onnx(onnx.load(path))
    before = str(graph)
    reports = [onnxlint.lint(source) for source in (path, str(path), path.read_bytes(), proto, graph)]
    assert len({tuple(finding.message for finding in report.findings) for report in reports}) == 1
    assert not reports[0].ok
    assert proto == onnx.load(path)
    assert str(graph) == before
