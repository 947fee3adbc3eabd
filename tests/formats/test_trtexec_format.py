import shlex

import pytest

import onnxlint
from onnxlint.api import analyse
from onnxlint.config.arguments import settings_from
from onnxlint.engine.examples import build_model
from onnxlint.errors import UsageError
from onnxlint.formats.trtexec_format import trtexec_flags
from tests.command_line import GALLERY

ANY = "g (float[batch, seq] x, float[4] fixed) => (float[batch, seq] y) { y = Neg(x) }"
CACHE = """
    g (float[seq] x, float[past] cache, float[total] mask) => (float[total] y) {
        both = Concat<axis = 0>(cache, x)
        y = Sum(both, mask)
    }"""


def flags(model, **arguments):
    """The three sets of shapes, as trtexec reads them from a shell, and the notes."""
    model, notes = build_model(model) if isinstance(model, str) else model, []
    line = trtexec_flags(analyse(model, settings_from({"target": "tensorrt", **arguments})), notes.append)
    ends = []
    for word in shlex.split(line):
        entries = (entry.rpartition(":") for entry in word.partition("=")[2].split(","))
        ends.append({name: tuple(map(int, sizes.split("x"))) for name, _, sizes in entries})
    return ends, " ".join(notes)


def renamed(name):
    model = build_model(ANY)
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    return model


@pytest.mark.parametrize("path", sorted((GALLERY / "healthy").glob("*.onnx")), ids=lambda path: path.stem)
def test_the_contract_accepts_all_three_and_no_size_falls(path):
    ends, _ = flags(path)
    assert len(ends) == 3 and ends[0] != ends[2]
    assert all(map(onnxlint.input_contract(path).accepts, ends))
    for name in ends[0]:
        assert all(
            low <= usual <= high for low, usual, high in zip(*(end[name] for end in ends), strict=True)
        )


def test_named_ranges_are_kept_to_their_ends_however_far():
    ends, notes = flags(ANY, dims={"batch": 8, "seq": (400, 480_000)})
    assert ends == [{"x": (8, 400)}, {"x": (8, 240_200)}, {"x": (8, 480_000)}] and not notes


def test_guesses_are_named():
    assert "`seq` is a guess" in flags(ANY, dims={"batch": (1, 8)})[1]


def test_an_unnamed_axis_follows_the_named_ones():
    ends, _ = flags(CACHE, dims={"seq": (2, 100), "past": (5, 900)})
    assert ends[2] == {"x": (100,), "cache": (900,), "mask": (1000,)}


def test_an_assumption_is_kept_and_what_it_cuts_off_is_said():
    ends, notes = flags(CACHE, dims={"seq": (1, 100), "past": (1, 100)}, assume=["past + seq <= 120"])
    assert all(end["x"][0] + end["cache"][0] <= 120 for end in ends)
    assert "only" in notes


def test_a_range_is_cut_to_what_works():
    ends, notes = flags(
        "g (float[n] x) => (float[n] y) { k = Shape(x) y, i = TopK(x, k) }", dims={"n": (1, 9000)}
    )
    assert ends[2] == {"x": (3840,)} and "goes from 1 to 3840 only" in notes


def test_a_pinned_axis_is_named():
    ends, notes = flags(GALLERY / "faulty" / "baked_batch.onnx")
    assert ends[0] == ends[2] and "works only at 1" in notes


def test_a_model_that_never_works_gets_no_shapes():
    with pytest.raises(UsageError, match="no input sizes"):
        flags("g (float[n, 3] x, float[2, 2] w) => (float[n, 2] y) { y = MatMul(x, w) }")


def test_fixed_shapes_need_no_flags():
    ends, notes = flags("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert ends == [] and "no input has a dynamic axis" in notes


def test_an_input_that_decides_a_shape_is_given_by_its_values():
    text = "g (float[1] x, int64[2] s) => (float[a, b] y) { y = Expand(x, s) }"
    assert flags(text, values={"s": [2, 4]})[0] == [{"s": (2, 4)}] * 3
    with pytest.raises(UsageError, match="--value"):
        flags(text)


@pytest.mark.parametrize("name", ["input:0", "a b", "$(true)", 'x";y', "`x`"])
def test_a_name_stays_text_in_a_shell(name):
    assert list(flags(renamed(name))[0][0]) == [name]


@pytest.mark.parametrize("name", ["a,b", "it's", "two\nlines", "##[error]"])
def test_a_name_that_trtexec_cannot_read_is_refused(name):
    with pytest.raises(UsageError, match="rename the input"):
        flags(renamed(name))
