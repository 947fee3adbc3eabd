"""A model that is being edited. Its large weights stay in the original's files until it is written."""

from __future__ import annotations

import copy
from collections.abc import Callable, MutableSequence
from typing import TypeVar

from onnx.onnx_ml_pb2 import ModelProto

from onnxlint.graph import Model
from onnxlint.graph.storage import Storage
from onnxlint.surgery.stored import fill_stubs

T = TypeVar("T")


class Draft:
    def __init__(self, proto: ModelProto, storage: Storage) -> None:
        self.proto = proto
        self.storage = storage

    @classmethod
    def of(cls, model: Model) -> Draft:
        """A copy of a model that was loaded from a file."""
        return cls(copy.deepcopy(model.skeleton), Storage(model.path))

    def copy(self) -> Draft:
        return Draft(copy.deepcopy(self.proto), self.storage)

    def view(self) -> Model:
        """The draft as the linter reads it. It holds until the next edit."""
        return Model(self.proto, self.storage, self.full_proto)

    def full_proto(self) -> ModelProto:
        """A copy with its inline weights. External data is not read."""
        proto = copy.deepcopy(self.proto)
        fill_stubs(proto, self.storage)
        return proto


def remove_where(items: MutableSequence[T], is_unwanted: Callable[[T], object]) -> bool:
    """Delete from a repeated field in place, so that references to the other items stay valid."""
    unwanted = [index for index, item in enumerate(items) if is_unwanted(item)]
    for index in reversed(unwanted):
        del items[index]
    return bool(unwanted)
