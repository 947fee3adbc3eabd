"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class TextOrJson(StrEnum):
    text = "text"
    json = "json"


class Target(StrEnum):
    cuda = "cuda"
    cpu = "cpu"
    tensorrt = "tensorrt"


ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="An ONNX model.")]
ShapeFlag = Annotated[
    list[str] | None, typer.Option("--shape", metavar="NAME=1x3x224x224", help="An input's shape.")
]
DimFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--dim", metavar="NAME=1..64", help="A size, or a range of sizes, that a dynamic axis must take."
    ),
]
ValueFlag = Annotated[
    list[str] | None, typer.Option("--value", metavar="NAME=true", help="A small input's contents.")
]
AssumeFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--assume", metavar='"past + seq <= 1024"', help="A relation between axes that callers keep to."
    ),
]
MinCosineFlag = Annotated[
    float | None, typer.Option(metavar="X", help="The least cosine of a lossy conversion.")
]
MinSnrFlag = Annotated[float | None, typer.Option(metavar="DB", help="Its least signal-to-noise ratio.")]
MinTop1Flag = Annotated[float | None, typer.Option(metavar="X", help="Its least share of equal predictions.")]
PluginFlag = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="PATH", help="A Python file or folder with more rules."),
]
ConfigFlag = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Use this configuration file.")
]
IsolatedFlag = Annotated[bool, typer.Option("--isolated", help="Ignore all configuration files.")]
TextOrJsonFlag = Annotated[TextOrJson, typer.Option("--format", help="The output format.")]
