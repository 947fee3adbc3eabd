import sys
from pathlib import Path
from typing import NamedTuple

import onnx
import pytest

from onnxlint.cli import main
from onnxlint.engine.examples import build_model


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["onnxlint", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def save():
    def write(name, text, external=None, **arguments):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        options = (
            {"save_as_external_data": True, "location": external, "size_threshold": 64} if external else {}
        )
        onnx.save(build_model(text, **arguments), name, **options)
        return name

    return write
