"""What real architectures do that simple modules do not, each in a module of a few lines."""

import pytest

import onnxlint

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


class Attention(nn.Module):
    """With a residual, and a mask that is far larger than the scores that it is added to."""

    def __init__(self, by_vmap=False):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(16, 16) for _ in range(4))
        self.by_vmap = by_vmap

    def forward(self, x):
        positions = torch.arange(x.shape[1])
        if self.by_vmap:
            seen = torch.vmap(lambda position: position >= positions)(positions)
        else:
            seen = positions[:, None] >= positions
        scores = self.query(x) @ self.key(x).transpose(1, 2) + torch.where(seen, 0.0, -1e9)
        return x + self.out(scores.softmax(-1) @ self.value(x))


def exported(module, path, x):
    torch.onnx.export(
        module.eval(), (x,), path, input_names=["x"], dynamic_axes={"x": {0: "batch", 1: "seq"}}, dynamo=False
    )
    return path


def mismatches(path, module, x):
    report = onnxlint.lint(path, reference=module, feed={"x": x}, budget=2)
    return [finding for finding in report.findings if finding.rule == "reference-mismatch"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_module_that_uses_vmap_is_traced(tmp_path):
    module, x = Attention(), torch.randn(2, 6, 16)
    path = exported(module, tmp_path / "m.onnx", x)
    module.by_vmap = True
    assert not mismatches(path, module, x)
    module.value.weight.data *= 1.1
    (found,) = mismatches(path, module, x)
    assert (found.source.module, found.node) == ("value", "/value/MatMul")


def test_a_mask_does_not_hide_the_scores_beside_it(tmp_path):
    module, x = Attention(), torch.randn(1, 300, 16)
    path = exported(module, tmp_path / "m.onnx", x)
    module.key.weight.data *= 1.02
    (found,) = mismatches(path, module, x)
    assert (found.source.module, found.node) == ("key", "/key/MatMul")


class Positioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions = nn.Embedding(32, 16)

    def forward(self, x):
        return (x + self.positions(torch.arange(x.shape[1]))).tanh()


def test_stale_position_embeddings_are_blamed_though_they_read_no_input(tmp_path):
    module, x = Positioned(), torch.randn(2, 6, 16)
    path = exported(module, tmp_path / "m.onnx", x)
    module.positions.weight.data *= 1.1
    (found,) = mismatches(path, module, x)
    assert (found.source.module, found.node) == ("positions", "/positions/Gather")
    assert "other weights" in found.help
