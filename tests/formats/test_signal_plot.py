import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import onnxlint
from onnxlint.diagnostics.findings import Place
from onnxlint.engine.examples import build_model
from onnxlint.formats.signal_plot import plot
from tests.formats.hostile import NAMES
from tests.formats.samples import rendered


def drawn(layers, blamed):
    place = Place(blamed, "Relu", (), 0)
    finding = onnxlint.Finding(rule="any", severity="error", message="", place=place, layer_signals=layers)
    return ElementTree.fromstring(plot(finding))


def test_a_layer_that_collapses_is_plotted_and_marked_though_it_has_no_name():
    pytest.importorskip("onnxruntime")
    head = "g (float[n, 64] x) => (float[n, 64] y)"
    exact = build_model(head + "{ a = Tanh(x) y = Sigmoid(a) }")
    lossy = build_model(
        head + "<float s = {9}, int8 z = {0}>"
        "{ a = Tanh(x) q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) y = Sigmoid(d) }"
    )
    x = np.random.default_rng(0).normal(size=(8, 64)).astype(np.float32)
    report = onnxlint.lint(lossy, reference=exact, feed={"x": x}, min_snr=20, select=["reference-mismatch"])
    (marked,) = re.findall('<circle class="flagged"[^>]*><title>(.*?):', rendered("html", report))
    assert marked == report.findings[0].place.label.replace(">", "&gt;")


def test_more_signal_is_higher_and_all_stays_in_the_picture():
    values = (math.inf, 40, 5, -10, -math.inf)
    svg = drawn((*((f"n{snr}", snr) for snr in values), ("unknown", math.nan)), "n5")
    circles = sorted((float(circle.get("cx")), float(circle.get("cy"))) for circle in svg.iter("circle"))
    heights = [y for _, y in circles]
    assert len(heights) == len(values)
    assert 0 < heights[0] < heights[1] < heights[2] < heights[3] <= heights[4] < 340
    assert {"intact", "n5: 5.0 dB"} <= {text.text for text in svg.iter("text")}


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name):
    label = NAMES[name].decode(errors="surrogateescape")
    assert {item.tag for item in drawn(((label, 3.0),), label).iter()} == {
        "svg",
        "line",
        "text",
        "circle",
        "title",
    }
