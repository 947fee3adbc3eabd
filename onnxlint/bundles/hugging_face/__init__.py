"""Folders as Hugging Face and Optimum write them: models beside a tokenizer or a preprocessor.

These names serve the built-in rules, and may change.
"""

from onnxlint.bundles.hugging_face.files import Stated
from onnxlint.bundles.hugging_face.fitting import Fitting, Misfit, MisfitKind, Refusal, Tensor
from onnxlint.bundles.hugging_face.folder import Folder
from onnxlint.bundles.hugging_face.parts import Part, PartKind
from onnxlint.bundles.hugging_face.preprocessor import Made
from onnxlint.bundles.hugging_face.tokenizer import Token, TokenKind
from onnxlint.execution.decoding.results import Decoding, DecodingKind
from onnxlint.execution.decoding.signature import Lengths, Purpose

__all__ = [
    "Decoding",
    "DecodingKind",
    "Fitting",
    "Folder",
    "Lengths",
    "Made",
    "Misfit",
    "MisfitKind",
    "Part",
    "PartKind",
    "Purpose",
    "Refusal",
    "Stated",
    "Tensor",
    "Token",
    "TokenKind",
]
