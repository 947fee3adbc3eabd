"""Exports a PyTorch module, and stops unless the export computes what the module does.

`python export_torch.py` passes. With `--traced-branch` the module has a Python `if` on its input's length. That
export runs, and agrees on its example, but is wrong for every longer text.
"""

import sys

import torch

import onnxlint

WINDOW = 256


class Pooling(torch.nn.Module):
    """The mean of the last 256 tokens."""

    def __init__(self, branches):
        super().__init__()
        self.branches = branches

    def forward(self, hidden):
        if not self.branches or hidden.shape[1] > WINDOW:
            hidden = hidden[:, -WINDOW:]
        return hidden.mean(1)


class Classifier(torch.nn.Module):
    def __init__(self, branches=False):
        super().__init__()
        self.embedding = torch.nn.Embedding(1000, 32)
        self.pooling = Pooling(branches)
        self.head = torch.nn.Linear(32, 4)

    def forward(self, input_ids):
        return self.head(self.pooling(self.embedding(input_ids)))


if __name__ == "__main__":
    torch.manual_seed(0)
    module = Classifier(branches="--traced-branch" in sys.argv).eval()
    example = {"input_ids": torch.randint(1000, (2, 16))}
    axes = {"input_ids": {0: "batch", 1: "seq"}}
    torch.onnx.export(
        module, (), "model.onnx", kwargs=example, output_names=["logits"], dynamic_shapes=axes, verbose=False
    )

    report = onnxlint.lint("model.onnx", reference=module, feed=example)
    report.raise_for_errors()
    print(report)
