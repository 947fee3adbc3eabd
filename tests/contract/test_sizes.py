import numpy as np
import pytest

from onnxlint.contract.sizes import Sizes

N = np.arange(1, 4097)


@pytest.mark.parametrize(
    ("mask", "text"),
    [
        (N > 0, "any"),
        (N >= 32, "n >= 32"),
        (N <= 512, "n <= 512"),
        ((N >= 224) & (N <= 255), "224 <= n <= 255"),
        (N == 3, "n == 3"),
        ((N == 1) | (N == 77), "n == 1 or n == 77"),
        (N % 8 == 0, "n % 8 == 0"),
        ((N % 16 == 5) & (N > 5), "n % 16 == 5 and n >= 21"),
        ((N % 16 == 0) | (N % 16 >= 9), "n % 16 in {0, 9..15}"),
        (N % 3 != 1, "n % 3 != 1"),
        ((N % 2 == 0) | (N == 1), "n % 2 == 0, or n == 1"),
        ((N >= 8) | (N == 1), "n >= 8, or n == 1"),
        ((N % 4 == 0) & (N <= 64), "n % 4 == 0 and n <= 64"),
    ],
)
def test_describes(mask, text):
    assert Sizes(N, mask, goes_on=True, proven=True).describe("n") == text


BLOCKS = (N % 32 == 0) | (N % 32 > 16) | (N <= 16)


@pytest.mark.parametrize(
    ("mask", "text"),
    [
        (N >= 32, "32, 33, 34, ..."),
        ((N % 16 == 5) & (N > 5), "21, 37, 53, ..."),
        ((N % 4 == 0) & (N <= 64), "4, 8, 12, ..., 64"),
        (BLOCKS, "32, 64, 96, ... among others"),
        ((N % 2 == 0) | (N == 3), "2, 4, 6, ... among others"),
        ((N >= 8) | (N == 1), "1, 8 and up"),
    ],
)
def test_examples_show_the_period(mask, text):
    assert Sizes(N, mask, goes_on=True, proven=True).examples() == text


def test_a_range_too_short_for_its_period_is_spelled_out_and_keeps_its_key():
    sizes = Sizes(N[:100], BLOCKS[:100], goes_on=False, proven=True)
    assert sizes.spell_out("n") == "n in {1..32, 49..64, 81..96}"
    assert sizes.describe("n") == "n in 1, 2, 3, ..., 96"
