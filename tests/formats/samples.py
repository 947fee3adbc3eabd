"""Reports made by hand, so that the formats' tests do not depend on any rule's wording."""

from onnxlint.diagnostics.findings import ExcerptNode, Finding, Place, Severity, Skipped
from onnxlint.diagnostics.reports import Report
from onnxlint.formats import Presentation, render

CRASH = Skipped("nan-weights", "it raised KeyError", blocking=True)
GAP = Skipped("shape-inference", "`acme.Warp` is unknown")


def finding(severity="error", rule="window-too-big", node="pool1", message="the window does not fit", **more):
    place = Place(node, "MaxPool", (), 0) if node else None
    return Finding(rule=rule, severity=Severity(severity), message=message, node=node, place=place, **more)


def report(*findings, path="unet.onnx", **more):
    return Report(path=path, findings=findings, **more)


def rendered(name, *reports, **presentation):
    return render(name, reports, Presentation(**presentation))


def step(label, inputs, output, shape="float32[batch, 4]"):
    return ExcerptNode(label, "Relu", tuple((name, shape) for name in inputs), ((output, shape),))
