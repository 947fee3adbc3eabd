from xml.etree import ElementTree

from onnxlint.formats.excerpt_picture import picture
from tests.formats.samples import step


def drawn(*excerpt):
    svg = ElementTree.fromstring(picture(excerpt))
    classes = [element.get("class") for element in svg if element.tag in ("path", "rect")]
    return classes, [text.text for text in svg.iter("text")]


def test_connected_nodes_are_joined_and_the_last_is_marked():
    classes, texts = drawn(step("a", ["x"], "y"), step("b", ["w", "y"], "z", "int64[3]"))
    assert classes == ["side", "node", "link", "side", "marked", "side"]
    assert " ".join(texts) == "x float32[batch, 4] Relu a y int64[3] w int64[3] Relu b z int64[3]"


def test_a_cut_in_the_chain_is_not_drawn_as_an_edge():
    classes, texts = drawn(step("a", ["x"], "y"), step("b", ["far"], "z"))
    assert "gap" in classes
    assert "link" not in classes
    assert {"y", "steps left out", "far"} <= set(texts)


def test_a_long_name_is_cut_and_kept_as_a_tooltip():
    name = "/encoder" + "/layer" * 30 + "/Relu"
    svg = ElementTree.fromstring(picture([step(name, [], "y")]))
    assert int(svg.get("width")) < 400
    assert [title.text for title in svg.iter("title")] == [name]
