import numpy as np

from onnxlint.dataflow import weights
from onnxlint.engine.examples import build_model
from onnxlint.graph import load


def test_threads_summarise_a_weight_as_one_does(monkeypatch):
    values = np.random.default_rng(0).standard_normal(900_001, np.float32)
    values[[600_000, 900_000]] = np.nan, -np.inf
    model = build_model("g (float[n] x) => (float[900001] y) { y = Add(x, w) }", weights={"w": values})
    tensor = load(model).graph.initializers["w"]
    monkeypatch.setattr(weights, "_BYTES_FOR_A_THREAD", 1 << 20)
    monkeypatch.setattr(weights.os, "cpu_count", lambda: 3)
    summary = weights.summarise_stored(tensor)
    assert summary == weights.summarise([values])
    assert (summary.first_nonfinite, summary.nans, summary.negative_infinities) == (600_000, 1, 1)
