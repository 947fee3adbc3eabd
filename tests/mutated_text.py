"""Lints with any bytes in place of a bundle's file or an assumption, for the quick test in CI and for the fuzzer."""

import inspect
from contextlib import suppress
from functools import partial

import onnxlint
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model, write_folder
from onnxlint.formats import FORMATS, Presentation, render
from onnxlint.plugin import FolderExample


class BundleFiles:
    """The first byte picks a file of one of the rules' examples, and the rest replaces it."""

    def __init__(self, suffix, category):
        rules = [rule for rule in load_catalog().rules.values() if rule.category == category]
        examples = [
            item
            for rule in rules
            for item in (*rule.passing, *rule.failing)
            if isinstance(item, FolderExample)
        ]
        places = [
            (item, name) for item in examples if not item.lint for name in item.files if name.endswith(suffix)
        ]
        self._places, self._category = places[:256], category
        self.seeds = [
            bytes([index]) + inspect.cleandoc(example.files[name]).encode()
            for index, (example, name) in enumerate(self._places)
        ]

    def check(self, data, scratch):
        index = sum(data[:1]) % len(self._places)
        (example, name), folder = self._places[index], scratch / str(index)
        if not folder.exists():
            write_folder(folder, example.files)
        (folder / name).write_bytes(data[1:])
        assert_no_crash(onnxlint.lint_folder(folder, select=[self._category]))


class Assumptions:
    seeds = (b"total == past + seq", b"past + seq <= 1024", b"seq % 8 == 0", b"2 * (seq - 1) // 3 < past")

    def __init__(self):
        self._model = build_model("""
            g (float[past] a, float[seq] b, float[total] c) => (float[total] y) {
                j = Concat<axis = 0>(a, b) y = Add(j, c)
            }
        """).SerializeToString()

    def check(self, data, scratch):
        with suppress(onnxlint.UsageError):
            text = data.decode("utf-8", "surrogateescape")
            assert_no_crash([onnxlint.lint(self._model, assume=[text], select=["shapes", "sizes"])])


def assert_no_crash(reports):
    crashes = [item for report in reports for item in report.skipped if item.reason.startswith("it raised ")]
    assert not crashes, crashes
    for name in FORMATS:
        render(name, reports, Presentation())


TARGETS = {
    "pbtxt": partial(BundleFiles, ".pbtxt", "triton"),
    "json": partial(BundleFiles, ".json", "pipeline"),
    "assume": Assumptions,
}
