"""Types and shapes as the file declares them. They are claims, not facts."""

from enum import StrEnum, auto
from typing import NamedTuple

from onnx.onnx_ml_pb2 import TensorShapeProto, TypeProto, ValueInfoProto

from onnxlint.graph import dtypes
from onnxlint.graph.strings import decoded

DeclaredDim = int | str | None

# Exporters write these for "unknown"; two axes that share one are not meant to be equal.
_PLACEHOLDER_NAMES = frozenset({"", "?", "*", "-1", "None"})


class ValueKind(StrEnum):
    TENSOR = auto()
    SEQUENCE = auto()
    MAP = auto()
    OPTIONAL = auto()
    OPAQUE = auto()


class ValueType(NamedTuple):
    kind: ValueKind
    dtype: str | None = None
    """The element type; for a map, the key type."""
    shape: tuple[DeclaredDim, ...] | None = None
    element: "ValueType | None" = None

    @property
    def type_name(self) -> str:
        """As `Facts.type_name` spells it."""
        if self.kind == ValueKind.TENSOR:
            return self.dtype or "?"
        key = f"{self.dtype or '?'}, " if self.kind == ValueKind.MAP else ""
        return f"{self.kind}({key}{self.element.type_name if self.element else '?'})"


class ValueInfo(NamedTuple):
    name: str
    type: ValueType | None

    @property
    def shape(self) -> tuple[DeclaredDim, ...] | None:
        return self.type.shape if self.type else None

    @property
    def type_name(self) -> str:
        return self.type.type_name if self.type else "?"

    @property
    def dtype(self) -> str | None:
        return self.type.dtype if self.type else None


def read_value_info(proto: ValueInfoProto) -> ValueInfo:
    return ValueInfo(decoded(proto.name), read_type(proto.type))


def read_type(proto: TypeProto) -> ValueType | None:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _tensor_type(proto.tensor_type)
        case "sparse_tensor_type":
            return _tensor_type(proto.sparse_tensor_type)
        case "sequence_type":
            return ValueType(ValueKind.SEQUENCE, element=read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return ValueType(ValueKind.OPTIONAL, element=read_type(proto.optional_type.elem_type))
        case "map_type":
            key = dtypes.NAMES.get(proto.map_type.key_type)
            return ValueType(ValueKind.MAP, key, element=read_type(proto.map_type.value_type))
        case None:
            return None
    return ValueType(ValueKind.OPAQUE)


def _tensor_type(proto: TypeProto.Tensor | TypeProto.SparseTensor) -> ValueType:
    shape = tuple(map(_dim, proto.shape.dim)) if proto.HasField("shape") else None
    return ValueType(ValueKind.TENSOR, dtypes.NAMES.get(proto.elem_type), shape)


def _dim(proto: TensorShapeProto.Dimension) -> DeclaredDim:
    if proto.HasField("dim_value"):
        return proto.dim_value if proto.dim_value >= 0 else None
    name = decoded(proto.dim_param)
    return None if name in _PLACEHOLDER_NAMES else name
