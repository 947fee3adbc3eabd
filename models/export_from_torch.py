"""Exports the PyTorch models of the gallery. Needs `pip install torch onnxscript`."""

import re
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parent


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.head = nn.Linear(8 * 8 * 8, 4)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.flatten(self.features(image)))

    def flatten(self, features: Tensor) -> Tensor:
        return features.flatten(1)


class BakedBatchClassifier(Classifier):
    def flatten(self, features: Tensor) -> Tensor:
        return features.view(1, 8 * 8 * 8)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(width, 4, 3, padding=1) for width in (1, 4, 4))
        self.up = nn.ModuleList(nn.ConvTranspose2d(width, 4, 2, stride=2) for width in (4, 8))
        self.head = nn.Conv2d(8, 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.down[0](image).relu()]
        for layer in self.down[1:]:
            skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)).relu())
        features = skips.pop()
        for layer in self.up:
            features = torch.cat([layer(features), skips.pop()], dim=1)
        return self.head(features)


class CachedDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50, 16), nn.Embedding(128, 16)
        self.query, self.key, self.head = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 50)

    def forward(self, tokens: Tensor, mask: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        positions = torch.arange(past.shape[1], past.shape[1] + tokens.shape[1])
        hidden = self.tokens(tokens) + self.positions(positions)
        present = torch.cat([past, self.key(hidden)], dim=1)
        scores = (self.query(hidden) @ present.transpose(1, 2)).masked_fill(mask[:, None] == 0, -1e4)
        return self.head(scores.softmax(-1) @ present), present


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(16, 5)
        self.lstm = nn.LSTM(8, 8, batch_first=True, bidirectional=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(tokens))[0])


def export(
    kind: type[nn.Module], name: str, inputs: dict[str, Any], outputs: dict[str, Any], dynamo: bool
) -> None:
    """`inputs` maps each name to its example and its dynamic axes, `outputs` to its dynamic axes."""
    torch.manual_seed(0)
    path = FOLDER / f"{name}.onnx"
    axes = {key: dynamic for key, (_, dynamic) in inputs.items()}
    options = {"dynamic_shapes": axes} if dynamo else {"dynamic_axes": axes | outputs, "verbose": True}
    examples = tuple(example for example, _ in inputs.values())
    names = {"input_names": list(inputs), "output_names": list(outputs)}
    torch.onnx.export(
        kind().eval(),
        examples,
        path,
        dynamo=dynamo,
        opset_version=18,
        external_data=False,
        **names,
        **options,
    )
    onnx.save(without_local_paths(onnx.load(path)), path)


def without_local_paths(model: onnx.ModelProto) -> onnx.ModelProto:
    """Exporters record stack traces, and with them the folders of the machine that ran them."""

    def shortened(text: str) -> str:
        return re.sub(
            r"[^\s\"]*/(?=site-packages/)", "", text.replace(str(FOLDER.resolve().parent) + "/", "")
        )

    for node in model.graph.node:
        node.doc_string = shortened(node.doc_string)
        for entry in node.metadata_props:
            entry.value = shortened(entry.value)
    return model


if __name__ == "__main__":
    batch, sequence = {0: "batch"}, {0: "batch", 1: "seq"}
    image = {"image": (torch.randn(1, 3, 16, 16), batch)}
    tokens = torch.ones(2, 5, dtype=torch.int64)
    mask, past = torch.ones(2, 8, dtype=torch.int64), torch.randn(2, 3, 16)
    cached = {
        "tokens": (tokens, sequence),
        "mask": (mask, batch | {1: "total"}),
        "past": (past, batch | {1: "past"}),
    }
    picture = batch | {2: "height", 3: "width"}
    export(Classifier, "healthy/classifier", image, {"logits": batch}, dynamo=False)
    export(BakedBatchClassifier, "faulty/baked_batch", image, {"logits": batch}, dynamo=False)
    export(
        UNet, "healthy/unet", {"image": (torch.randn(2, 1, 32, 48), picture)}, {"mask": picture}, dynamo=True
    )
    export(CachedDecoder, "healthy/cached_decoder", cached, {"logits": {}, "present": {}}, dynamo=True)
    export(Tagger, "healthy/tagger", {"tokens": (tokens, sequence)}, {"tags": sequence}, dynamo=False)
