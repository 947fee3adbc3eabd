"""Exports a PyTorch model, and stops unless it works at the sizes that matter and gives PyTorch's answers."""

import torch

import onnxlint

model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(8, 4)
).eval()
image = torch.randn(2, 3, 32, 48)
axes = {0: "batch", 2: "height", 3: "width"}
torch.onnx.export(
    model, (image,), "model.onnx", input_names=["image"], output_names=["logits"], dynamic_shapes=[axes]
)

report = onnxlint.lint(
    "model.onnx",
    dims={"batch": (1, 64), "height": (16, 1024), "width": (16, 1024)},
    run="auto",
    feed={"image": image.numpy()},
    expect={"logits": model(image).detach().numpy()},
)
report.raise_for_errors()
print(report)
