"""Exports that run, and are not the module. Each has a twin that must pass."""

import inspect

import numpy as np
import pytest

from tests.torch.exporting import both_exporters, built, export, mismatch, torch

pytestmark = pytest.mark.filterwarnings("ignore")
nn = torch.nn


class Between(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(6, 6), middle(), nn.Linear(6, 3)

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


class DampsLongInputs(nn.Module):
    def forward(self, x):
        return torch.tanh(x) if x.shape[1] <= 40 else torch.sigmoid(x)


class NormalisesPixels(nn.Module):
    def forward(self, x):
        # The dynamo exporter refuses a branch on data, and this is the usual way around that.
        if not torch.compiler.is_exporting() and x.max() > 20:
            x = x / 255
        return torch.relu(x)


class NormalisesPixelsAsTensors(nn.Module):
    def forward(self, x):
        return torch.relu(torch.where(x.max() > 20, x / 255, x))


class Convolves(nn.Module):
    def __init__(self, prepare):
        super().__init__()
        self.prepare, self.convolution = prepare(), nn.Conv2d(3, 2, 3, padding=1)

    def forward(self, image):
        return self.convolution(self.prepare(image))


class Subtracts(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Linear(6, 6)

    def forward(self, left, right):
        return self.scale(left) - right


@both_exporters
def test_a_traced_branch_on_a_size(tmp_path, dynamo):
    module, example = built(Between, DampsLongInputs), {"x": torch.randn(2, 9, 6)}
    path = export(module, example, tmp_path / "m.onnx", dynamo, ("batch", "seq"))
    finding = mismatch(path, module, example)
    assert "from seq = 41 on" in finding.message
    assert (finding.source.module, finding.place.op_type) == ("middle", "Tanh")
    assert finding.source.file.endswith("test_faults.py")
    assert finding.source.line == inspect.getsourcelines(DampsLongInputs.forward)[1] + 1
    assert tuple(finding.witness["x"]) == (1, 41, 6)
    assert mismatch(path, module, example, dims={"seq": (1, 40)}) is None


@both_exporters
def test_a_traced_branch_on_a_value_is_saved_and_replayed(tmp_path, dynamo):
    module, example = built(Convolves, NormalisesPixels), {"image": torch.rand(2, 3, 16, 16)}
    path = export(module, example, tmp_path / "m.onnx", dynamo)
    finding = mismatch(path, module, example, save_inputs=tmp_path / "inputs.npz")
    assert finding.source.module == "prepare"
    assert "they agree on the example" in finding.notes
    assert "torch.where" in finding.help

    saved = dict(np.load(tmp_path / "inputs.npz"))
    assert saved["image"].max() > 20
    assert "they differ on the feed itself" in mismatch(path, module, saved).notes

    twin = built(Convolves, NormalisesPixelsAsTensors)
    assert mismatch(export(twin, example, tmp_path / "twin.onnx", dynamo), twin, [example, saved]) is None


@both_exporters
def test_stale_weights(tmp_path, dynamo):
    module, example = built(Between, lambda: nn.Linear(6, 6)), {"x": torch.randn(2, 6)}
    path = export(module, example, tmp_path / "m.onnx", dynamo)
    assert mismatch(path, module, example) is None
    module.middle.weight.data[2] += 0.1
    finding = mismatch(path, module, example)
    assert (finding.source.module, finding.place.op_type) == ("middle", "Gemm")
    assert "other weights" in finding.help


@both_exporters
def test_swapped_input_names(tmp_path, dynamo):
    module, example = built(Subtracts), {"left": torch.randn(2, 6), "right": torch.randn(2, 6)}
    path = export(module, example, tmp_path / "m.onnx", dynamo, input_names=["right", "left"])
    assert "`input_names`" in mismatch(path, module, example).help
    assert "`input_names`" in mismatch(path, module, tuple(example.values())).help
    path = export(module, example, tmp_path / "other.onnx", dynamo, input_names=["b", "a"])
    assert mismatch(path, module, tuple(example.values())) is None
