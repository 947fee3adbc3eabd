"""`diff` with real inputs, on folders, and as Markdown."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt

from tests.formats import hostile
from tests.formats.test_decoder_text import decoder

FREE = "g (float[n, 64] x) => (float[n, 64] y) { y = Relu(x) }"
PINNED = FREE.replace("[n, 64] x", "[1, 64] x")
OTHER = "g (float[m] v) => (float[m] w) { w = Neg(v) }"


def quantized(scale, extra=""):
    return f"""g (float[n, 64] x) => (float[n, 64] y {extra and ", float[n, 64] z"})
        <float scale = {{{scale}}}, uint8 zero = {{0}}> {{
        r = Relu(x) q = QuantizeLinear(r, scale, zero) y = DequantizeLinear(q, scale, zero) {extra}
    }}"""


def feed(name, largest, input="x", shape=(8, 64)):
    np.savez(name, **{input: np.random.default_rng(0).uniform(0, largest, shape).astype(np.float32)})
    return "--feed", name


@pytest.fixture
def runtime():
    pytest.importorskip("onnxruntime")


def test_a_feed_implies_a_run_and_each_one_counts(cli, save, runtime):
    save("old.onnx", FREE)
    save("new.onnx", FREE.replace("y = Relu(x)", "top = Constant <value_float = 6.0> () y = Min(x, top)"))
    status, out, _ = cli("diff", "old.onnx", "new.onnx", *feed("small.npz", 1))
    assert (status, "results: the same in 1 run, on your inputs" in out) == (0, True)
    status, out, _ = cli("diff", "old.onnx", "new.onnx", *feed("small.npz", 1), *feed("large.npz", 9))
    assert (status, "breaking[results-differ]" in out) == (1, True)


def test_a_quantized_model_is_judged_on_real_inputs(cli, save, runtime):
    models = save("old.onnx", FREE), save("new.onnx", quantized(1.0))
    status, out, _ = cli("diff", *models, *feed("pixels.npz", 255))
    assert (status, "results: close enough" in out) == (0, True)
    assert re.search(r"`y` keeps cosine 1.0000 and a signal-to-noise ratio of 5\d\.\d dB", out)
    signals = json.loads(cli("diff", *models, "--feed", "pixels.npz", "--format", "json").out)["signals"]
    assert 50 < signals["y"]["snr"] < 60
    assert cli("diff", *models, "--feed", "pixels.npz", "--min-snr", "70").status == 1
    assert cli("diff", *models, *feed("scaled.npz", 0.6)).status == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FREE, quantized(20.0)),
        (quantized(0.02), quantized(20.0)),
        (quantized(0.02, "z = Neg(x)"), quantized(20.0, "z = Neg(x)")),
    ],
    ids=["converted", "calibrated again", "one output agrees"],
)
def test_made_up_inputs_neither_pass_nor_fail_a_quantized_model(cli, save, runtime, old, new):
    status, out, _ = cli("diff", save("old.onnx", old), save("new.onnx", new), "--run", "cpu")
    assert (status, "breaking[" in out) == (2, False)
    assert "neither passed nor failed" in out
    assert out.endswith("but a check could not run\n")


def test_a_quantized_model_of_another_shape_differs_on_any_input(cli, save, runtime):
    text = quantized(0.02).replace("float[n, 64] y", "float[a, b] y")
    new = text.replace("r = Relu(x)", "r = Concat <axis = 0> (x, x)")
    assert "results-differ" in cli("diff", save("old.onnx", text), save("new.onnx", new), "--run", "cpu").out


def test_floors_need_a_run(cli, save):
    save("m.onnx", FREE)
    assert "--min-cosine has no effect" in cli("diff", "m.onnx", "m.onnx", "--min-cosine", "0.9").err


def test_a_decoders_witness_names_axes(cli):
    old = decoder()
    for node in old.graph.node:
        if node.op_type == "Add":
            node.input[1] = node.input[0]
    onnx.save(old, "old.onnx")
    onnx.save(decoder(), "new.onnx")
    flags = shlex.split(cli("diff", "old.onnx", "new.onnx").out.partition("fails now: ")[2].splitlines()[0])
    assert set(flags[::2]) == {"--dim"}
    assert cli("check", "new.onnx", *flags).status == 1


def verdicts(cli, *flags):
    status, out, _ = cli("diff", "old", "new", "--format", "json", *flags)
    return status, {item["path"]: [c["kind"] for c in item["changes"]] for item in json.loads(out)["models"]}


def test_folders_are_paired_by_path(cli, save):
    for path in ("old/a/m.onnx", "new/a/m.onnx", "old/b/m.onnx", "new/b/m.onnx", "new/fresh.onnx"):
        save(path, FREE)
    assert verdicts(cli) == (0, {"a/m.onnx": [], "b/m.onnx": [], "fresh.onnx": ["model-added"]})
    save("new/b/m.onnx", PINNED)
    alone = json.loads(cli("diff", "old/b/m.onnx", "new/b/m.onnx", "--format", "json").out)
    assert verdicts(cli)[1]["b/m.onnx"] == [change["kind"] for change in alone["changes"]] != []
    assert cli("diff", "old", "new").out.endswith("old -> new: breaking changes in 1 of 3 models\n")


def test_a_model_that_is_gone_breaks_callers_unless_it_is_excluded(cli, save):
    for path in ("old/m.onnx", "new/m.onnx", "old/gone.onnx"):
        save(path, FREE)
    assert verdicts(cli) == (1, {"gone.onnx": ["model-removed"], "m.onnx": []})
    Path("onnxlint.toml").write_text('exclude = ["**/gone.onnx"]')
    assert verdicts(cli) == (0, {"m.onnx": []})


@pytest.mark.parametrize(("side", "status", "kinds"), [("new", 1, ["no-longer-loads"]), ("old", 2, [])])
def test_an_unreadable_file_spoils_only_its_own_pair(cli, save, side, status, kinds):
    for path in ("old/a.onnx", "new/a.onnx", "old/b.onnx"):
        save(path, FREE)
    save("new/b.onnx", FREE.replace("[n, 64]", "[n, width]"))
    Path(side, "a.onnx").write_text("<html>")
    assert verdicts(cli) == (status, {"a.onnx": kinds, "b.onnx": ["input-widened"]})
    assert "a.onnx" in cli("diff", "old", "new", "--format", "markdown").out


def test_each_model_takes_the_sizes_and_feeds_that_fit_it(cli, save, runtime):
    save("old/a.onnx", FREE), save("new/a.onnx", FREE), save("old/b.onnx", OTHER), save("new/b.onnx", OTHER)
    status, out, _ = cli("diff", "old", "new", *feed("x.npz", 1), "--dim", "m=3")
    assert status == 0
    assert re.findall("on (.*) inputs", out) == ["your", "made-up"]
    assert "skipped[feed]" in out
    assert "`typo`" in cli("diff", "old", "new", *feed("typo.npz", 1, "typo")).err
    assert "`typo`" in cli("diff", "old", "new", "--dim", "typo=1").err


def test_bad_folders(cli, save):
    save("old/m.onnx", FREE)
    Path("empty").mkdir()
    assert cli("diff", "old", "empty").status == 1
    for pair in (("empty", "old"), ("old", "old/m.onnx"), ("old/m.onnx", "old"), ("old", "missing")):
        status, out, err = cli("diff", *pair)
        assert (status, out, "Traceback" in err) == (2, "", False)


def test_markdown(cli, save):
    status, out, _ = cli("diff", save("old.onnx", FREE), save("new.onnx", PINNED), "--format", "markdown")
    assert status == 1
    assert out.startswith("## onnxlint diff: failed\n\n`old.onnx` to `new.onnx`: 1 breaking change.\n")
    assert "- **breaking** `input-axis-fixed`: " in out
    assert "  - worked before, fails now: `--shape x=2x64`" in out


@pytest.mark.parametrize("name", hostile.NAMES)
def test_names_stay_text_in_markdown(cli, save, name):
    save("old/<b>[a](b).onnx", FREE), save("old/*same*.onnx", FREE), save("new/*same*.onnx", FREE)
    Path("new/<b>[a](b).onnx").write_bytes(hostile.model_bytes(hostile.NAMES[name]))
    status, out, _ = cli("diff", "old", "new", "--format", "markdown")
    tags = set(re.findall(r"<(\w+)", MarkdownIt("commonmark").enable("strikethrough").render(out)))
    assert status == 1
    assert tags <= {"h2", "h3", "p", "ul", "li", "code", "strong", "details", "summary"}
    assert not re.search(r"[\0\x1b]|##\[|^ *::", out, re.MULTILINE)


def test_markdown_fits_in_a_comment(cli, save):
    Path("new").mkdir()
    for index in range(200):
        save(f"old/{'m' * 200}{index}.onnx", FREE)
    out = cli("diff", "old", "new", "--format", "markdown").out
    assert len(out) < 65_536
    assert "breaking changes in 200 of 200 models" in out
    assert out.endswith("have all.\n")
