import os

import onnx
import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from tests.versions import judged_by_the_target

WEIGHT_BYTES = 8
BOTH = "g (float[2] x) => (float[2] y) { h = Add(x, a) y = Mul(h, b) }"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model" / "sub").mkdir(parents=True)
    return tmp_path / "model"


def save(folder, location, text=BOTH, extra=()):
    """A model whose weights `a` and `b` lie one after the other in an external file."""
    model = build_model(text, weights={"a": (2,), "b": (2,)})
    for index, tensor in enumerate(model.graph.initializer):
        tensor.ClearField("raw_data")
        tensor.data_location = tensor.EXTERNAL
        for key, value in {
            "location": location,
            "offset": index * WEIGHT_BYTES,
            "length": WEIGHT_BYTES,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        for key, value in extra:
            tensor.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def found(path, **arguments):
    return [
        (item.rule, item.severity, item.tensor)
        for item in onnxlint.lint(path, select=["files"], **arguments).findings
    ]


@pytest.mark.parametrize("location", ["weights.bin", "sub/weights.bin", "./weights.bin"])
def test_data_in_the_folder_is_fine(folder, location):
    (folder / location).write_bytes(bytes(3 * WEIGHT_BYTES))
    assert found(save(folder, location)) == []


def test_a_missing_file_is_one_finding_for_all_its_tensors(folder):
    (finding,) = onnxlint.lint(save(folder, "weights.bin")).findings
    assert (finding.rule, finding.severity, finding.tensor) == ("missing-external-data", "error", "a")
    assert "`weights.bin`" in finding.message
    assert "`a` and `b`" in finding.notes[0]


def test_a_missing_file_that_nothing_needs_is_a_warning(folder):
    path = save(folder, "weights.bin", "g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert found(path) == [("missing-external-data", "warning", "a")]


def test_a_short_file_names_the_first_tensor_that_is_cut_off(folder):
    (folder / "weights.bin").write_bytes(bytes(2 * WEIGHT_BYTES - 1))
    assert found(save(folder, "weights.bin")) == [("truncated-external-data", "error", "b")]


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "folder", "pipe"])
def test_data_that_is_out_of_bounds_is_an_error(folder, way):
    outside = folder.parent / "weights.bin"
    outside.write_bytes(bytes(2 * WEIGHT_BYTES))
    (folder / "link").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    location = {"parent": "../weights.bin", "absolute": outside, "folder": "sub"}.get(way, way)
    assert found(save(folder, location)) == [("unsafe-external-data", "error", "a")]


@pytest.mark.parametrize("location", ["sub/../weights.bin", "../model/weights.bin"])
def test_a_detour_that_the_runtime_follows_is_a_warning(folder, location):
    (folder / "weights.bin").write_bytes(bytes(2 * WEIGHT_BYTES))
    assert found(save(folder, location)) == [("unsafe-external-data", "warning", "a")]


def test_links_into_one_blob_folder_are_fine(folder):
    (folder / "blob").write_bytes(bytes(2 * WEIGHT_BYTES))
    snapshot = folder.parent / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(save(folder, "weights.bin"))
    (snapshot / "weights.bin").symlink_to(folder / "blob")
    assert found(snapshot / "model.onnx") == []


def test_a_model_without_a_path_is_skipped(folder):
    report = onnxlint.lint(save(folder, "weights.bin").read_bytes(), select=["files"])
    assert report.findings == ()
    assert [item.check for item in report.skipped] == ["missing-external-data"]


def loads(path):
    runtime = pytest.importorskip("onnxruntime")
    try:
        runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except runtime.capi.onnxruntime_pybind11_state.Fail:
        return False
    return True


@judged_by_the_target
@pytest.mark.parametrize(
    ("extra", "is_refused"),
    [
        ([("basepath", ".")], True),
        ([("Offset", "0")], True),
        ([("checksum", "")], True),
        ([("length", None)], True),
        ([("offset", "x"), ("offset", "0")], True),
        ([("checksum", "0a1b")], False),
    ],
)
def test_keys_are_judged_as_the_runtime_does(folder, extra, is_refused):
    (folder / "weights.bin").write_bytes(bytes(2 * WEIGHT_BYTES))
    path = save(folder, "weights.bin", extra=extra)
    assert found(path) == [("invalid-external-data-key", "error", "a")] * is_refused
    assert loads(path) != is_refused


def test_a_key_matters_only_where_it_is_read_and_unknown(folder):
    (folder / "weights.bin").write_bytes(bytes(2 * WEIGHT_BYTES))
    path = save(folder, "weights.bin", "g (float[2] x) => (float[2] y) { y = Neg(x) }", [("basepath", ".")])
    assert found(path) == [("invalid-external-data-key", "warning", "a")]
    path = save(folder, "weights.bin", extra=[("prepacked_0", "MatMul+1|0;8;0")])
    assert found(path) == []
    assert found(path, runtime_version="1.20") == [("invalid-external-data-key", "error", "a")]


def test_a_hugging_face_cache_with_shared_blobs_gets_its_remedy(folder):
    repository = folder / "models--org--net"
    snapshot = repository / "snapshots" / "0a1b" / "onnx"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    (folder / "sub" / "data").write_bytes(bytes(2 * WEIGHT_BYTES))
    (repository / "blobs" / "data").symlink_to(folder / "sub" / "data")
    (snapshot / "weights.bin").symlink_to(repository / "blobs" / "data")
    (path := snapshot / "model.onnx").symlink_to(save(repository / "blobs", "weights.bin"))
    (finding,) = onnxlint.lint(path).findings
    assert (finding.rule, finding.severity) == ("unsafe-external-data", "error")
    assert "hf download org/net --local-dir" in finding.help
    assert found(path, runtime_version="1.23") == [("unsafe-external-data", "warning", "a")]


RESHAPED = "g (float[N, 4] x) => (y) <int64[1] k = {-1}> { y = Reshape(x, k) }"


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        (RESHAPED, True),
        ("g (float[N, 4] x) => (y) { k = Constant<value = int64[1] {1}>()\n y = Unsqueeze(x, k) }", True),
        ("g (float[1, 1, H, W] x) => (y) <float[4] k = {1, 1, 2, 2}> { y = Resize(x, , k) }", True),
        ("g (float[N, 4] x) => (y) <int64[1] k = {1}> { y = Gather(x, k) }", False),
        ("g (float[] x) => (y) <int64[1] k = {0}> { y = Squeeze(x, k) }", False),
        (RESHAPED.replace("x) =>", "x, int64[1] k) =>"), False),
        (
            """g (float[N, 4] x, bool c) => (y) <int64[1] k = {-1}> {
                y = If(c) <then_branch = a () => (p) { p = Reshape(x, k) }, else_branch = b () => (q) { q = Neg(x) }>
            }""",
            True,
        ),
    ],
    ids=["target", "constant", "scales", "indices", "no rank", "default", "branch"],
)
def test_what_steers_a_shape_must_not_be_external(folder, text, is_refused):
    model, path = build_model(text), folder / "model.onnx"
    held = (item.t for node in model.graph.node for item in node.attribute if item.HasField("t"))
    for tensor in (*model.graph.initializer, *held):
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, convert_attribute=True)
    assert [rule for rule, _, _ in found(path)] == ["external-shape-tensor"] * is_refused
    assert loads(path) != is_refused
    onnx.save(onnx.load(path), folder / "mended.onnx", save_as_external_data=True, size_threshold=1024)
    assert found(folder / "mended.onnx") == []
