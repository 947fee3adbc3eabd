"""Coverage-guided fuzzing of the loader and the linter: `make fuzz`. Failing inputs land in build/fuzz/."""

import random
import sys
from pathlib import Path

import atheris
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["onnxlint", "onnxlint_rules"]):
    from tests import mutation

    SEEDS = mutation.seeds()

FOLDER = Path("build/fuzz")


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    if chance.random() < 0.7:
        try:
            return mutation.change_fields(data, chance)[:max_size]
        except (DecodeError, UnicodeDecodeError):
            # Earlier byte flips left something that cannot be edited by field.
            return chance.choice(SEEDS)[:max_size]
    return atheris.Mutate(data, max_size)


def check(data):
    mutation.check(data)


if __name__ == "__main__":
    corpus = FOLDER / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(SEEDS):
        (corpus / f"seed{index}").write_bytes(data)
    flags = [f"-artifact_prefix={FOLDER}/", "-timeout=30", "-rss_limit_mb=2048", "-max_len=40000"]
    atheris.Setup([sys.argv[0], str(corpus), *flags, *sys.argv[1:]], check, custom_mutator=mutate)
    atheris.Fuzz()
