"""Writes tiny Hugging Face folders, and lints them."""

import json

import onnxlint
from onnxlint.engine.examples import write_folder
from onnxlint.plugin import Example

CONFIG = {"config.json": {"model_type": "t5"}}


def write(folder, files):
    """A dict is written as JSON with each value on a line of its own, and bytes as they are."""
    for name, item in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(item, Example):
            write_folder(folder, {name: item})
        else:
            text = json.dumps(item, indent=1) if isinstance(item, dict) else item
            (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


class Outcome:
    def __init__(self, folder, files, **arguments):
        self.folder = write(folder, files)
        self.reports = onnxlint.lint_folder(folder, **{"select": ["pipeline"], **arguments})
        self.findings = [finding for report in self.reports for finding in report.findings]
        self.skipped = [item for report in self.reports for item in report.skipped]
        self.reasons = " | ".join(item.reason for item in self.skipped)
        self.is_complete = all(report.complete for report in self.reports)

    @property
    def outline(self):
        """Each finding's rule, severity and file."""
        assert self.is_complete, self.reasons
        return [
            (item.rule, str(item.severity), item.file.removeprefix(f"{self.folder}/"))
            for item in self.findings
            if item.file
        ]

    @property
    def only(self):
        assert len(self.outline) == 1, self.outline
        return next(item for item in self.findings if item.file)

    @property
    def line(self):
        """The text of the line that the one finding points at."""
        with open(self.only.file, encoding="utf-8") as file:
            return file.read().split("\n")[self.only.line - 1].strip().rstrip(",")

    @property
    def is_clean(self):
        assert self.outline == [] and self.skipped == [], (self.findings, self.reasons)
        return True


def reader(rows=4, inputs="", nodes="", ids="int64[batch, seq]"):
    """It embeds tokens, and adds a table of 16 positions."""
    text = f"""
        g ({ids} input_ids{inputs}) => (float[batch, seq, 8] last_hidden_state) <int64[1] zero = {{0}}> {{
            length = Shape<start = 1>(input_ids)
            positions = Slice(table, zero, length)
            words = Gather(embedding, input_ids)
            sum = Add(words, positions)
            {nodes or "last_hidden_state = Identity(sum)"}
        }}"""
    return Example(text, weights={"embedding": (rows, 8), "table": (16, 8)})


def words(count, **more):
    return {"model": {"vocab": {f"w{number}": number for number in range(count)}}, **more}
