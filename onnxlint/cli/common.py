"""What the commands share: how their flags combine with the configuration, and how they print."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxlint.cli.startup import prepare
from onnxlint.config import notation
from onnxlint.text import printable

if TYPE_CHECKING:
    from onnxlint.config.configuration import Configuration
    from onnxlint.config.settings import Settings


class Request:
    """The flags of one invocation, as arguments of `lint`, on top of each model's configuration."""

    def __init__(self, config: Path | None, isolated: bool, **flags: Any) -> None:
        prepare()
        from onnxlint.config.configuration import Configuration, Finder, read_configuration

        self._flags = flags
        self._finder = Finder()
        self._fixed = read_configuration(config) if config else Configuration() if isolated else None

    def configuration(self, model: str | None = None) -> Configuration:
        return self._fixed or (
            self._finder.for_model(model) if model else self._finder.for_working_directory()
        )

    def settings(self, model: str | None = None) -> Settings:
        from onnxlint.config.arguments import settings_from

        return settings_from(self.configuration(model).arguments_for(model, self._flags))


def size_flags(
    shape: list[str] | None, dim: list[str] | None, value: list[str] | None, assume: list[str] | None
) -> dict[str, Any]:
    return {
        "shapes": notation.parse_shapes(shape or ()),
        "dims": notation.parse_dims(dim or ()),
        "values": notation.parse_values(value or ()),
        "assume": tuple(assume or ()),
    }


def emit(text: str) -> None:
    """Write to stdout what its format has already escaped."""
    sys.stdout.write(text if text.endswith("\n") or not text else text + "\n")


def emit_text(text: str) -> None:
    """Write text that quotes a model, so that no CI runner finds a command in it."""
    from onnxlint.formats.escaping import log_text

    emit(log_text(text))


def emit_json(document: object) -> None:
    from onnxlint.formats.escaping import json_text

    emit(json_text(document))


def tell(message: str) -> None:
    """One line on stderr."""
    from onnxlint.formats.escaping import log_text

    print(log_text(printable(message)), file=sys.stderr)


def arrays(file: Path | None) -> object:
    if file is None:
        return None
    from onnxlint.execution.inputs.arrays import read_arrays

    return read_arrays(file)
