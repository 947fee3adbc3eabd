import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from onnxlint.graph import Tensor, dtypes, narrow_types
from onnxlint.graph.storage import Storage
from tests.versions import needs

NAN, INF = float("nan"), float("inf")


def read(dtype, count, **contents):
    return Tensor(TensorProto(data_type=dtypes.CODES[dtype], dims=[count], **contents), Storage(None)).array()


@pytest.mark.parametrize(
    ("dtype", "data", "entries", "values"),
    [
        ("float16", b"\x00\x3c\x00\xfc", [0x3C00, 0xFC00], [1, -INF]),
        ("bfloat16", b"\x80\x3f\xc0\x7f", [0x3F80, 0x7FC0], [1, NAN]),
        ("float8_e4m3fn", b"\x38\xc0\x7f", [0x38, 0xC0, 0x7F], [1, -2, NAN]),
        ("float8_e5m2", b"\x3c\x7c", [0x3C, 0x7C], [1, INF]),
        ("float8_e8m0fnu", b"\x7f\x81\xff", [127, 129, 255], [1, 4, NAN]),
        ("float6_e2m3fn", b"\x08\x0a", [0x08, 0x28], [1, -1]),
        ("float4_e2m1fn", b"\xa2\x07", [0xA2, 0x07], [1, -1, 6]),
        ("int4", b"\xf1\x08", [0xF1, 0x08], [1, -1, -8]),
        ("uint4", b"\xf1\x08", [0xF1, 0x08], [1, 15, 8]),
        ("int2", b"\x2d", [0x2D], [1, -1, -2]),
        ("int8", b"\xff\x02", [-1, 2], [-1, 2]),
        ("bool", b"\x01\x00", [1, 0], [True, False]),
    ],
)
def test_values_are_read_whatever_onnx_is_installed(dtype, data, entries, values):
    np.testing.assert_array_equal(read(dtype, len(values), raw_data=data), values)
    np.testing.assert_array_equal(read(dtype, len(values), int32_data=entries), values)
    assert narrow_types.to_raw_data(np.array(values), dtype) == data


def test_the_other_typed_fields():
    assert read("complex64", 1, float_data=[1, 2]).tolist() == [1 + 2j]
    assert read("complex128", 1, double_data=[1, 2]).tolist() == [1 + 2j]
    assert read("uint64", 1, uint64_data=[2**64 - 1]).tolist() == [2**64 - 1]
    assert read("uint32", 1, uint64_data=[2**32 - 1]).tolist() == [2**32 - 1]


@needs("onnx", "1.24", "it is the reference for every type")
@pytest.mark.parametrize("dtype", [name for name in dtypes.CODES if (dtypes.bits(name) or 32) <= 16])
def test_they_agree_with_onnx(dtype):
    codes = np.arange(255, dtype=np.uint8) % (2 if dtype == "bool" else 1 << min(dtypes.bits(dtype), 7))
    array = codes.astype(f"u{narrow_types.numpy_type(dtype).itemsize}").view(narrow_types.numpy_type(dtype))
    proto = numpy_helper.from_array(array)
    assert dtypes.NAMES[proto.data_type] == dtype
    np.testing.assert_array_equal(Tensor(proto, Storage(None)).array(), array.astype(np.float32))
