import numpy as np
import pytest

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.comparison.differences import Tolerance, difference
from onnxlint.execution.options import RunOptions

DEFAULT = Tolerance(1e-3)


@pytest.mark.parametrize(
    ("body", "relative"),
    [
        ("y = Relu(x)", 1e-3),
        ("h = Cast<to = 10>(x) y = Cast<to = 1>(h)", 1e-2),
        ("h = Cast<to = 16>(x) y = Cast<to = 1>(h)", 5e-2),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", 5e-2),
    ],
)
def test_the_tolerance_follows_the_narrowest_type(body, relative):
    analysis = analyse(build_model(f"g (float[2] x) => (float[2] y) {{ {body} }}"), Settings())
    assert Tolerance.of(analysis.inference, RunOptions(provider="cpu")).relative == relative


def test_a_masks_large_values_hide_no_error():
    assert difference(np.array([-1e9, 1.0, 2.1]), np.array([-1e9, 1.0, 2.0]), DEFAULT)


def test_rounding_in_an_element_near_zero_is_no_error():
    assert difference(np.array([1e-6, 5.0]), np.array([-1e-6, 5.0]), DEFAULT) is None


def test_a_small_error_in_an_outlier_is_not_gross():
    reference = np.array([1.0] * 999 + [500.0])
    assert not difference(reference * 1.02, reference, DEFAULT).is_gross
    assert difference(-reference, reference, DEFAULT).is_gross


def test_non_finite_values_agree_only_with_themselves():
    special = np.array([np.nan, np.inf, -np.inf])
    assert difference(special, special, DEFAULT) is None
    assert "3 of 3" in difference(special, np.array([1.0, -np.inf, 0.0]), DEFAULT).text


def test_integers_and_text_must_be_equal():
    assert difference(np.array([2**60 + 1]), np.array([2**60]), DEFAULT)
    assert "'a', not 'b'" in difference(np.array(["a"], object), np.array(["b"], object), DEFAULT).text


def test_sequences_and_maps_are_compared_item_by_item():
    assert difference([{"a": 0.5}], [{"a": 0.5}], DEFAULT) is None
    assert difference([{"a": 0.5}], [{"a": 0.6}], DEFAULT)
    assert difference([{"a": 0.5}], [{"b": 0.5}], DEFAULT)
    assert difference([np.ones(2)], [], DEFAULT)
