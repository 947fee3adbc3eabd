import re
import shlex
import subprocess
import sys

import pytest

import onnxlint as library
from onnxlint.api import analyse
from onnxlint.config.arguments import settings_from
from onnxlint.engine.examples import build_model, write_folder
from onnxlint.formats.triton_format import render
from onnxlint.plugin import Example
from onnxlint_rules.triton._examples import RELU
from onnxlint_rules.triton.triton_failing_size import _BAKED, _PAIRS
from onnxlint_rules.triton.triton_mixed_samples import _SOFTMAX
from onnxlint_rules.triton.triton_output_not_batched import _HALVES, _RENAMED
from tests.command_line import GALLERY
from tests.test_docs import blocks


def written(model, **sizes):
    return render(analyse(model, settings_from(sizes)))


def findings(folder):
    reports = library.lint_folder(folder, select=["triton"])
    return [str(item) for report in reports for item in report.findings]


@pytest.mark.parametrize(
    ("model", "sizes", "expected"),
    [
        (RELU, {}, "max_batch_size: 8"),
        (RELU, {"dims": {"batch": (1, 32)}}, "max_batch_size: 32"),
        (RELU, {"shapes": {"x": [2, 4]}}, "max_batch_size: 2"),
        (_RENAMED, {}, "max_batch_size: 8"),
        (RELU.replace(", 4", ""), {}, "dims: [1] reshape { shape: [] }"),
        (RELU.replace("[batch, 4]", ""), {}, "dims: [1] }"),
        (RELU.replace("batch", "time"), {}, "max_batch_size: 0"),
        (_PAIRS, {"dims": {"length": 6}}, "dims: [6]"),
        (_PAIRS, {}, "# Triton does not check that length % 2 == 0."),
        (_BAKED, {}, "dims: [1, 4]"),
        (_HALVES, {}, "max_batch_size: 0"),
        (_SOFTMAX, {}, "node `across` normalises across the batch"),
    ],
)
def test_what_is_written_passes_the_check(tmp_path, model, sizes, expected):
    config = written(build_model(model), **sizes)
    write_folder(tmp_path, {"m/config.pbtxt": config, "m/1/model.onnx": Example(model)})
    assert expected in config
    assert findings(tmp_path) == []


def test_a_name_stays_text(tmp_path):
    def rename(model):
        model.graph.input[0].name = model.graph.node[0].input[0] = 'a" }\n##[error]é\\'

    example = Example(RELU, edit=rename)
    config = written(build_model(example))
    write_folder(tmp_path, {"m/config.pbtxt": config, "m/1/model.onnx": example})
    assert "##[" not in config
    assert findings(tmp_path) == []


@pytest.mark.parametrize(
    ("model", "sizes", "reason"),
    [
        ("g (float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x) }", {}, "`y` is sequence"),
        (RELU.replace("batch, 4", "", 1), {}, "declares no shape"),
        (_PAIRS, {"dims": {"length": 5}}, "fails at all of these sizes"),
    ],
)
def test_what_cannot_be_served_is_refused(model, sizes, reason):
    with pytest.raises(library.UsageError, match=reason):
        written(build_model(model), **sizes)


def test_the_commands_of_the_manual_print_what_it_shows(tmp_path):
    (tmp_path / "models").symlink_to(GALLERY)
    sessions = blocks("docs/triton.md", "console")
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(sessions))
    assert len(steps) > 3
    for command, shown in steps:
        command = re.sub("^onnxlint", f"{shlex.quote(sys.executable)} -m onnxlint", command)
        ran = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert (shown in ran.stdout, ran.stderr) == (True, ""), ran.stdout
