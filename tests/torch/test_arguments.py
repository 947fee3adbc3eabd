"""What people have in an export script can be passed as it is."""

import random

import numpy as np
import pytest

import onnxlint
from tests.torch.exporting import both_exporters, built, export, mismatch, torch

pytestmark = pytest.mark.filterwarnings("ignore")
nn = torch.nn


class Heads(nn.Module):
    def __init__(self, pack=lambda scores, hidden: (scores, hidden)):
        super().__init__()
        self.body, self.drop, self.head, self.pack = nn.Linear(5, 7), nn.Dropout(), nn.Linear(7, 3), pack

    def forward(self, x, shift):
        hidden = self.drop(self.body(x + 2 * shift))
        return self.pack(self.head(hidden), hidden)


class IgnoresItsHint(nn.Module):
    def forward(self, x, hint, shift):
        return x - shift


class KeepsState(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.calls, self.seen = nn.Linear(5, 5), 0, []
        self.total, self.tables = torch.zeros(()), {}
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("latest", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.seen.append(len(x))
        self.total += 1
        self.tables[len(self.tables)] = x
        self.steps.add_(1)
        self.latest = x.sum()
        self.cached = torch.rand(3)
        x.mul_(2)
        return self.linear(x)


def example(rows=2):
    return {"x": torch.randn(rows, 5), "shift": torch.randn(rows, 5)}


@pytest.fixture(scope="module", params=[False, True], ids=["torchscript", "dynamo"])
def heads(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("heads") / "m.onnx"
    return export(built(Heads), example(), path, request.param, output_names=["scores", "hidden"])


@pytest.mark.parametrize(
    "feed",
    [
        lambda: {name: tensor.requires_grad_() for name, tensor in example().items()},
        lambda: tuple(example().values()),
        lambda: [example(1), tuple(example(3).values())],
        lambda: None,
    ],
    ids=["tensors with gradients", "tuple", "several", "none"],
)
def test_kinds_of_feed(heads, feed):
    assert mismatch(heads, built(Heads), feed()) is None


def test_every_feed_counts(heads):
    rare = {"x": torch.full((2, 5), 0.125), "shift": torch.zeros(2, 5)}
    module = built(Heads)
    module.body.register_forward_hook(lambda _, inputs, output: output + (inputs[0] == 0.125).all())
    assert mismatch(heads, module, example()) is None
    assert "they differ on the feed itself" in mismatch(heads, module, [example(), rare]).notes


@pytest.mark.parametrize(
    "pack",
    [
        lambda scores, hidden: {"hidden": hidden, "scores": scores},
        lambda scores, hidden: {"a": [scores, None], "b": (hidden,)},
        lambda scores, hidden: (scores, scores.argmax(-1), hidden),
    ],
    ids=["by name", "nested", "one more"],
)
def test_kinds_of_output(heads, pack):
    module = built(Heads, pack)
    assert mismatch(heads, module, example()) is None
    module.head.bias.data += 1
    assert mismatch(heads, module, example()).message.startswith("`scores` differs")


def test_outputs_that_cannot_be_paired(heads):
    module = built(Heads, lambda scores, hidden: (scores, scores, hidden))
    with pytest.raises(onnxlint.UsageError, match=r"cannot be paired.*`scores` \[2, 3\]"):
        onnxlint.lint(heads, reference=module, feed=example())


def test_training_mode(heads):
    module = built(Heads)
    module.drop.train()
    with pytest.raises(onnxlint.UsageError, match=r"`drop` is in training mode.*\.eval\(\)"):
        onnxlint.lint(heads, reference=module, feed=example())
    assert module.drop.training


@both_exporters
def test_an_input_that_the_export_does_not_use(tmp_path, dynamo):
    module, given = built(IgnoresItsHint), {"x": torch.randn(2, 5), "hint": torch.randn(2, 5)}
    given["shift"] = torch.randn(2, 5)
    path = export(module, given, tmp_path / "m.onnx", dynamo)
    assert mismatch(path, module, given) is None
    assert mismatch(path, module, tuple(given.values())) is None


def test_an_onnx_program_as_the_model():
    module = built(Heads)
    program = export(module, example(), None, dynamo=True)
    assert mismatch(program, module, example()) is None
    # The program shares its weights with the module that it was made from.
    other = built(Heads)
    other.body.bias.data += 1
    assert mismatch(program, other, example()).source.module == "body"


@pytest.mark.parametrize("is_stale", [False, True], ids=["agrees", "is located"])
def test_the_module_and_the_feed_are_left_as_they_were(tmp_path, is_stale):
    path = export(built(KeepsState), {"x": torch.randn(2, 5)}, tmp_path / "m.onnx", dynamo=False)
    module, x = built(KeepsState), torch.randn(2, 5)
    module.linear.bias.data += is_stale
    module.linear.register_forward_hook(lambda *_: None)

    def state():
        return {
            "tensors": {name: (item.data_ptr(), item.tolist()) for name, item in module.state_dict().items()},
            "attributes": (sorted(vars(module)), module.calls, list(module.seen)),
            "caches": (module.total.item(), list(module.tables)),
            "hooks": [(list(m._forward_hooks), list(m._forward_pre_hooks)) for m in module.modules()],
            "global hooks": list(nn.modules.module._global_forward_hooks),
            "gradients": [(item.requires_grad, item.grad) for item in module.parameters()],
            "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
            "modes": (torch.is_grad_enabled(), torch.get_num_threads()),
            "feed": x.tolist(),
        }

    before = state()
    assert (mismatch(path, module, {"x": x}) is not None) == is_stale
    assert state() == before
