import pickle

import ml_dtypes
import numpy as np
import pytest

from onnxlint.errors import UsageError
from onnxlint.execution.inputs.arrays import read_arrays
from tests.execution.running import RELU, is_clean, only, outline, reasons, run
from tests.versions import needs

SUM = "g (float[batch, 4] left, float[batch, 4] right) => (float[batch, 4] total) { [add] total = Add(left, right) }"
ONES = np.ones((5, 4), np.float32)


def test_reads_an_npz_file(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", **{"input:0/x": ONES, "text": np.array(["a"])})
    arrays = read_arrays(tmp_path / "a.npz")
    assert list(arrays) == ["input:0/x", "text"]
    assert np.array_equal(arrays["input:0/x"], ONES)


def test_never_unpickles(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return type(tmp_path).mkdir, (tmp_path / "unpickled",)

    np.savez(tmp_path / "objects.npz", x=np.array([MakesFolder()], object))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(UsageError, match="`x` holds pickled objects"):
        read_arrays(tmp_path / "objects.npz")
    with pytest.raises(UsageError, match=r"numpy\.savez"):
        read_arrays(tmp_path / "pickle.npz")
    assert not (tmp_path / "unpickled").exists()


def test_bad_files_get_a_clear_error(tmp_path):
    np.save(tmp_path / "one.npy", ONES)
    np.savez(tmp_path / "empty.npz")
    np.savez(tmp_path / "cut.npz", x=ONES)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:100])
    expected = {"absent": "no such file", "one.npy": "savez", "empty.npz": "no arrays", "cut.npz": "intact"}
    for name, message in expected.items():
        with pytest.raises(UsageError, match=message):
            read_arrays(tmp_path / name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feed": {"lefft": ONES}}, "did you mean `left`"),
        ({"feed": {"left": ONES.astype(np.float64)}}, "must be float32, but is given float64"),
        ({"feed": {"left": ONES[:, :3]}}, r"declared \[batch, 4\], but is given \[5, 3\]"),
        ({"feed": {"left": [[1], [1, 2]]}}, "not an array"),
        ({"feed": {"left": ONES}, "shapes": {"left": [2, 4]}}, "the shape given for it"),
        ({"feed": {"left": ONES}, "dims": {"batch": 2}}, "contradicts"),
        ({"feed": {"left": ONES, "right": ONES}, "expect": {"totl": ONES}}, "did you mean `total`"),
        ({"feed": {"left": ONES}, "expect": {"total": ONES}}, "depends on `right`"),
        ({"feed": {"left": ONES, "right": ONES}, "expect": {"total": ["a"]}}, "is given string"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        run(SUM, **arguments)


def test_a_partial_feed_sizes_the_generated_inputs():
    report = run(SUM, feed={"left": ONES})
    assert is_clean(report)
    assert [entry["shapes"] for entry in report.runs[0]["runs"]] == [{"left": [5, 4], "right": [5, 4]}]


def test_expected_outputs_that_agree_pass():
    report = run(RELU, feed={"x": [[-1, 0, 1, 2]]}, expect={"y": np.array([[0, 0, 1, 2.00001]])})
    assert is_clean(report)
    assert "compared 1 output with the expected values" in str(report)


def test_a_wrong_answer_is_an_error():
    expected = ONES * 2
    expected[3, 1] = 2.5
    report = run(SUM, feed={"left": ONES, "right": ONES}, expect={"total": expected})
    assert outline(report) == [("expected-output-mismatch", "error", "add")]
    assert only(report).notes[0] == "`total` differs in 1 of 20 elements; at [3, 1] it is 2, not 2.5"


def test_a_wrong_shape_is_an_error():
    assert (
        "has the shape [5, 4], not [4]" in only(run(RELU, feed={"x": ONES}, expect={"y": ONES[0]})).notes[0]
    )


def test_tolerances_override_in_both_directions():
    feed = {"x": ONES}
    assert is_clean(run(RELU, feed=feed, expect={"y": ONES + 0.1}, atol=0.2))
    assert is_clean(run(RELU, feed=feed, expect={"y": ONES + 0.1}, rtol=0.2))
    assert not run(RELU, feed=feed, expect={"y": ONES + 1e-5}, atol=0, rtol=1e-7).ok


def test_a_random_output_is_skipped_and_does_not_pass():
    text = "g (float[5, 4] x) => (float[5, 4] y) { noise = RandomNormalLike(x) y = Add(x, noise) }"
    report = run(text, feed={"x": ONES}, expect={"y": ONES})
    assert not report.findings and not report.complete
    assert "random" in reasons(report, "expected-output-mismatch")


def test_an_output_that_rounding_alone_moves_is_skipped():
    text = """
        g (float[64] x) => (float[64] y) {
            huge = Constant<value_float = 1e7>()
            phase = Mul(x, huge)
            y = Sin(phase)
        }
    """
    x = np.linspace(1, 2, 64, dtype=np.float32)
    report = run(text, feed={"x": x}, expect={"y": np.sin(x.astype(np.float64) * 1e7)})
    assert not report.findings
    assert "unstable" in reasons(report, "expected-output-mismatch")


def test_mild_noise_widens_the_tolerance_but_hides_no_real_error():
    text = """
        g (float[64] x) => (float[64] y) {
            large = Constant<value_float = 3e4>()
            phase = Mul(x, large)
            y = Sin(phase)
        }
    """
    x = np.linspace(1, 2, 64, dtype=np.float32)
    exact = np.sin(x.astype(np.float64) * 3e4)
    assert is_clean(run(text, feed={"x": x}, expect={"y": exact + 0.005}))
    assert only(run(text, feed={"x": x}, expect={"y": exact + 0.3})).rule == "expected-output-mismatch"


@needs("onnxruntime", "1.20", "older ones take no bfloat16 input")
def test_bfloat16_survives_an_npz_file(tmp_path):
    values = np.array([1.5, -3], ml_dtypes.bfloat16)
    np.savez(tmp_path / "x.npz", x=values)
    text = "g (bfloat16[2] x) => (bfloat16[2] y) { y = Identity(x) }"
    feed = read_arrays(tmp_path / "x.npz")
    assert is_clean(run(text, feed=feed, expect={"y": np.array([1.5, -3])}))
    assert not run(text, feed=feed, expect={"y": np.array([1.5, 3])}).ok
