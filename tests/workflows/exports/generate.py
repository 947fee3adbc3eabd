"""Writes the PyTorch exports in this folder. It needs torch and onnxscript, which the tests do not."""

import re
from pathlib import Path

import onnx
import torch
from torch import nn


class Head(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.linear = nn.Linear(8, 3)
        self.axis = axis

    def forward(self, x):
        return self.linear(x).softmax(self.axis)


class Net(nn.Module):
    """`colour` normalises over the batch in every release: the fault that the team has accepted."""

    def __init__(self, release):
        super().__init__()
        self.release = release
        self.conv = nn.Conv2d(1, 2, 3)
        self.colour = Head(0)
        self.size = Head(0 if release == "second-fault" else 1)

    def forward(self, images):
        if self.release == "renumbered":
            images = images.softmax(-1).relu() * 2
        batch = 2 if self.release == "baked" else images.shape[0]
        features = self.conv(images).relu().reshape(batch, 8)
        return self.colour(features), self.size(features)


def export(release, dynamo):
    torch.manual_seed(0)
    path = Path(__file__).with_name(f"{'dynamo' if dynamo else 'torchscript'}-{release}.onnx")
    names = ["images", "colour", "size"]
    axes = {"dynamic_axes": {name: {0: "batch"} for name in names}}
    if dynamo:
        axes = {"dynamic_shapes": ({0: "batch"},), "external_data": False}
    example = (torch.rand(2, 1, 4, 4),)
    model = Net(release).eval()
    torch.onnx.export(
        model, example, path, dynamo=dynamo, input_names=names[:1], output_names=names[1:], **axes
    )
    proto = onnx.load(path)
    # Stack traces hold absolute paths.
    for entry in (entry for node in proto.graph.node for entry in node.metadata_props):
        entry.value = re.sub(r'File "[^"]*/(?=torch/|generate\.py)', 'File "', entry.value)
    onnx.save(proto, path)


if __name__ == "__main__":
    for release in ("first", "renumbered", "second-fault"):
        export(release, dynamo=True)
        export(release, dynamo=False)
    export("baked", dynamo=False)
