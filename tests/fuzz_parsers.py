"""Coverage-guided fuzzing of the text that ships with a model, and of `--assume`: `make fuzz PARSER=pbtxt`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["onnxlint", "onnxlint_rules"]):
    from tests import mutated_text

    TARGET = mutated_text.TARGETS[sys.argv[1]]()

FOLDER = Path("build/fuzz", sys.argv[1])

if __name__ == "__main__":
    corpus = FOLDER / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(TARGET.seeds):
        (corpus / f"seed{index}").write_bytes(data)
    flags = [f"-artifact_prefix={FOLDER}/", "-timeout=30", "-rss_limit_mb=2048", "-max_len=4000"]
    with tempfile.TemporaryDirectory() as scratch:
        atheris.Setup(
            [sys.argv[0], str(corpus), *flags, *sys.argv[2:]], lambda data: TARGET.check(data, Path(scratch))
        )
        atheris.Fuzz()
