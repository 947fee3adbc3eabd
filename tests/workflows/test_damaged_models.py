from pathlib import Path

from onnxlint.workflows import fix
from tests.mutation import mutant


def test_damaged_models_get_an_answer_or_a_clear_refusal(cli, monkeypatch):
    # Starting a runtime for each would take minutes.
    monkeypatch.setattr(fix, "compare_fixed", lambda *_: ())
    commands = (
        ("fix", "m.onnx", "-o", "out.onnx", "--unsafe"),
        ("reduce", "m.onnx", "-o", "out.onnx"),
        ("diff", "earlier.onnx", "m.onnx"),
    )
    Path("m.onnx").write_bytes(mutant(0))
    for seed in range(1, 80):
        Path("m.onnx").replace("earlier.onnx")
        Path("m.onnx").write_bytes(mutant(seed))
        for command in commands:
            assert "Traceback" not in cli(*command).err, (seed, command)
