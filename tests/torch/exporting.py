"""Exports small modules by either of PyTorch's exporters. Importing this skips a test file without PyTorch."""

import pytest

import onnxlint

REASON = "needs PyTorch and onnxscript; run `make test-torch`"
torch = pytest.importorskip("torch", reason=REASON)
pytest.importorskip("onnxscript", reason=REASON)

both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def built(kind, *arguments):
    torch.manual_seed(0)
    return kind(*arguments).eval()


def export(module, example, path, dynamo, axes=("batch",), **options):
    """`example` maps the parameters to tensors, in order. `axes` names the leading axes of each."""
    options.setdefault("input_names", list(example))
    named = dict(enumerate(axes))
    if dynamo:
        options |= {"dynamic_shapes": [named] * len(example), "verbose": False}
    else:
        options["dynamic_axes"] = dict.fromkeys(options["input_names"], named)
    program = torch.onnx.export(module, tuple(example.values()), path, dynamo=dynamo, **options)
    return path or program


def mismatch(model, module, feed, **arguments):
    """The one difference from the module, or None if they were compared and agree."""
    report = onnxlint.lint(model, reference=module, feed=feed, **arguments)
    assert report.complete, str(report)
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert [finding.rule for finding in errors] in ([], ["reference-mismatch"]), str(report)
    assert errors or "they agree on" in str(report)
    return errors[0] if errors else None
