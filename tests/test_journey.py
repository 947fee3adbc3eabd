"""A new user's whole way, on real PyTorch exports."""

import shutil

from tests.command_line import GALLERY, onnxlint


def test_adopt_break_and_mend(tmp_path):
    def run(*arguments):
        return onnxlint(*arguments, cwd=tmp_path)

    shutil.copytree(GALLERY / "healthy", tmp_path / "exports")
    shutil.copy(tmp_path / "exports" / "classifier.onnx", tmp_path / "released.onnx")
    (tmp_path / "onnxlint.toml").write_text('fail-on = "warning"\n')
    first = run("exports")
    assert first.returncode == 1
    assert "warning[input-size-constraint]" in first.stdout

    assert run("exports", "--write-baseline", "baseline.json").returncode == 0
    (tmp_path / "onnxlint.toml").write_text('fail-on = "warning"\nbaseline = "baseline.json"\n')
    assert run("exports").returncode == 0

    shutil.copy(GALLERY / "faulty" / "baked_batch.onnx", tmp_path / "exports" / "classifier.onnx")
    for broken in (run("exports"), run("diff", "released.onnx", "exports/classifier.onnx")):
        assert broken.returncode == 1
        assert "--shape image=2x3x16x16" in broken.stdout

    assert run("fix", "exports/classifier.onnx", "-o", "mended.onnx", "--unsafe").returncode == 0
    (tmp_path / "mended.onnx").replace(tmp_path / "exports" / "classifier.onnx")
    assert run("exports", "--dim", "batch=1..64", "--run", "cpu").returncode == 0
    assert run("diff", "released.onnx", "exports/classifier.onnx", "--run", "cpu").returncode == 0
