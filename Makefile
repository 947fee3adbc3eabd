PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# onnxruntime-gpu runs on the CPU too, but has no wheels for macOS.
RUNTIME ?= $(if $(filter Darwin,$(shell uname -s)),cpu,gpu)
READY := $(VENV)/.installed

.PHONY: demo test test-gpu lint docs snapshots bench fuzz

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$(RUNTIME),dev]"
	touch $@

# The gallery holds faulty models, so exit status 1 is the expected one.
demo: $(READY)
	$(BIN)/onnxlint models || test $$? -eq 1

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

test-gpu: $(READY)
	$(BIN)/python -m pip install --quiet "onnxruntime-gpu[cuda,cudnn]"
	$(BIN)/pytest -m gpu

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/write_rule_index.py

snapshots: $(READY)
	$(BIN)/python scripts/write_snapshots.py

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[fuzz]"
	$(BIN)/python -m tests.fuzz -max_total_time=$(or $(SECONDS_TO_FUZZ),1200)
