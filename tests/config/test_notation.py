import pytest

from onnxlint import UsageError
from onnxlint.config.notation import parse_dims, parse_shapes, parse_values


@pytest.mark.parametrize("text", ["x=1x3x8", "x=1,3,8", "x:1x3x8", "x:[1,3,8]", "x=[1, 3, 8]", "'x':1x3x8"])
def test_each_spelling_of_a_shape(text):
    assert parse_shapes([text]) == {"x": (1, 3, 8)}


def test_names_with_colons_scalars_and_trtexec_lists():
    assert parse_shapes(["input:0=1x3", "k=[]", "in:1:2x2,mask:2"]) == {
        "input:0": (1, 3),
        "k": (),
        "in:1": (2, 2),
        "mask": (2,),
    }


@pytest.mark.parametrize("texts", [[""], ["x"], ["x="], ["x=1x-1"], ["x=1..4"], ["x=1", "x=2"]])
def test_bad_shapes(texts):
    with pytest.raises(UsageError):
        parse_shapes(texts)


def test_dims():
    assert parse_dims(["a=3", "b=0..64", "past + 1=2.."]) == {"a": 3, "b": (0, 64), "past + 1": (2, None)}


def test_values():
    assert parse_values(["a=True", "b=0.5,1", "c=[[1],[2]]", "d=Hello"]) == {
        "a": True,
        "b": [0.5, 1],
        "c": [[1], [2]],
        "d": "Hello",
    }
