import html
import json
import os
import re
import shutil
import subprocess

import pytest

import onnxlint
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model
from onnxlint.formats import html_format
from tests.formats.hostile import NAMES, linted, model_bytes
from tests.formats.samples import CRASH, GAP, finding, rendered, report, step

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")

# The page's policy lets no other script run inside it, so a second page drives it in a frame.
DRIVER = """<!doctype html><pre id="result"></pre><iframe src="report.html" width="1200" height="800"></iframe>
<script>
addEventListener("load", () => {
  const page = frames[0].document;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const visible = (selector) => all(selector).filter((e) => e.checkVisibility()).map((e) => e.textContent);
  const type = (id, value) => {
    page.getElementById(id).value = value;
    page.getElementById(id).dispatchEvent(new Event("input", { bubbles: true }));
  };
  const seen = {};
  STEPS
  document.getElementById("result").textContent = JSON.stringify(seen);
});
</script>"""


def in_browser(folder, page, steps):
    """Runs JavaScript beside the page, and gives what that put in `seen`."""
    (folder / "report.html").write_text(page)
    (folder / "driver.html").write_text(DRIVER.replace("STEPS", steps))
    command = [
        CHROMIUM,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "driver.html").as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    result = re.search(r'<pre id="result">(.+?)</pre>', done.stdout)
    assert result, done.stderr
    return json.loads(html.unescape(result[1]))


def test_the_page_shows_the_contract():
    model = build_model(
        "g (float[n, 1, h] x) => (float[n, 1, ?] y) { y = Conv(x, w) }", weights={"w": (1, 1, 5)}
    )
    page = html.unescape(rendered("html", onnxlint.lint(model)))
    assert "<th>x</th><td>float32[n, 1, h]</td>" in page
    assert re.search(r"^h +h >= 5", page, re.MULTILINE)


def test_no_size_is_said_to_work_in_a_model_that_always_fails():
    model = build_model("g (float[n, 3] a, float[n, 4] b) => (float[n, 4] y) { y = Add(a, b) }")
    assert re.search("<pre>(.*?):", rendered("html", onnxlint.lint(model)))[1] == "fails at every size"


def test_the_page_refers_to_nothing_outside_itself():
    page = rendered("html", linted(model_bytes(b"Harmless")), rules=load_catalog(()).rules)
    assert re.findall(r'(?:href|src)="([^"]*)"|url\(|@import', page) == ["#rule-dynamic-axis-pinned"]
    assert 'id="rule-dynamic-axis-pinned"' in page


def test_pictures_go_to_the_gravest_findings(monkeypatch):
    monkeypatch.setattr(html_format, "MOST_PICTURES", 1)
    mild, grave = (finding(name, excerpt=(step(name, [], "y"),)) for name in ("info", "error"))
    page = rendered("html", report(mild), report(grave))
    assert re.findall(r'class="label"[^>]*>(\w+)', page) == ["error"]
    assert page.count("<dt>picture</dt>") == 1


def test_a_collapsed_model_still_shows_that_a_check_was_skipped():
    assert "no findings; 1 check skipped</span></summary>" in rendered(
        "html", report(), report(skipped=(GAP,))
    )


@needs_chromium
def test_filters(tmp_path):
    page = rendered(
        "html",
        report(
            finding(message="one", rule="unreadable-model"), finding("warning", message="two", node="Head")
        ),
        report(finding("info", message="three"), path="mild.onnx"),
        report(path="crashed.onnx", skipped=(CRASH,)),
        rules=load_catalog(()).rules,
    )
    steps = """
      const look = (name) => { seen[name] = visible(".finding h3").join(" "); };
      look("at first");
      all("input[value=error]")[0].click(); look("no errors");
      seen.count = page.getElementById("count").value;
      all("input[value=error]")[0].click();
      type("rule", "unreadable-model"); look("one rule");
      type("rule", ""); type("words", "head UNET"); look("words");
      type("words", "absent"); look("no match");
      seen.left = visible(".model h2"); seen.told = visible("#nothing").length;
      type("words", ""); look("cleared");
      all("a.rule")[0].click(); seen.explained = all(".about[open]").length;
    """
    assert in_browser(tmp_path, page, steps) == {
        "at first": "one two",
        "no errors": "two three",
        "count": "2 of 3 shown",
        "one rule": "one",
        "words": "two",
        "no match": "",
        "left": ["crashed.onnx"],
        "told": 1,
        "cleared": "one two",
        "explained": 1,
    }


@needs_chromium
def test_hostile_and_long_names_stay_text_inside_their_pictures(tmp_path):
    wide = (step("漢字" * 50, ["W" * 500, "b"], "y"), step("m" * 500, ["far"], "z", f"int64{[1] * 99}"))
    reports = [linted(model_bytes(name)) for name in NAMES.values()]
    page = rendered("html", *reports, report(finding(message="m" * 500, excerpt=wide)))
    steps = """
      const box = (element) => element.getBoundingClientRect();
      seen.title = page.title.split(":")[0];
      seen.elements = all("script, img").length;
      seen.pictures = visible("svg").length;
      seen.styled = frames[0].getComputedStyle(all(".finding")[0]).display;
      seen.spilling = all("svg text").filter((text) => box(text).right > box(text.closest("svg")).right).length;
      seen.scrollsSideways = page.documentElement.scrollWidth > page.documentElement.clientWidth;
      seen.named = visible("dd code").some((text) => text.includes("/script></svg>"));
    """
    assert in_browser(tmp_path, page, steps) == {
        "title": "onnxlint failed",
        "elements": 1,
        "pictures": len(NAMES) + 1,
        "styled": "flex",
        "spilling": 0,
        "scrollsSideways": False,
        "named": True,
    }
