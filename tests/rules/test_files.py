import os

import pytest

import onnxlint
from onnxlint.engine.examples import build_model

WEIGHT_BYTES = 8
BOTH = "g (float[2] x) => (float[2] y) { h = Add(x, a) y = Mul(h, b) }"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model" / "sub").mkdir(parents=True)
    return tmp_path / "model"


def save(folder, location, text=BOTH):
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
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def found(path):
    return [
        (item.rule, item.severity, item.tensor) for item in onnxlint.lint(path, select=["files"]).findings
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
