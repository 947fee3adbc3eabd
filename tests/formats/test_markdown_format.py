import random
import re
from html import unescape

from markdown_it import MarkdownIt

from tests.formats.samples import CRASH, finding, rendered, report

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_layout():
    error = finding(message="`x` is [2, 3]", witness={"x": (2, 3)}, help="mend it")
    assert rendered("markdown", report(error, finding("info", "odd", None, "fine"))) == (
        "## onnxlint: failed\n\n"
        "1 error, 1 info.\n\n"
        "### `unet.onnx`\n\n"
        "- **error** `window-too-big`: `x` is \\[2, 3\\]\n"
        "  - at node `pool1` (MaxPool)\n"
        "  - fails with: `--shape x=2x3`\n"
        "  - help: mend it\n\n"
        "<details><summary>1 info</summary>\n\n"
        "- **info** `odd`: fine\n\n"
        "</details>\n"
    )


def test_several_models_get_a_table_and_the_worst_comes_first():
    repeats = [finding("warning", node=f"n{index}") for index in range(8)]
    reports = (
        report(path="clean.onnx"),
        report(*repeats, path="mild.onnx"),
        report(finding(), path="bad.onnx"),
    )
    text = rendered("markdown", *reports)
    assert "| warning | `window-too-big` | 8 | 1 |" in text
    assert re.findall("### `(.*)`", text) == ["bad.onnx", "mild.onnx"]
    assert "- and 3 more warnings of `window-too-big`" in text


def test_it_fits_in_a_job_summary():
    reports = [report(finding(message="é" * 4000), path=f"{index}.onnx") for index in range(200)]
    text = rendered("markdown", *reports, report(skipped=(CRASH,)))
    assert len(text.encode()) < 1 << 20
    assert "nan-weights" in text
    assert text.endswith("reports have all.\n")


def test_any_punctuation_reads_back_as_it_was():
    noise = random.Random(0)
    pieces = [*"```\\*_[]()<>|~&!#:@ a", "&amp;", "<b>", "www.", ":x:", "a@b.c"]
    for _ in range(500):
        message = f"a{''.join(noise.choices(pieces, k=12))}z"
        page = MARKDOWN.render(rendered("markdown", report(finding(node=None, message=message))))
        shown = re.sub("</?code>", "", re.search("window-too-big</code>: (.*)</li>", page)[1])
        assert "<" not in shown
        assert re.sub("[` ]", "", unescape(shown).replace("\\x5b", "[")) == re.sub("[` ]", "", message)


def test_addresses_and_mentions_are_not_linked():
    text = rendered("markdown", report(finding(message="@ada https://a.test www.a.test :tada:")))
    assert "`@ada` https\\://a.test www\\.a.test `:tada:`" in text
