"""Text from a model stays text: a report has the same structure whatever the names in it."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from onnxlint.formats import FORMATS
from onnxlint.text import printable
from tests.formats.hostile import NAMES, linted, model_bytes
from tests.formats.samples import rendered

COLOUR = r"\x1b\[[\d;]*m"


def text_structure(text):
    return [
        (re.findall(COLOUR, line), re.match(r" *[\w>-]*", re.sub(COLOUR, "", line))[0])
        for line in text.splitlines()
    ]


def json_structure(text):
    def types(value, key=None):
        if isinstance(value, str):
            value.encode()
        if key == "source":
            # A file name with a line break is no frame of a traceback.
            return None
        if isinstance(value, dict):
            return [(key == "witness" or name, types(item, name)) for name, item in value.items()]
        return [types(item) for item in value] if isinstance(value, list) else type(value)

    return types(json.loads(text))


def sarif_structure(text):
    for uri in re.findall(r'"uri": "(.*)"', text):
        assert re.fullmatch(r"(file://)?[\w/%.~-]+", uri, re.ASCII)
    for result in json.loads(text)["runs"][0]["results"]:
        assert "](" not in result["message"]["text"]
    return json_structure(text), text.count("\\n") - text.count("\\\\n")


def junit_structure(text):
    elements = ElementTree.fromstring(text.encode()).iter()
    return [
        (element.tag, list(element.attrib), len((element.text or "").splitlines())) for element in elements
    ]


def github_structure(text):
    """As the runner parses it."""
    *commands, closing = text.splitlines()
    assert closing.startswith("failed: ")
    structure = []
    for line in commands:
        _, head, message = line.split("::", 2)
        name, _, properties = head.partition(" ")
        structure.append((name, [pair.split("=")[0] for pair in properties.split(",")], message.count("%0A")))
    return structure


def markdown_structure(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return [
        (
            token.type,
            [child.type for child in token.children or () if child.type not in ("text", "code_inline")],
        )
        for token in tokens
    ]


def html_structure(text):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.handle_endtag = lambda tag: tags.append((tag, None))
    parser.handle_comment = lambda data: tags.append(("comment", None))
    parser.feed(text)
    # Backticks in a name move the code font, and a long name gets a tooltip.
    return [tag for tag in tags if tag[0] not in ("code", "title")]


STRUCTURES = {
    "text": text_structure,
    "json": json_structure,
    "sarif": sarif_structure,
    "junit": junit_structure,
    "github": github_structure,
    "markdown": markdown_structure,
    "html": html_structure,
}


@cache
def reports_with(name):
    """The name is also in the models' paths, in a scenario and in what a run says."""
    text = os.fsdecode(name)
    runs = ({"scenario": text, "summary": [f"ran {text}"]},)
    report = replace(linted(model_bytes(name)), path=f"{text}.onnx", runs=runs)
    return report, replace(report, path=f"{text}2.onnx")


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("name", FORMATS)
def test_names_change_nothing_around_them(name, kind):
    for count in (1, 2):
        text = rendered(name, *reports_with(NAMES[kind])[:count], color=True)
        # An axis whose name is no identifier gets a note, so this one is none either.
        harmless = rendered(name, *reports_with(b"Harmless.")[:count], color=True)
        assert "Harmless" in harmless
        assert STRUCTURES[name](text) == STRUCTURES[name](harmless)
        lines = (re.sub(COLOUR, "", text) if name == "text" else text).split("\n")
        assert all(line.isprintable() for line in lines)
        # Any format may end up in the log of a CI job.
        assert not any("##[" in line or "##vso[" in line for line in lines)
        assert name == "github" or not any(line.lstrip().startswith("::") for line in lines)


@pytest.mark.parametrize("kind", NAMES)
def test_json_gives_names_as_they_stand_in_the_file(kind):
    (finding,) = json.loads(rendered("json", reports_with(NAMES[kind])[0]))["models"][0]["findings"]
    assert finding["node"] == NAMES[kind].decode(errors="backslashreplace") + "m"


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_with_a_hostile_name(name, tmp_path):
    paths = []
    for stem in (b"plain", b"::error::\x1b[2J\n<b>`|##[x]\xff"):
        paths.append(tmp_path / os.fsdecode(stem + b".onnx"))
        try:
            paths[-1].write_bytes(model_bytes(b"Harmless"))
        except OSError:
            pytest.skip("this file system refuses such names")
    harmless, text = (rendered(name, linted(path)) for path in paths)
    assert STRUCTURES[name](text) == STRUCTURES[name](harmless)
    assert text.replace("\n", "").isprintable()


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize("kind", sorted(set(NAMES) - {"legacy-workflow"}))
def test_a_shell_reads_witness_flags_as_two_words(kind, tmp_path):
    report = reports_with(NAMES[kind])[0]
    flags = re.search(r"^  fails with: (.*)$", rendered("text", report), re.MULTILINE)[1]
    echoed = subprocess.run(
        ["sh", "-c", rf"printf '%s\n' {flags}"], cwd=tmp_path, capture_output=True, check=True
    )
    ((name, shape),) = report.findings[0].witness.items()
    assert echoed.stdout.decode().splitlines() == ["--shape", f"{printable(name)}={shape[0]}x4"]
    assert not list(tmp_path.iterdir())
