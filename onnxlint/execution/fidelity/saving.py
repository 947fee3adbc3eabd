"""Saves the inputs at which a difference shows, as a file that `--feed` reads."""

import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxlint.errors import UsageError

_MARK = b"inputs saved by onnxlint"


def refuse_to_overwrite(path: str | os.PathLike[str]) -> None:
    """Only inputs that were saved before may be replaced; the file may be the user's own feed."""
    if not os.path.lexists(path):
        return
    if os.path.isfile(path) and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if archive.comment == _MARK:
                return
    raise UsageError(
        f"{os.fspath(path)} exists and holds no saved inputs, so it is not overwritten; choose another name"
    )


def save_inputs(path: str | os.PathLike[str], inputs: Mapping[str, Any]) -> None:
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            archive.comment = _MARK
            for name, value in inputs.items():
                if isinstance(value, np.ndarray):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                        np.lib.format.write_array(
                            file, value.astype(str) if value.dtype == object else value, allow_pickle=False
                        )
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror}") from error
