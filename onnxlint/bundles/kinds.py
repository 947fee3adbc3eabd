"""The kinds of bundle that a folder is searched for."""

from onnxlint.bundles import hugging_face
from onnxlint.bundles.bundle import Bundle
from onnxlint.bundles.triton import ModelFolder

KINDS: tuple[type[Bundle], ...] = (hugging_face.Folder, ModelFolder)
