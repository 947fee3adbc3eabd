from onnxlint.graph import Source
from tests.formats.samples import CRASH, GAP, finding, rendered, report


def test_annotations_come_gravest_first(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "model.py").write_text("pass\n" * 5)
    monkeypatch.chdir(tmp_path)
    mild = report(finding("info", node=None, message="height % 16"), path="a,b.onnx", skipped=(GAP, CRASH))
    grave = report(finding("warning", source=Source("model.py", 4), help="mend it"))
    assert rendered("github", mild, grave).splitlines() == [
        "::error file=a%2Cb.onnx,line=1,title=onnxlint (check-not-run)::"
        "could not check `nan-weights`: it raised KeyError%0Ain a,b.onnx",
        "::warning file=model.py,line=4,title=onnxlint (window-too-big)::"
        "the window does not fit%0Ain unet.onnx, node `pool1` (MaxPool), from model.py:4%0Ahelp: mend it",
        "::notice file=a%2Cb.onnx,line=1,title=onnxlint (window-too-big)::height %25 16%0Ain a,b.onnx",
        "::notice title=onnxlint (skipped)::skipped `shape-inference`: `acme.Warp` is unknown%0Ain a,b.onnx",
        "incomplete: 1 warning, 1 info in 2 models; 1 check could not run",
    ]
