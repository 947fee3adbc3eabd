PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# onnxruntime-gpu runs on the CPU too, but has no wheels for macOS.
RUNTIME ?= $(if $(filter Darwin,$(shell uname -s)),cpu,gpu)
READY := $(VENV)/.installed
OLDEST ?= .venv-oldest
TORCH_VENV ?= .venv-torch
TORCH ?= torch==2.13.0

VULKAN ?= .vulkan
ifneq ($(wildcard $(VULKAN)/.installed),)
export VK_ICD_FILENAMES ?= $(abspath $(firstword $(wildcard $(VULKAN)/share/vulkan/icd.d/*.json)))
endif

.PHONY: vulkan demo test test-torch test-oldest test-gpu lint docs snapshots bench fuzz

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$(RUNTIME),webgpu,dev]"
	touch $@

# The gallery holds faulty models, so exit status 1 is the expected one.
demo: $(READY)
	$(BIN)/onnxlint models || test $$? -eq 1

test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --quiet -rs --numprocesses auto --maxprocesses 4 --dist loadfile

$(TORCH_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/python -m pip install --quiet --no-compile "$(TORCH)" onnxscript pytest --editable ".[cpu]"
	touch $@

# The import makes a broken installation fail, where the tests would only be skipped.
test-torch: $(TORCH_VENV)/.installed
	PYTHONDONTWRITEBYTECODE= $(TORCH_VENV)/bin/python -c "import torch, onnxscript"
	PYTHONDONTWRITEBYTECODE= $(TORCH_VENV)/bin/pytest --quiet -rs tests/torch

$(OLDEST)/.installed: pyproject.toml .ci/oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --requirement .ci/oldest.txt --editable ".[cpu]"
	touch $@

# What leans most on onnx, numpy, onnxruntime and typer. `OLDEST_TESTS=tests` runs everything.
OLDEST_TESTS ?= tests/test_old_stack.py tests/graph tests/cli/test_inspection.py tests/test_journey.py \
	tests/rules/test_examples.py tests/rules/test_opsets.py tests/surgery tests/execution/test_execution.py

# Compiling only what is imported is quicker than letting pip compile everything.
test-oldest: $(OLDEST)/.installed
	PYTHONDONTWRITEBYTECODE= $(OLDEST)/bin/pytest --quiet $(OLDEST_TESTS)

test-gpu: $(READY)
	$(BIN)/python -m pip install --quiet "onnxruntime-gpu[cuda,cudnn]" huggingface_hub || echo "going on with what is installed"
	$(BIN)/pytest -m gpu; tests=$$?; $(BIN)/python -m scripts.calibrate cuda && exit $$tests

# A software Vulkan driver, on which the WebGPU provider computes without a GPU.
$(VULKAN)/.installed:
	micromamba create --quiet --yes --prefix $(abspath $(VULKAN)) --channel conda-forge mesa-lavapipe libvulkan-loader
	touch $@

vulkan: $(VULKAN)/.installed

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
	$(BIN)/python -m $(if $(PARSER),tests.fuzz_parsers $(PARSER),tests.fuzz) -max_total_time=$(or $(SECONDS_TO_FUZZ),1200)
