from xml.etree import ElementTree

from tests.formats.samples import CRASH, GAP, finding, rendered, report


def test_cases_and_counts():
    faulty = report(finding(help="mend it"), finding(), finding("warning", "odd", None), skipped=(CRASH, GAP))
    root = ElementTree.fromstring(rendered("junit", faulty, report(path="clean.onnx")))
    assert root.attrib == {"name": "onnxlint", "tests": "6", "failures": "2", "errors": "1"}
    assert root[0].attrib == {
        "name": "unet.onnx",
        "tests": "5",
        "failures": "2",
        "errors": "1",
        "skipped": "1",
    }
    assert [(case.get("name"), [child.tag for child in case]) for case in root.iter("testcase")] == [
        ("window-too-big at pool1", ["failure"]),
        ("window-too-big at pool1 (2)", ["failure"]),
        ("odd", ["system-out"]),
        ("nan-weights (not run)", ["error"]),
        ("shape-inference (skipped)", ["skipped"]),
        ("onnxlint", []),
    ]
    assert root.find(".//failure").text.endswith("help: mend it")
