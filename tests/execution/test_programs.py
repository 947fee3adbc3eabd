import numpy as np
import onnx
import pytest

from onnxlint.engine.examples import build_model
from onnxlint.execution import programs, runner
from onnxlint.graph import load
from tests.execution.running import is_clean, outline, reasons, run
from tests.versions import needs

# Tracing its NaN takes a changed copy of the model, which needs the weights as well.
TEXT = "g (float[2048] x) => (float[2048] y) { t = Mul(x, w) [root] y = Sqrt(t) }"
NEGATIVE = {"x": -np.ones(2048, np.float32)}
TRACED = [("non-finite-output", "error", "root")]


def weighted():
    return build_model(TEXT, weights={"w": (2048,)})


def save_external(folder):
    folder.mkdir(parents=True)
    onnx.save(weighted(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


@pytest.fixture
def no_runtime(monkeypatch):
    monkeypatch.setattr(runner, "Child", lambda *_: pytest.fail("the runtime was started"))


def test_external_data_is_found_from_any_directory(tmp_path):
    assert outline(run(save_external(tmp_path / "with space é"), feed=NEGATIVE)) == TRACED


def test_a_cache_of_links_into_a_blob_folder_works(tmp_path):
    path = save_external(tmp_path / "snapshot")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert outline(run(path, feed=NEGATIVE)) == TRACED


@needs("onnxruntime", "1.24", "older ones take no external data from memory")
def test_weights_too_large_for_protobuf_travel_beside_the_graph(monkeypatch):
    monkeypatch.setattr(programs, "_INLINE_BYTES", 0)
    program = programs.as_written(load(weighted()))
    assert len(program.source) < 1000 and [len(data) for data in program.files.values()] == [8192]
    ones = np.ones(2048, np.float32)
    expected = np.sqrt(onnx.numpy_helper.to_array(weighted().graph.initializer[0]))
    assert is_clean(run(weighted(), feed={"x": ones}, expect={"y": expected}))
    assert outline(run(weighted(), feed=NEGATIVE)) == TRACED


@pytest.mark.parametrize("holder", ["initializer", "constant", "repeated attribute"])
@pytest.mark.parametrize("way", ["parent", "absolute", "link", "missing"])
def test_external_data_out_of_bounds_never_reaches_the_runtime(tmp_path, no_runtime, way, holder):
    path = save_external(tmp_path / "model")
    outside = (path.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (path.parent / "link.bin").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    tensor = model.graph.initializer[0]
    locations = {
        "parent": "../weights.bin",
        "absolute": str(outside),
        "link": "link.bin",
        "missing": "no.bin",
    }
    tensor.external_data[0].value = locations[way]
    if holder != "initializer":
        node = onnx.helper.make_node("Constant", [], ["w"], value=tensor)
        if holder == "repeated attribute":
            node.attribute.append(onnx.helper.make_attribute("value", weighted().graph.initializer[0]))
        model.graph.node.insert(0, node)
        del model.graph.initializer[:]
    path.write_bytes(model.SerializeToString())
    report = run(path)
    assert not report.complete and "external data" in reasons(report, "run")


def test_a_model_in_memory_takes_no_external_data_from_the_working_directory(
    tmp_path, monkeypatch, no_runtime
):
    path = save_external(tmp_path / "model")
    monkeypatch.chdir(path.parent)
    assert "has no path" in reasons(run(path.read_bytes()), "run")
